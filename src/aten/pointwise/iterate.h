// Runs a Formula over PyTorch's tensors:
//
//   MapCall(iterator).parameter(beta).run(kFormula);
#pragma once

#include <ATen/TensorIterator.h>

#include <bitset>

#include "codegen/formula.h"
#include "runtime/stream.h"

namespace keel::aten {

// The output and the inputs of one map. Inputs are added in the formula's order.
class MapCall {
 public:
  // The iterator's first output and all its inputs, of which a 0-dim CPU tensor becomes a number.
  // It computes in the iterator's common type unless told otherwise.
  explicit MapCall(const at::TensorIteratorBase& iterator)
      : MapCall(iterator, iterator.common_dtype()) {}
  MapCall(const at::TensorIteratorBase& iterator, at::ScalarType compute);
  // No inputs yet. `output` is in the memory of `stream`.
  MapCall(runtime::Stream& stream, const View& output, at::ScalarType compute);

  // A view with the output's sizes.
  MapCall& input(const View& view);
  // A number that stands for a tensor: it is rounded or wrapped to the type that is computed in.
  MapCall& number(const at::Scalar& value);
  // A coefficient or a bound. It stays fp32 beside half types, and raises if it does not fit.
  MapCall& parameter(const at::Scalar& value);
  // Keeps in fp32 the numbers added so far, as the CPU does for a factor or a divisor.
  MapCall& unrounded();

  at::ScalarType compute() const { return compute_; }
  size_t arity() const { return inputs_.size(); }

  // Raises as the CPU does if the formula has no form for the type.
  void run(const codegen::Formula& formula);
  // Also refuses an integer zero as the second input: a number at once, and a view as a late error.
  void run_division(const codegen::Formula& formula);

 private:
  runtime::Stream* stream_;
  View output_;
  at::ScalarType compute_;
  InlineVector<runtime::Operand, codegen::kMaxArity> inputs_;
  std::bitset<codegen::kMaxArity> to_round_;
};

// The element of a 0-dim CPU tensor, without the trip through the dispatcher that item() takes.
at::Scalar value_of(const at::TensorBase& tensor);

// `value` as an element of that type. Raises as the CPU does if it overflows.
at::Scalar checked_cast(const at::Scalar& value, at::ScalarType type);

[[noreturn]] void refuse_type(const char* op, at::ScalarType type);

}  // namespace keel::aten
