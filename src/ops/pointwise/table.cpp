#include "ops/pointwise/table.h"

#include <algorithm>
#include <array>

#include "ops/pointwise/number_forms.h"
#include "support/errors.h"

namespace keel::ops {
namespace {

using codegen::Formula;

constexpr const char* kMath = "codegen/glsl/math.glsl";
constexpr const char* kInverse = "codegen/glsl/math/inverse.glsl";
constexpr const char* kHyperbolic = "codegen/glsl/math/hyperbolic.glsl";
constexpr const char* kErf = "codegen/glsl/math/erf.glsl";
constexpr const char* kNormal = "codegen/glsl/math/normal.glsl";
constexpr const char* kGamma = "codegen/glsl/math/gamma.glsl";
constexpr const char* kBessel = "codegen/glsl/math/bessel.glsl";
constexpr const char* kAiry = "codegen/glsl/math/airy.glsl";
constexpr const char* kOrthogonal = "codegen/glsl/math/orthogonal.glsl";
constexpr const char* kArithmetic = "ops/pointwise/arithmetic.glsl";
constexpr const char* kIntegers = "ops/pointwise/integers.glsl";
constexpr const char* kActivations = "ops/pointwise/activations.glsl";

constexpr Formula real(const char* name, uint8_t arity, const char* text,
                       const char* include = nullptr) {
  return {name, arity, text, nullptr, include};
}
constexpr Formula integer(const char* name, uint8_t arity, const char* text,
                          const char* include = nullptr) {
  return {name, arity, nullptr, text, include};
}
constexpr Formula both(const char* name, uint8_t arity, const char* text) {
  return {name, arity, text, text};
}
constexpr Formula test(const char* name, uint8_t arity, const char* text,
                       const char* for_integers = nullptr) {
  return {name, arity, text, for_integers != nullptr ? for_integers : text, nullptr, true};
}

constexpr auto kRealFunctions = std::to_array<Formula>({
    real("sqrt", 1, "m_sqrt(a)", kMath),
    real("rsqrt", 1, "m_rsqrt(a)", kMath),
    real("exp", 1, "m_exp(a)", kMath),
    real("exp2", 1, "m_exp2(a)", kMath),
    real("expm1", 1, "m_expm1(a)", kMath),
    real("log", 1, "m_log(a)", kMath),
    real("log2", 1, "m_log2(a)", kMath),
    real("log10", 1, "m_log10(a)", kMath),
    real("log1p", 1, "m_log1p(a)", kMath),
    real("sin", 1, "m_sin(a)", kMath),
    real("cos", 1, "m_cos(a)", kMath),
    real("tan", 1, "m_tan(a)", kMath),
    real("tanh", 1, "m_tanh(a)", kMath),
    real("sigmoid", 1, "m_sigmoid(a)", kMath),
    real("asin", 1, "m_asin(a)", kInverse),
    real("acos", 1, "m_acos(a)", kInverse),
    real("atan", 1, "m_atan(a)", kInverse),
    real("atan2", 2, "m_atan2(a, b)", kInverse),
    real("sinh", 1, "m_sinh(a)", kHyperbolic),
    real("cosh", 1, "m_cosh(a)", kHyperbolic),
    real("asinh", 1, "m_asinh(a)", kHyperbolic),
    real("acosh", 1, "m_acosh(a)", kHyperbolic),
    real("atanh", 1, "m_atanh(a)", kHyperbolic),
    real("erf", 1, "m_erf(a)", kErf),
    real("erfc", 1, "m_erfc(a)", kErf),
    real("special_erfcx", 1, "m_erfcx(a)", kErf),
    real("angle", 1, "a < 0.0 ? M_PI : isnan(a) ? a : 0.0", kMath),
    real("special_entr", 1, "a < 0.0 ? -INF : a == 0.0 ? 0.0 : -a * m_log(a)", kMath),
    real("special_xlog1py", 2, "a == 0.0 && !isnan(b) ? 0.0 : a * m_log1p(b)", kMath),
    real("sinc", 1, "a == 0.0 ? 1.0 : m_div(m_sin_pi(a), M_PI * a)", kGamma),
    real("erfinv", 1, "m_erfinv(a)", kNormal),
    real("special_ndtri", 1, "m_ndtri(a)", kNormal),
    real("special_log_ndtr", 1, "m_log_ndtr(a)", kNormal),
    real("lgamma", 1, "m_lgamma(a)", kGamma),
    real("digamma", 1, "m_digamma(a)", kGamma),
    real("special_zeta", 2, "m_zeta(a, b)", kGamma),
    real("i0", 1, "m_bessel_i(0, a, false)", kBessel),
    real("special_i0e", 1, "m_bessel_i(0, a, true)", kBessel),
    real("special_i1", 1, "m_bessel_i(1, a, false)", kBessel),
    real("special_i1e", 1, "m_bessel_i(1, a, true)", kBessel),
    real("special_modified_bessel_i0", 1, "m_bessel_i(0, a, false)", kBessel),
    real("special_modified_bessel_k0", 1, "m_bessel_k(0, a, false)", kBessel),
    real("special_scaled_modified_bessel_k0", 1, "m_bessel_k(0, a, true)", kBessel),
    real("special_bessel_j0", 1, "m_bessel_j(0, a)", kBessel),
    real("special_bessel_y0", 1, "m_bessel_y(0, a)", kBessel),
    real("special_modified_bessel_i1", 1, "m_bessel_i(1, a, false)", kBessel),
    real("special_modified_bessel_k1", 1, "m_bessel_k(1, a, false)", kBessel),
    real("special_scaled_modified_bessel_k1", 1, "m_bessel_k(1, a, true)", kBessel),
    real("special_bessel_j1", 1, "m_bessel_j(1, a)", kBessel),
    real("special_bessel_y1", 1, "m_bessel_y(1, a)", kBessel),
    real("special_spherical_bessel_j0", 1, "m_spherical_bessel_j0(a)", kBessel),
    real("special_airy_ai", 1, "m_airy_ai(a)", kAiry),
    real("special_chebyshev_polynomial_t", 2, "m_chebyshev(1, a, b)", kOrthogonal),
    real("special_chebyshev_polynomial_u", 2, "m_chebyshev(2, a, b)", kOrthogonal),
    real("special_chebyshev_polynomial_v", 2, "m_chebyshev(3, a, b)", kOrthogonal),
    real("special_chebyshev_polynomial_w", 2, "m_chebyshev(4, a, b)", kOrthogonal),
    real("special_shifted_chebyshev_polynomial_t", 2, "m_chebyshev(1, a + a - 1.0, b)",
         kOrthogonal),
    real("special_shifted_chebyshev_polynomial_u", 2, "m_chebyshev(2, a + a - 1.0, b)",
         kOrthogonal),
    real("special_shifted_chebyshev_polynomial_v", 2, "m_chebyshev(3, a + a - 1.0, b)",
         kOrthogonal),
    real("special_shifted_chebyshev_polynomial_w", 2, "m_chebyshev(4, a + a - 1.0, b)",
         kOrthogonal),
    real("special_hermite_polynomial_h", 2, "m_hermite(2.0, a, b)", kOrthogonal),
    real("special_hermite_polynomial_he", 2, "m_hermite(1.0, a, b)", kOrthogonal),
    real("special_laguerre_polynomial_l", 2, "m_laguerre(a, b)", kOrthogonal),
    real("special_legendre_polynomial_p", 2, "m_legendre(a, b)", kOrthogonal),
});

constexpr auto kOperators = std::to_array<Formula>({
    // Arithmetic
    both("add", 2, "a + b"),
    both("sub", 2, "a - b"),
    both("rsub", 2, "b - a"),
    both("mul", 2, "a * b"),
    {"add_scaled", 3, "fma(b, c, a)", "a + b * c"},
    {"sub_scaled", 3, "fma(-b, c, a)", "a - b * c"},
    {"rsub_scaled", 3, "fma(-a, c, b)", "b - a * c"},
    real("reciprocal", 1, "m_div(1.0, a)", kMath),
    real("div", 2, "m_div(a, b)", kMath),
    {"div_trunc", 2, "round_to_zero(m_div(a, b))", "divide_to_zero(a, b)", kArithmetic},
    {"div_floor", 2, "divide_down(a, b)", "divide_down(a, b)", kArithmetic},
    {"fmod", 2, "remainder_to_zero(a, b)", "remainder_to_zero(a, b)", kArithmetic},
    {"remainder", 2, "remainder_down(a, b)", "remainder_down(a, b)", kArithmetic},
    both("addcmul", 4, "a + d * b * c"),
    real("addcdiv", 4, "a + m_div(d * b, c)", kMath),
    real("lerp", 3, "abs(c) < 0.5 ? fma(c, b - a, a) : fma(c - 1.0, b - a, b)"),
    {"pow", 2, "m_pow(a, b)", "integer_power(a, b)", kArithmetic},
    both("square", 1, "a * a"),
    both("cube", 1, "a * a * a"),
    real("inverse_square", 1, "m_div(1.0, a * a)", kMath),
    real("hypot", 2, "hypotenuse(a, b)", kArithmetic),
    real("xlogy", 2, "a == 0.0 && !isnan(b) ? 0.0 : a * m_log(b)", kMath),
    real("logaddexp", 2, "log_add_exp(a, b)", kArithmetic),
    real("logaddexp2", 2, "log_add_exp2(a, b)", kArithmetic),
    real("polygamma", 3, "c * m_zeta(b, a)", kGamma),
    real("igamma", 2, "m_incomplete_gamma(a, b).x", kGamma),
    real("igammac", 2, "m_incomplete_gamma(a, b).y", kGamma),
    integer("gcd", 2, "common_divisor(a, b)", kIntegers),
    integer("lcm", 2, "common_multiple(a, b)", kIntegers),

    // Signs, rounding and the parts of a float
    {"neg", 1, "uintBitsToFloat(floatBitsToUint(a) ^ 0x80000000u)", "-a"},
    {"abs", 1, "uintBitsToFloat(floatBitsToUint(a) & 0x7fffffffu)", "abs(a)"},
    {"sign", 1, "float(a > 0.0) - float(a < 0.0)", "sign(a)"},
    {"sgn", 1, "float(a > 0.0) - float(a < 0.0)", "sign(a)"},
    both("conj", 1, "a"),
    {"complex", 2},
    {"polar", 2, nullptr, nullptr, kMath},
    real("copysign", 2, "m_copysign(a, b)", kMath),
    {"floor", 1, "m_copysign(floor(a), a)", "a", kMath},
    {"ceil", 1, "m_copysign(ceil(a), a)", "a", kMath},
    {"round", 1, "round_to_even(a)", "a", kArithmetic},
    {"trunc", 1, "round_to_zero(a)", "a", kArithmetic},
    real("frac", 1, "a - round_to_zero(a)", kArithmetic),
    real("round_fraction", 2, "m_div(round_to_even(a * b), b)", kArithmetic),
    real("round_multiple", 2, "round_to_even(m_div(a, b)) * b", kArithmetic),
    real("ldexp", 2, "times_power_of_two(a, b)", kArithmetic),
    real("mantissa", 1, "mantissa_and_exponent(a).x", kArithmetic),
    real("exponent", 1, "mantissa_and_exponent(a).y", kArithmetic),
    real("nextafter_f32", 2, "NEXT_AFTER(f32, a, b)", kArithmetic),
    real("nextafter_f16", 2, "NEXT_AFTER(f16, a, b)", kArithmetic),
    real("nextafter_bf16", 2, "NEXT_AFTER(bf16, a, b)", kArithmetic),
    {"nextafter_f64", 2},
    real("nan_to_num", 4, "isnan(a) ? b : a == INF ? c : a == -INF ? d : a"),

    // Choosing. On a tie the CPU keeps the first operand, which decides the sign of a zero.
    {"maximum", 2, "a < b || isnan(b) ? b : a", "max(a, b)"},
    {"minimum", 2, "a > b || isnan(b) ? b : a", "min(a, b)"},
    {"fmax", 2, "a < b || isnan(a) ? b : a", "max(a, b)"},
    {"fmin", 2, "a > b || isnan(a) ? b : a", "min(a, b)"},
    {"clamp", 3, "m_min(c, m_max(b, a))", "min(max(a, b), c)", kMath},
    both("where", 3, "a != 0 ? b : c"),
    {"heaviside", 2, "a == 0.0 ? b : float(a > 0.0)", "a == 0 ? b : T(a > 0)"},

    // Predicates
    test("eq", 2, "a == b"),
    test("ne", 2, "!(a == b)"),
    test("lt", 2, "a < b"),
    test("le", 2, "a <= b"),
    test("gt", 2, "a > b"),
    test("ge", 2, "a >= b"),
    test("logical_not", 1, "real_to_bool(a) == 0", "a == 0"),
    test("logical_and", 2, "real_to_bool(a) & real_to_bool(b)", "a != 0 && b != 0"),
    test("logical_or", 2, "real_to_bool(a) | real_to_bool(b)", "a != 0 || b != 0"),
    test("logical_xor", 2, "real_to_bool(a) ^ real_to_bool(b)", "(a == 0) != (b == 0)"),
    test("isnan", 1, "isnan(a)", "false"),
    test("isinf", 1, "isinf(a)", "false"),
    test("isposinf", 1, "a == INF", "false"),
    test("isneginf", 1, "a == -INF", "false"),
    test("signbit", 1, "floatBitsToInt(a) < 0", "a < 0"),

    // Bits
    integer("bitwise_not", 1, "~a"),
    integer("bitwise_and", 2, "a & b"),
    integer("bitwise_or", 2, "a | b"),
    integer("bitwise_xor", 2, "a ^ b"),
    integer("bitwise_left_shift", 2, "shift_left(a, b)", kIntegers),
    integer("bitwise_right_shift", 2, "shift_right(a, b)", kIntegers),

    // Activations. The inputs come in the order of PyTorch's iterators: in a backward formula
    // that is the gradient first, but for threshold and leaky_relu.
    {"relu", 1, "a < 0.0 ? 0.0 : a", "max(a, T(0))"},
    both("threshold", 4, "a <= c ? d : b"),
    {"threshold_backward", 3, "a <= c ? 0.0 : b", "a <= c ? T(0) : b"},
    real("leaky_relu", 2, "a > 0.0 ? a : a * b"),
    real("leaky_relu_backward", 3, "a > 0.0 ? b : b * c"),
    real("prelu_weight_backward", 2, "a > 0.0 ? 0.0 : a * b"),
    real("hardtanh_backward", 4, "b <= c || b >= d ? 0.0 : a"),
    real("hardsigmoid", 1, "m_div(relu6(a + 3.0), 6.0)", kActivations),
    real("hardsigmoid_backward", 2, "b > -3.0 && b < 3.0 ? a * (1.0 / 6.0) : 0.0"),
    real("hardswish", 1, "m_div(a * relu6(a + 3.0), 6.0)", kActivations),
    real("hardswish_backward", 2, "b <= -3.0 ? 0.0 : b < 3.0 ? a * fma(b, 1.0 / 3.0, 0.5) : a"),
    real("hardshrink", 2, "a >= -b && a <= b ? 0.0 : a"),
    real("softshrink", 2, "a > b ? a - b : a < -b ? a + b : a * 0.0"),
    real("shrink_backward", 3, "b >= -c && b <= c ? 0.0 : a"),
    real("elu", 4, "a > 0.0 ? a * c : m_expm1(a * d) * (b * c)", kMath),
    real("elu_backward", 5, "b <= 0.0 ? a * e * (c * d) * m_exp(b * e) : a * d", kMath),
    real("elu_backward_from_result", 5, "b <= 0.0 ? a * e * (b + c * d) : a * d"),
    real("gelu", 1, "a * normal_cdf(a)", kActivations),
    real("gelu_backward", 2, "a * gelu_slope(b)", kActivations),
    real("gelu_tanh", 1, "a * gelu_tanh_gate(a)", kActivations),
    real("gelu_tanh_backward", 2, "a * gelu_tanh_slope(b)", kActivations),
    real("silu", 1, "a * m_sigmoid(a)", kMath),
    real("silu_backward", 2, "a * silu_slope(b)", kActivations),
    real("mish", 1, "a * mish_gate(a)", kActivations),
    real("mish_backward", 2, "a * mish_slope(b)", kActivations),
    real("softplus", 3, "a * b > c ? a : m_div(m_log1p(m_exp(a * b)), b)", kMath),
    real("softplus_backward", 4, "b * c > d ? a : a * m_sigmoid(b * c)", kMath),
    real("log_sigmoid", 1, "m_min(a, 0.0) - m_log1p(m_exp(-abs(a)))", kMath),
    real("log_sigmoid_backward", 2, "a * m_sigmoid(-b)", kMath),
    real("sigmoid_backward", 2, "a * (1.0 - b) * b"),
    real("tanh_backward", 2, "a * fma(-b, b, 1.0)"),
    real("logit", 3, "logit(a < b ? b : a > c ? c : a)", kActivations),
    real("logit_backward", 5, "b < c || b > d ? e : m_div(a, b * (1.0 - b))", kMath),
    real("glu", 2, "a * m_sigmoid(b)", kMath),
    real("glu_gate_backward", 3, "a * b * sigmoid_slope(c)", kActivations),
});

template <size_t Count>
std::array<Formula, Count> completed(std::array<Formula, Count> rows) {
  std::ranges::transform(rows, rows.begin(), with_number_forms);
  return rows;
}

}  // namespace

const Formula& formula(std::string_view name) {
  static const auto operators = completed(kOperators);
  for (const std::span<const Formula> rows : {real_functions(), {operators}}) {
    const auto row = std::ranges::find(rows, name, &Formula::name);
    if (row != rows.end()) return *row;
  }
  throw Error("keel: there is no pointwise formula named {}", name);
}

std::span<const Formula> real_functions() {
  static const auto functions = completed(kRealFunctions);
  return functions;
}

}  // namespace keel::ops
