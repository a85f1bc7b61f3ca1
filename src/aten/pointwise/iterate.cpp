#include "aten/pointwise/iterate.h"

#include <ATen/Dispatch_v2.h>
#include <c10/core/DynamicCast.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "aten/common/tensors.h"
#include "ops/pointwise/divisors.h"

namespace keel::aten {
namespace {

// The iterator lists the innermost dimension first, and counts strides in bytes.
View view_of_operand(const at::TensorIteratorBase& iterator, int index) {
  View view;
  view.data = memory::Pointer::from_raw(iterator.data_ptr(index));
  view.dtype = dtype_of(iterator.tensor_base(index).scalar_type());
  const int shift = std::countr_zero(static_cast<uint64_t>(size_of(view.dtype)));
  for (int dim = iterator.ndim(); dim-- > 0;) {
    view.sizes.push_back(iterator.shape()[dim]);
    view.strides.push_back(iterator.strides(index)[dim] >> shift);
  }
  return view;
}

double round_to(at::ScalarType type, double value) {
  if (type == at::kDouble) return value;
  float stored = 0;
  c10::cast_and_store(type, &stored, static_cast<float>(value));
  return c10::fetch_and_cast<float>(type, &stored);
}

// A uint64 is held in an int64, which is right where the sign has no say.
bool suits_uint64(const codegen::Formula& formula) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"copy", "eq", "ne", "where", "add", "sub", "mul", "bitwise_not", "bitwise_and", "bitwise_or",
       "bitwise_xor", "bitwise_left_shift", "logical_not", "logical_and", "logical_or",
       "logical_xor"});
  return std::ranges::find(kNames, formula.name) != kNames.end();
}

}  // namespace

MapCall::MapCall(const at::TensorIteratorBase& iterator, at::ScalarType compute)
    : stream_(&stream_of(iterator.tensor_base(0))),
      output_(view_of_operand(iterator, 0)),
      compute_(compute) {
  for (int index = iterator.noutputs(); index < iterator.ntensors(); ++index) {
    const at::TensorBase& tensor = iterator.tensor_base(index);
    if (tensor.is_privateuseone()) {
      input(view_of_operand(iterator, index));
    } else {
      TORCH_CHECK(tensor.is_cpu() && tensor.dim() == 0,
                  "Expected all tensors to be on the same device, but found at least two devices, "
                  "keel and ",
                  tensor.device(), "!");
      number(value_of(tensor));
    }
  }
}

MapCall::MapCall(runtime::Stream& stream, const View& output, at::ScalarType compute)
    : stream_(&stream), output_(output), compute_(compute) {}

MapCall& MapCall::input(const View& view) {
  inputs_.push_back(view);
  return *this;
}

MapCall& MapCall::number(const at::Scalar& value) {
  if (at::isComplexType(compute_)) {
    const c10::complex<double> complex = value.toComplexDouble();
    inputs_.push_back(runtime::ComplexNumber{complex.real(), complex.imag()});
  } else if (at::isFloatingType(compute_)) {
    inputs_.push_back(value.toDouble());
    to_round_.set(inputs_.size() - 1);
  } else if (compute_ == at::kBool) {
    inputs_.push_back(int64_t{value.toBool()});
  } else if (value.type() == at::kUInt64) {
    inputs_.push_back(static_cast<int64_t>(value.toUInt64()));
  } else {
    inputs_.push_back(value.toLong());
  }
  return *this;
}

MapCall& MapCall::parameter(const at::Scalar& value) {
  if (!at::isFloatingType(compute_)) return number(checked_cast(value, compute_));
  inputs_.push_back(compute_ == at::kDouble ? value.toDouble() : value.toFloat());
  return *this;
}

MapCall& MapCall::unrounded() {
  to_round_.reset();
  // Beside a half type, a wider view can only be a 0-dim tensor, which counts as a number too.
  const auto has_type = [this](size_t index, DType type) {
    const auto* view = std::get_if<View>(&inputs_[index]);
    return view != nullptr && view->dtype == type;
  };
  if (at::isReducedFloatingType(compute_) && output_.dtype == dtype_of(compute_) &&
      has_type(0, output_.dtype) && (has_type(1, DType::F32) || has_type(1, DType::F64))) {
    compute_ = at::kFloat;
  }
  return *this;
}

void MapCall::run_division(const codegen::Formula& formula) {
  if (compute_ == at::kBool) refuse_type(formula.name, at::kBool);
  if (!at::isIntegralType(compute_, /*includeBool=*/false)) return run(formula);
  if (const auto* view = std::get_if<View>(&inputs_[1])) {
    return ops::with_checked_divisors(*stream_, *view, dtype_of(compute_), output_,
                                      [&] { run(formula); });
  }
  const size_t dropped_bits = 64 - (8 * c10::elementSize(compute_));
  const auto bits = static_cast<uint64_t>(std::get<int64_t>(inputs_[1]));
  TORCH_CHECK(bits << dropped_bits != 0, "ZeroDivisionError");
  run(formula);
}

void MapCall::run(const codegen::Formula& formula) {
  const DType compute = dtype_of(compute_);
  if (formula.text(compute) == nullptr || (compute == DType::U64 && !suits_uint64(formula))) {
    if (compute <= DType::F32) refuse_type(formula.name, compute_);
    throw Unsupported("no {} for {}", formula.name, c10::toString(compute_));
  }
  TORCH_INTERNAL_ASSERT(inputs_.size() == formula.arity, formula.name);
  for (size_t index = 0; to_round_.any() && index < inputs_.size(); ++index) {
    if (to_round_[index]) inputs_[index] = round_to(compute_, std::get<double>(inputs_[index]));
  }
  stream_->map(formula, compute, output_, std::span(inputs_.data(), inputs_.size()));
}

at::Scalar value_of(const at::TensorBase& tensor) {
  const at::ScalarType type = tensor.scalar_type();
  const void* data = tensor.const_data_ptr();
  if (at::isFloatingType(type)) return c10::fetch_and_cast<double>(type, data);
  if (at::isComplexType(type)) return c10::fetch_and_cast<c10::complex<double>>(type, data);
  return c10::fetch_and_cast<int64_t>(type, data);
}

at::Scalar checked_cast(const at::Scalar& value, at::ScalarType type) {
  dtype_of(type);  // throws Unsupported for a type that is not listed below
  return AT_DISPATCH_V2(
      type, "checked_cast", AT_WRAP([&] { return at::Scalar(value.to<scalar_t>()); }),
      AT_EXPAND(AT_ALL_TYPES_AND_COMPLEX), AT_EXPAND(AT_FLOAT8_TYPES),
      AT_EXPAND(AT_BAREBONES_UNSIGNED_TYPES), at::kBool, at::kHalf, at::kBFloat16);
}

void refuse_type(const char* op, at::ScalarType type) {
  C10_THROW_ERROR(NotImplementedError, c10::str('"', op, "\" not implemented for '", type, "'"));
}

}  // namespace keel::aten
