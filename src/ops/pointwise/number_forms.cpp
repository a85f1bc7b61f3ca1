// These texts call the functions of codegen/glsl/numbers/. K(c) is the fp32 constant c in the type
// that is computed in, and a real result is a complex number whose imaginary part is zero.
#include "ops/pointwise/number_forms.h"

#include <algorithm>
#include <array>
#include <string_view>

namespace keel::ops {
namespace {

struct Forms {
  std::string_view name;
  const char* float64 = nullptr;
  const char* complex = nullptr;
};

constexpr Forms both(std::string_view name, const char* text) { return {name, text, text}; }

constexpr auto kForms = std::to_array<Forms>({
    // Functions
    both("sqrt", "n_sqrt(a)"),
    both("rsqrt", "n_div(K(1), n_sqrt(a))"),
    both("exp", "n_exp(a)"),
    {"exp2", "n_exp2(a)", "n_exp(n_mul(a, n_log(K(2).x)))"},
    both("expm1", "n_expm1(a)"),
    both("log", "n_log(a)"),
    {"log2", "n_log2(a)", "n_div(n_log(a), n_log(K(2).x))"},
    {"log10", "n_log10(a)", "n_div(n_log(a), n_log(K(10).x))"},
    both("log1p", "n_log1p(a)"),
    both("sin", "n_sin(a)"),
    both("cos", "n_cos(a)"),
    both("tan", "n_tan(a)"),
    both("asin", "n_asin(a)"),
    both("acos", "n_acos(a)"),
    both("atan", "n_atan(a)"),
    {"atan2", "n_atan2(a, b)"},
    both("sinh", "n_sinh(a)"),
    both("cosh", "n_cosh(a)"),
    both("tanh", "n_tanh(a)"),
    both("asinh", "n_asinh(a)"),
    both("acosh", "n_acosh(a)"),
    both("atanh", "n_atanh(a)"),
    {"sigmoid", "n_sigmoid(a)", "n_div(K(1), n_plus_one(n_exp(n_neg(a))))"},
    {"sinc", "n_sinc(a)",
     "n_is_zero(a) ? K(1) : n_div(n_sin(n_mul(a, n_angle(K(-1)))), n_mul(a, n_angle(K(-1))))"},
    {"erf", "n_erf(a)"},
    {"erfc", "n_erfc(a)"},
    {"lgamma", "n_lgamma(a)"},
    {"digamma", "n_digamma(a)"},
    {"special_entr", "n_lt(a, K(0)) ? K(-INF) : n_is_zero(a) ? K(0) : n_mul(n_neg(a), n_log(a))"},
    {"special_xlog1py", "n_is_zero(a) && !n_is_nan(b) ? K(0) : n_mul(a, n_log1p(b))"},
    {"xlogy", "n_is_zero(a) && !n_is_nan(b) ? K(0) : n_mul(a, n_log(b))"},
    {"logaddexp", "n_log_add_exp(a, b)",
     "n_add(n_lt(a.x, b.x) ? b : a, n_log1p(n_exp(n_lt(a.x, b.x) ? n_sub(a, b) : n_sub(b, a))))"},
    {"logaddexp2",
     "n_is_inf(a) && a == b ? a : n_fma(n_log1p(n_exp2(n_neg(n_abs(n_sub(a, b))))), "
     "e_round(E_LOG2E), n_max(a, b))"},

    // Special functions
    {"special_erfcx", "n_erfcx(a)"},
    {"erfinv", "n_erfinv(a)"},
    {"special_ndtri", "n_ndtri(a)"},
    {"special_log_ndtr", "n_log_ndtr(a)"},
    {"special_zeta", "n_zeta(a, b)"},
    {"polygamma", "n_mul(c, n_zeta(b, a))"},
    {"i0", "n_bessel_i(0, a, false)"},
    {"special_i0e", "n_bessel_i(0, a, true)"},
    {"special_i1", "n_bessel_i(1, a, false)"},
    {"special_i1e", "n_bessel_i(1, a, true)"},
    {"special_modified_bessel_i0", "n_bessel_i(0, a, false)"},
    {"special_modified_bessel_k0", "n_bessel_k(0, a, false)"},
    {"special_scaled_modified_bessel_k0", "n_bessel_k(0, a, true)"},
    {"special_bessel_j0", "n_bessel_j(0, a)"},
    {"special_bessel_y0", "n_bessel_y(0, a)"},
    {"special_modified_bessel_i1", "n_bessel_i(1, a, false)"},
    {"special_modified_bessel_k1", "n_bessel_k(1, a, false)"},
    {"special_scaled_modified_bessel_k1", "n_bessel_k(1, a, true)"},
    {"special_bessel_j1", "n_bessel_j(1, a)"},
    {"special_bessel_y1", "n_bessel_y(1, a)"},
    {"special_spherical_bessel_j0", "n_spherical_bessel_j0(a)"},
    {"special_chebyshev_polynomial_t", "n_chebyshev(1, a, b)"},
    {"special_chebyshev_polynomial_u", "n_chebyshev(2, a, b)"},
    {"special_chebyshev_polynomial_v", "n_chebyshev(3, a, b)"},
    {"special_chebyshev_polynomial_w", "n_chebyshev(4, a, b)"},
    {"special_shifted_chebyshev_polynomial_t", "n_shifted_chebyshev(1, a, b)"},
    {"special_shifted_chebyshev_polynomial_u", "n_shifted_chebyshev(2, a, b)"},
    {"special_shifted_chebyshev_polynomial_v", "n_shifted_chebyshev(3, a, b)"},
    {"special_shifted_chebyshev_polynomial_w", "n_shifted_chebyshev(4, a, b)"},
    {"special_hermite_polynomial_h", "n_hermite(2, a, b)"},
    {"special_hermite_polynomial_he", "n_hermite(1, a, b)"},
    {"special_laguerre_polynomial_l", "n_laguerre(a, b)"},
    {"special_legendre_polynomial_p", "n_legendre(a, b)"},

    // Arithmetic
    both("add", "n_add(a, b)"),
    both("sub", "n_sub(a, b)"),
    both("rsub", "n_sub(b, a)"),
    both("mul", "n_mul(a, b)"),
    both("add_scaled", "n_add(a, n_mul(b, c))"),
    both("sub_scaled", "n_sub(a, n_mul(b, c))"),
    both("rsub_scaled", "n_sub(b, n_mul(a, c))"),
    both("reciprocal", "n_div(K(1), a)"),
    both("div", "n_div(a, b)"),
    {"div_trunc", "n_trunc(n_div(a, b))"},
    {"div_floor", "n_floor_divide(a, b)"},
    {"fmod", "n_fmod(a, b)"},
    {"remainder", "n_remainder(a, b)"},
    both("addcmul", "n_add(a, n_mul(n_mul(d, b), c))"),
    both("addcdiv", "n_add(a, n_div(n_mul(d, b), c))"),
    both("lerp",
         "n_lt(n_norm(c), n_real(K(0.25))) ? n_fma(c, n_sub(b, a), a) "
         ": n_fma(n_sub(c, K(1)), n_sub(b, a), b)"),
    both("pow", "n_pow(a, b)"),
    both("square", "n_mul(a, a)"),
    both("cube", "n_mul(n_mul(a, a), a)"),
    both("inverse_square", "n_div(K(1), n_mul(a, a))"),
    {"hypot", "n_hypot(a, b)"},

    // Signs, rounding and parts
    both("neg", "n_neg(a)"),
    both("conj", "n_conj(a)"),
    {"abs", "n_abs(a)", "T(n_abs(a), 0)"},
    {"angle", "n_lt(a, K(0)) ? e_round(E_PI) : n_is_nan(a) ? a : K(0)", "T(n_angle(a), 0)"},
    {"sign", "n_sign(a)"},
    both("sgn", "n_sign(a)"),
    {"complex", nullptr, "T(a.x, b.x)"},
    {"polar", nullptr, "n_polar(a.x, b.x)"},
    {"copysign", "n_copysign(a, b)"},
    {"floor", "n_floor(a)"},
    {"ceil", "n_ceil(a)"},
    {"round", "n_round(a)"},
    {"trunc", "n_trunc(a)"},
    {"frac", "n_sub(a, n_trunc(a))"},
    {"round_fraction", "n_div(n_round(n_mul(a, b)), b)"},
    {"round_multiple", "n_mul(n_round(n_div(a, b)), b)"},
    {"ldexp", "n_ldexp(a, b)", "n_mul(a, n_pow(K(2), b))"},
    {"mantissa", "n_mantissa(a)"},
    {"exponent", "n_exponent(a)"},
    {"nextafter_f64", "n_next_after(a, b)"},
    {"nan_to_num", "n_is_nan(a) ? b : a == K(INF) ? c : a == K(-INF) ? d : a"},

    // Choosing
    {"maximum", "n_max(a, b)"},
    {"minimum", "n_min(a, b)"},
    {"fmax", "n_lt(a, b) || n_is_nan(a) ? b : a"},
    {"fmin", "n_lt(b, a) || n_is_nan(a) ? b : a"},
    {"clamp", "n_min(n_max(a, b), c)"},
    both("where", "n_is_zero(a) ? c : b"),
    {"heaviside", "n_is_zero(a) ? b : n_lt(K(0), a) ? K(1) : K(0)"},

    // Predicates
    both("eq", "n_eq(a, b)"),
    both("ne", "!n_eq(a, b)"),
    {"lt", "n_lt(a, b)"},
    {"le", "n_le(a, b)"},
    {"gt", "n_lt(b, a)"},
    {"ge", "n_le(b, a)"},
    both("logical_not", "n_is_zero(a)"),
    both("logical_and", "!n_is_zero(a) && !n_is_zero(b)"),
    both("logical_or", "!n_is_zero(a) || !n_is_zero(b)"),
    both("logical_xor", "n_is_zero(a) != n_is_zero(b)"),
    both("isnan", "n_is_nan(a)"),
    both("isinf", "n_is_inf(a)"),
    {"isposinf", "a == K(INF)"},
    {"isneginf", "a == K(-INF)"},
    {"signbit", "n_sign_bit(a)"},

    // Activations
    {"relu", "n_lt(a, K(0)) ? K(0) : a"},
    {"threshold", "n_le(a, c) ? d : b"},
    {"threshold_backward", "n_le(a, c) ? K(0) : b"},
    {"leaky_relu", "n_lt(K(0), a) ? a : n_mul(a, b)"},
    {"leaky_relu_backward", "n_lt(K(0), a) ? b : n_mul(b, c)"},
    {"hardtanh_backward", "n_le(b, c) || n_le(d, b) ? K(0) : a"},
    {"hardsigmoid", "n_div(n_min(n_max(n_add(a, K(3)), K(0)), K(6)), K(6))"},
    {"hardsigmoid_backward", "n_lt(n_abs(b), K(3)) ? n_mul(a, K(1.0 / 6.0)) : K(0)"},
    {"hardswish", "n_div(n_mul(a, n_min(n_max(n_add(a, K(3)), K(0)), K(6))), K(6))"},
    {"hardswish_backward",
     "n_le(b, K(-3)) ? K(0) : n_lt(b, K(3)) ? n_mul(a, n_add(n_div(b, K(3)), K(0.5))) : a"},
    {"hardshrink", "n_le(n_abs(a), b) ? K(0) : a"},
    {"softshrink", "n_lt(b, n_abs(a)) ? n_sub(a, n_copysign(b, a)) : n_mul(a, K(0))"},
    {"shrink_backward", "n_le(n_abs(b), c) ? K(0) : a"},
    {"elu", "n_lt(K(0), a) ? n_mul(a, c) : n_mul(n_expm1(n_mul(a, d)), n_mul(b, c))"},
    {"elu_backward",
     "n_mul(a, n_le(b, K(0)) ? n_mul(n_mul(e, n_mul(c, d)), n_exp(n_mul(b, e))) : d)"},
    {"elu_backward_from_result", "n_mul(a, n_le(b, K(0)) ? n_mul(e, n_fma(c, d, b)) : d)"},
    {"gelu", "n_mul(a, n_normal_cdf(a))"},
    {"gelu_backward", "n_mul(a, n_fma(b, n_normal_density(b), n_normal_cdf(b)))"},
    {"silu", "n_mul(a, n_sigmoid(a))"},
    {"silu_backward", "n_mul(n_mul(a, n_sigmoid(b)), n_fma(b, n_sigmoid(n_neg(b)), K(1)))"},
    {"softplus", "n_lt(c, n_mul(a, b)) ? a : n_div(n_log1p(n_exp(n_mul(a, b))), b)"},
    {"softplus_backward", "n_lt(d, n_mul(b, c)) ? a : n_mul(a, n_sigmoid(n_mul(b, c)))"},
    {"gelu_tanh", "n_mul(a, n_gelu_tanh_gate(a))"},
    {"gelu_tanh_backward", "n_mul(a, n_gelu_tanh_slope(b))"},
    {"mish", "n_mul(a, n_mish_gate(a))"},
    {"mish_backward", "n_mul(a, n_mish_slope(b))"},
    {"prelu_weight_backward", "n_lt(K(0), a) ? K(0) : n_mul(a, b)"},
    {"log_sigmoid", "n_sub(n_min(a, K(0)), n_log1p(n_exp(n_neg(n_abs(a)))))"},
    {"log_sigmoid_backward", "n_mul(a, n_sigmoid(n_neg(b)))"},
    {"logit", "n_logit(n_lt(a, b) ? b : n_lt(c, a) ? c : a)"},
    {"logit_backward", "n_lt(b, c) || n_lt(d, b) ? e : n_div(a, n_mul(b, n_sub(K(1), b)))"},
    {"glu", "n_mul(a, n_sigmoid(b))"},
    {"glu_gate_backward", "n_mul(n_mul(a, b), n_sigmoid_slope(c))"},
    both("sigmoid_backward", "n_mul(a, n_conj(n_mul(n_sub(K(1), b), b)))"),
    both("tanh_backward", "n_mul(a, n_conj(n_sub(K(1), n_mul(b, b))))"),
});

}  // namespace

codegen::Formula with_number_forms(codegen::Formula formula) {
  const auto forms = std::ranges::find(kForms, formula.name, &Forms::name);
  if (forms != kForms.end()) {
    formula.float64 = forms->float64;
    formula.complex = forms->complex;
  }
  return formula;
}

}  // namespace keel::ops
