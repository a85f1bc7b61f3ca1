// What the indexing, sorting and scanning operators share.
#pragma once

#include <initializer_list>
#include <string_view>

#include "aten/common/structured.h"
#include "aten/common/tensors.h"
#include "ops/index/gather_scatter.h"

namespace keel::aten {

// For operators that only move or compare bits.
inline constexpr Accepts kMovesBits{.any_dtype = true};

// A tensor of any dtype as integers. A complex128 is two of them, in an extra last dimension.
View bits_of(const Tensor& tensor);

// Operators with a `dim` treat a 0-dim tensor as a vector of one.
inline Tensor as_vector_if_scalar(const Tensor& tensor) {
  return tensor.dim() == 0 ? tensor.unsqueeze(0) : tensor;
}

// `input`, or a copy if writing to `output` could change it.
inline Tensor apart_from(const Tensor& output, const Tensor& input) {
  return input.is_alias_of(output) ? input.clone() : input;
}

// A 0-dim tensor with the dtype and device of `like`. `value` may be on the CPU.
Tensor scalar_like(const Tensor& like, const at::Scalar& value);
Tensor scalar_like(const Tensor& like, const Tensor& value);

// Raises unless `index` is int64 or int32.
void check_index_type(const char* op, const Tensor& index);

// Throws Unsupported for a dtype that can only be moved.
inline void check_arithmetic(const Tensor& tensor) {
  ArgumentScan scan;
  scan.add(tensor);
  scan.check_computable();
}

// Allocates output `position`, or checks and resizes the caller's, which must not overlap `inputs`.
const Tensor& make_output(Outputs& outputs, at::IntArrayRef sizes, const at::TensorOptions& options,
                          std::initializer_list<const Tensor*> inputs, size_t position = 0);

// The functional and out= forms of a scatter start from a copy of `self`.
inline void start_from(const Tensor& self, const Tensor& out) {
  if (!out.is_same(self)) out.copy_(self);
}

// "sum", "amax" and so on.
ops::Combine combine_named(std::string_view name);

// Registers the forms of an operator that has no meta class. `body` calls make_output().
template <size_t OutputCount = 1, class... Args>
void add_forms(torch::Library& library, const Forms& forms, void (*body)(Outputs&, Args...),
               Accepts accepts = {}) {
  detail::add_forms(library, forms, accepts, std::make_index_sequence<OutputCount>(),
                    detail::Body<Args...>(body));
}

}  // namespace keel::aten
