// Mathematical functions, signs, rounding and the parts of a float.
#include <ATen/ops/mvlgamma_native.h>
#include <ATen/ops/neg_meta.h>
#include <ATen/ops/polygamma_meta.h>
#include <ATen/ops/zeros.h>

#include <cmath>
#include <limits>

#include "aten/pointwise/registration.h"

namespace keel::aten {
namespace {

using codegen::Formula;
using Iterator = at::TensorIteratorBase;
using Replacement = std::optional<double>;

const Formula& kDigamma = ops::formula("digamma");
const Formula& kPolygamma = ops::formula("polygamma");
const Formula& kRoundFraction = ops::formula("round_fraction");
const Formula& kRoundMultiple = ops::formula("round_multiple");
const Formula& kNanToNum = ops::formula("nan_to_num");
const Formula& kMantissa = ops::formula("mantissa");
const Formula& kExponent = ops::formula("exponent");
const Formula& kNextAfterF64 = ops::formula("nextafter_f64");
const Formula& kNextAfterF32 = ops::formula("nextafter_f32");
const Formula& kNextAfterF16 = ops::formula("nextafter_f16");
const Formula& kNextAfterBF16 = ops::formula("nextafter_bf16");

// abs and angle, which are real for a complex number.
template <class OfReal>
struct RealValued : OfReal {
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): meta() is found by its name
  void meta(const Tensor& self) {
    if (!self.is_complex()) return OfReal::meta(self);
    const Tensor& out = this->maybe_get_output();
    const at::ScalarType part = c10::toRealValueType(self.scalar_type());
    TORCH_CHECK(!out.is_same(self), "In-place abs is not supported for complex tensors.");
    TORCH_CHECK(!out.defined() || at::canCast(part, out.scalar_type()), "result type ", part,
                " can't be cast to the desired output type ", out.scalar_type());
    at::TensorIteratorConfig config;
    config.check_all_same_dtype(false).add_output(out).add_const_input(self);
    if (!out.defined()) config.declare_static_dtype_and_device(part, self.device());
    this->build(config);
  }
};

// complex and polar. Their functional forms make the result, and call these.
struct FromTwoReals : Iterator {
  void meta(const Tensor& first, const Tensor& second) {
    const Tensor& out = maybe_get_output();
    const at::ScalarType part = first.scalar_type();
    TORCH_CHECK(part == at::kHalf || part == at::kFloat || part == at::kDouble,
                "Expected both inputs to be Half, Float or Double tensors but got ", part, " and ",
                second.scalar_type());
    TORCH_CHECK(second.scalar_type() == part, "Expected object of scalar type ", part,
                " but got scalar type ", second.scalar_type(), " for second argument");
    TORCH_CHECK(out.scalar_type() == c10::toComplexType(part), "Expected object of scalar type ",
                c10::toComplexType(part), " but got scalar type ", out.scalar_type(),
                " for argument 'out'");
    at::TensorIteratorConfig config;
    config.check_all_same_dtype(false).add_output(out).add_const_input(first).add_const_input(
        second);
    build(config);
  }
};

auto in_output_type(std::string_view name) {
  return [&formula = ops::formula(name)](Iterator& iterator, const auto&... /*inputs*/) {
    MapCall(iterator, iterator.dtype()).run(formula);
  };
}

// (-1)^(n + 1) n! zeta(n + 1, x)
void polygamma(Iterator& iterator, int64_t n, const Tensor& /*self*/) {
  MapCall call(iterator);
  if (n == 0) return call.run(kDigamma);
  const double order = static_cast<double>(n) + 1;
  double factorial = std::tgamma(order);
  if (call.compute() != at::kDouble) factorial = static_cast<float>(factorial);
  call.parameter(order).parameter(n % 2 == 0 ? -factorial : factorial).run(kPolygamma);
}

// An orthogonal polynomial takes a step for each degree, and no element may keep the GPU for long.
auto polynomial(const Formula& formula) {
  return [&formula](Iterator& iterator, const Tensor& /*x*/, const Tensor& degree) {
    const int64_t highest = iterator.common_dtype() == at::kDouble ? 1024 : 16384;
    if (degree.to(at::kFloat).gt(highest).any().item<bool>()) {
      throw Unsupported("a degree above {}", highest);
    }
    MapCall(iterator).run(formula);
  };
}

void round_decimals(Iterator& iterator, const Tensor& /*self*/, int64_t decimals) {
  double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  if (iterator.common_dtype() != at::kDouble) scale = static_cast<float>(scale);
  MapCall(iterator).parameter(scale).run(decimals < 0 ? kRoundMultiple : kRoundFraction);
}

double largest_finite(at::ScalarType type) {
  if (type == at::kHalf) return std::numeric_limits<at::Half>::max();
  if (type == at::kBFloat16) return std::numeric_limits<at::BFloat16>::max();
  if (type == at::kDouble) return std::numeric_limits<double>::max();
  if (type == at::kFloat) return std::numeric_limits<float>::max();
  throw Unsupported("no nan_to_num for {}", c10::toString(type));
}

void nan_to_num(Iterator& iterator, const Tensor& self, Replacement nan, Replacement positive,
                Replacement negative) {
  MapCall call(iterator);
  if (at::isIntegralType(self.scalar_type(), /*includeBool=*/true)) return call.run(codegen::kCopy);
  const double largest = largest_finite(call.compute());
  call.number(nan.value_or(0)).number(positive.value_or(largest));
  call.number(negative.value_or(-largest)).run(kNanToNum);
}

void next_after(Iterator& iterator, const Tensor& /*self*/, const Tensor& /*other*/) {
  MapCall call(iterator);
  if (call.compute() == at::kHalf) return call.run(kNextAfterF16);
  if (call.compute() == at::kDouble) return call.run(kNextAfterF64);
  if (c10::isFloat8Type(call.compute())) refuse_type("nextafter", call.compute());
  call.run(call.compute() == at::kBFloat16 ? kNextAfterBF16 : kNextAfterF32);
}

std::tuple<Tensor&, Tensor&> frexp_out(const Tensor& self, Tensor& mantissa, Tensor& exponent) {
  TORCH_CHECK(self.is_floating_point(), "torch.frexp() only supports floating-point dtypes");
  TORCH_CHECK(mantissa.dtype() == self.dtype(), "torch.frexp() expects mantissa to have dtype ",
              self.dtype(), " but got ", mantissa.dtype());
  TORCH_CHECK(exponent.dtype() == at::kInt,
              "torch.frexp() expects exponent to have int dtype but got ", exponent.dtype());
  const auto extract = [&](const Formula& part, const Tensor& out) {
    at::TensorIteratorConfig config;
    config.check_all_same_dtype(false).add_output(out).add_const_input(self);
    MapCall(config.build(), self.scalar_type()).run(part);
  };
  // The mantissa may overwrite the input.
  extract(kExponent, exponent);
  extract(kMantissa, mantissa);
  return {mantissa, exponent};
}

// The gradient of sgn. Zeros that have memory serve wherever those without would.
Tensor zero_gradient(at::IntArrayRef sizes, std::optional<at::ScalarType> type,
                     std::optional<at::Layout> layout, std::optional<at::Device> device,
                     std::optional<bool> pinned) {
  return at::zeros(sizes, type, layout, device, pinned);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  for (const Formula& function : ops::real_functions()) {
    if (function.name == std::string_view("angle")) {
      add_formulas<RealValued<UnaryReal<>>>(library, {function.name});
    } else if (function.arity == 1) {
      add_formulas<UnaryReal<>>(library, {function.name});
    } else if (std::string_view(function.name).find("_polynomial_") != std::string_view::npos) {
      add_pointwise<BinaryReal>(library, function.name, polynomial(function));
    } else {
      add_formulas<BinaryReal>(library, {function.name});
    }
  }
  add_formulas<UnaryReal<>>(library, {"reciprocal"});
  add_pointwise<BinaryReal>(library, "copysign.Tensor", Apply("copysign"), "out");
  add_pointwise<BinaryReal>(library, "xlogy.Tensor", Apply("xlogy"), "OutTensor");
  add_pointwise_forms<BinaryReal>(library, {"ldexp.Tensor", "ldexp_", "ldexp.out"}, Apply("ldexp"));
  add_formulas<Binary<>>(library,
                         {"hypot", "logaddexp", "logaddexp2", "igamma", "igammac", "gcd", "lcm"},
                         Apply::Bools::Refused);
  add_pointwise<Binary<>>(library, "nextafter", next_after);
  add_pointwise_forms<at::meta::structured_polygamma>(
      library, {"polygamma", nullptr, "polygamma.out"}, polygamma);
  add_operator(library, "mvlgamma.out", at::native::mvlgamma_out, kAsTheFormula);

  add_formulas<at::meta::structured_neg>(library, {"neg"});
  add_formulas<Unary<>>(library, {"floor", "ceil", "round", "trunc", "frac"},
                        Apply::Bools::Refused);
  add_formulas<RealValued<Unary<>>>(library, {"abs"}, Apply::Bools::Refused);
  add_formulas<Unary<>>(library, {"sign", "sgn"});
  add_operator(library, "_efficientzerotensor", zero_gradient, {.any_dtype = true});
  add_pointwise<Unary<int64_t>>(library, "round.decimals", round_decimals);
  add_pointwise<Unary<Replacement, Replacement, Replacement>>(library, "nan_to_num", nan_to_num);
  add_operator(library, "frexp.Tensor_out", frexp_out, kAsTheFormula);
  add_pointwise_forms<Unary<>>(library, {.in_place = "conj_physical_", .out = "conj_physical.out"},
                               Apply("conj"));
  add_pointwise_forms<FromTwoReals>(library, {.out = "complex.out"}, in_output_type("complex"));
  add_pointwise_forms<FromTwoReals>(library, {.out = "polar.out"}, in_output_type("polar"));
}

}  // namespace keel::aten
