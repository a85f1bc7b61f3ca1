// Sums, products, quotients and powers.
#include "aten/pointwise/arithmetic.h"

#include <ATen/ScalarOps.h>
#include <ATen/native/BinaryOps.h>
#include <ATen/ops/addcdiv_meta.h>
#include <ATen/ops/addcmul_meta.h>
#include <ATen/ops/div_meta.h>
#include <ATen/ops/lerp_meta.h>
#include <ATen/ops/pow_meta.h>

#include "aten/pointwise/registration.h"

namespace keel::aten {
namespace {

using at::Scalar;
using codegen::Formula;
using Iterator = at::TensorIteratorBase;

struct Scalable {
  const Formula& plain;
  const Formula& scaled;

  void run(MapCall& call, const Scalar& alpha) const {
    if (alpha.toComplexDouble() == 1.0) return call.run(plain);
    call.parameter(alpha).run(scaled);
  }
};

const Scalable kAdd{ops::formula("add"), ops::formula("add_scaled")};
const Scalable kSub{ops::formula("sub"), ops::formula("sub_scaled")};
const Scalable kReversedSub{ops::formula("rsub"), ops::formula("rsub_scaled")};
const Formula& kMul = ops::formula("mul");
const Formula& kDiv = ops::formula("div");
const Formula& kDivTrunc = ops::formula("div_trunc");
const Formula& kDivFloor = ops::formula("div_floor");
const Formula& kPow = ops::formula("pow");

// The exponents that the CPU treats apart, which also decides their special values.
const std::array<std::pair<double, const Formula*>, 7> kSimplePowers{{
    {2, &ops::formula("square")},
    {3, &ops::formula("cube")},
    {1, &codegen::kCopy},
    {0.5, &ops::formula("sqrt")},
    {-0.5, &ops::formula("rsqrt")},
    {-1, &ops::formula("reciprocal")},
    {-2, &ops::formula("inverse_square")},
}};

Tensor as_tensor(const Scalar& number) { return at::native::wrapped_scalar_tensor(number); }
const Tensor& as_tensor(const Tensor& tensor) { return tensor; }

bool is_number(const Scalar& number) { return !number.isComplex(); }
bool is_number(const Tensor& tensor) {
  return tensor.unsafeGetTensorImpl()->is_wrapped_number() && tensor.is_cpu() &&
         !tensor.is_complex();
}

// `Other` is a Tensor or a Scalar. A number cannot change a floating-point tensor's type, so it is
// left out of the iterator, which is then much quicker to build.
template <class Other, bool kPromotesIntegers, class... Rest>
struct Arithmetic : Iterator {
  void meta(const Tensor& self, const Other& other, Rest... /*rest*/) {
    const Tensor& out = maybe_get_output();
    if (is_number(other) && self.is_privateuseone() && self.is_floating_point() &&
        (!out.defined() || out.dtype() == self.dtype())) {
      build_borrowing_unary_op(out, self);
    } else if (kPromotesIntegers) {
      build_binary_float_op(out, self, as_tensor(other));
    } else {
      build_binary_op(out, self, as_tensor(other));
    }
  }
};

struct OfNumber : Iterator {
  void meta(const Scalar& self, const Tensor& other) {
    build_binary_op(maybe_get_output(), as_tensor(self), other);
  }
};

void complete(MapCall& call, const Scalar& other) {
  if (call.arity() == 1) call.number(other);
}
void complete(MapCall& call, const Tensor& other) {
  if (call.arity() == 1) call.number(value_of(other));
}

// The kernel of an operator whose second operand is a tensor or a number.
template <class... Rest>
auto binary(void (*run)(MapCall&, const Rest&...)) {
  return [run](Iterator& iterator, const Tensor& /*self*/, const auto& other, const Rest&... rest) {
    MapCall call(iterator);
    complete(call, other);
    run(call, rest...);
  };
}

void run_rounded_div(MapCall& call, const std::optional<std::string_view>& mode) {
  if (!mode) return run_div(call);
  call.unrounded().run_division(*mode == "trunc" ? kDivTrunc : kDivFloor);
}

void run_floor_divide(MapCall& call) { run_rounded_div(call, "floor"); }

auto checked_sum(const Scalable& sum) {
  return [&sum](Iterator& iterator, const Tensor& self, const auto& other, const Scalar& alpha) {
    if (&sum != &kAdd) at::native::sub_check(self, other);
    at::native::alpha_check(iterator.dtype(), alpha);
    MapCall call(iterator);
    complete(call, other);
    sum.run(call, alpha);
  };
}

auto remainder(const char* name) {
  return [&formula = ops::formula(name)](Iterator& iterator, const auto&... /*operands*/) {
    MapCall(iterator).run_division(formula);
  };
}

void pow_of_tensor(Iterator& iterator, const Tensor& /*self*/, const Scalar& exponent) {
  MapCall call(iterator);
  run_pow(call, exponent);
}

void pow_of_number(Iterator& iterator, const Scalar& /*self*/, const Tensor& /*exponent*/) {
  MapCall(iterator).run(kPow);
}

}  // namespace

void run_add(MapCall& call, const Scalar& alpha) { kAdd.run(call, alpha); }
void run_sub(MapCall& call, const Scalar& alpha) { kSub.run(call, alpha); }
void run_mul(MapCall& call) { call.unrounded().run(kMul); }
void run_div(MapCall& call) { call.unrounded().run(kDiv); }

void run_pow(MapCall& call, const Scalar& exponent) {
  const c10::complex<double> value = exponent.toComplexDouble();
  for (const auto& [simple, formula] : kSimplePowers) {
    if (value == simple) return call.run(*formula);
  }
  call.number(checked_cast(exponent, call.compute())).run(kPow);
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  using namespace at::meta;
  using Sum = Arithmetic<Tensor, false, const Scalar&>;
  using NumberSum = Arithmetic<Scalar, false, const Scalar&>;

  add_pointwise<Sum>(library, "add.Tensor", checked_sum(kAdd), "out");
  add_pointwise<Sum>(library, "sub.Tensor", checked_sum(kSub), "out");
  add_pointwise<Arithmetic<Tensor, false>>(library, "mul.Tensor", binary(run_mul), "out");
  add_pointwise<Arithmetic<Tensor, true>>(library, "div.Tensor", binary(run_div), "out");
  add_pointwise<structured_div_Tensor_mode>(library, "div.Tensor_mode", binary(run_rounded_div),
                                            "out_mode");
  add_pointwise_forms<Binary<>>(library,
                                {"floor_divide", "floor_divide_.Tensor", "floor_divide.out"},
                                binary(run_floor_divide));
  add_pointwise_forms<Sum>(library, {"rsub.Tensor"}, checked_sum(kReversedSub));

  add_pointwise_forms<NumberSum>(library, {"add.Scalar", "add_.Scalar"}, checked_sum(kAdd));
  add_pointwise_forms<NumberSum>(library, {"sub.Scalar", "sub_.Scalar"}, checked_sum(kSub));
  add_pointwise_forms<NumberSum>(library, {"rsub.Scalar"}, checked_sum(kReversedSub));
  add_pointwise_forms<Arithmetic<Scalar, false>>(library, {"mul.Scalar", "mul_.Scalar"},
                                                 binary(run_mul));
  add_pointwise_forms<Arithmetic<Scalar, true>>(library, {"div.Scalar", "div_.Scalar"},
                                                binary(run_div));

  add_pointwise<Binary<>>(library, "fmod.Tensor", remainder("fmod"));
  add_pointwise<Binary<>>(library, "remainder.Tensor", remainder("remainder"));
  add_pointwise_forms<OfNumber>(library, {"remainder.Scalar_Tensor"}, remainder("remainder"));

  add_pointwise_forms<Binary<>>(library,
                                {"pow.Tensor_Tensor", "pow_.Tensor", "pow.Tensor_Tensor_out"},
                                Apply("pow", Apply::Bools::Refused));
  add_pointwise_forms<structured_pow_Tensor_Scalar>(
      library, {"pow.Tensor_Scalar", "pow_.Scalar", "pow.Tensor_Scalar_out"}, pow_of_tensor);
  add_pointwise_forms<OfNumber>(library, {"pow.Scalar", nullptr, "pow.Scalar_out"}, pow_of_number);

  add_formulas<structured_addcmul>(library, {"addcmul"}, Apply::Bools::Refused);
  add_formulas<structured_addcdiv>(library, {"addcdiv"});
  add_formulas<structured_lerp_Scalar>(library, {"lerp.Scalar"});
  add_formulas<structured_lerp_Tensor>(library, {"lerp.Tensor"});
}

}  // namespace keel::aten
