// Between PyTorch's linear algebra and the launchers.
//
// PyTorch's own code checks the arguments, lays out the results and raises the errors. It reaches
// a device through a stub for each LAPACK routine, which is all that Keel fills in.
#pragma once

#include "aten/common/structured.h"
#include "aten/common/tensors.h"

namespace keel::aten {

inline constexpr Accepts kLinearAlgebra{.any_dtype = true};

// Raises as the CPU does for a type that LAPACK lacks.
void check_lapack_type(const char* op, const Tensor& tensor);

// A tensor with all but its last `rank` dimensions merged into one. As LAPACK would, this takes
// the numbers in memory, whatever the tensor's conjugate and negative bits say.
class Batch {
 public:
  explicit Batch(const Tensor& tensor, int64_t rank = 2);
  // The tensor broadcast to the batch dimensions of the matrices `like`.
  Batch(const Tensor& tensor, int64_t rank, const Tensor& like);

  View view() const { return view_of(merged_); }
  View transposed_if(bool transposed) const { return transposed ? view().transpose(1, 2) : view(); }
  // After a write, in case merging made a copy.
  void finish() const;

 private:
  Tensor stored_;
  Tensor merged_;
};

// The conjugate of the numbers in memory.
Tensor stored_conjugate(const Tensor& tensor);

// Ones on the diagonal, and zeros elsewhere.
const Tensor& fill_identity(const Tensor& matrices);

// Registers a structured operator whose impl() in ATen/ops/NAME_native.h suits any device.
template <class Native, size_t OutputCount>
void add_native(torch::Library& library, const char* functional, const char* out) {
  const auto kernel = [](const auto&... arguments) {
    Outputs unused;
    detail::Bound<Native>(unused).impl(arguments...);
  };
  add_structured<Native, OutputCount>(library, {functional, nullptr, out}, kernel, kLinearAlgebra);
}

}  // namespace keel::aten
