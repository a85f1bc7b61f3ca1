// The outputs of a structured operator, as its meta() announces them.
#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <cstdint>

namespace keel::aten {

class Outputs {
 public:
  static constexpr size_t kMost = 4;

  // The functional form, which allocates.
  Outputs() = default;
  static Outputs in_place(const at::Tensor& self) { return {true, {&self}}; }
  static Outputs given(const std::array<const at::Tensor*, kMost>& out) { return {false, out}; }

  // `exact` strides are a demand, met with a temporary if need be. Otherwise they are a hint.
  void announce(size_t index, at::IntArrayRef sizes, at::IntArrayRef strides,
                const at::TensorOptions& options, bool exact);
  // The tensor that the kernel writes.
  const at::Tensor& operator[](size_t index) const {
    return owned_[index].defined() || given_[index] == nullptr ? owned_[index] : *given_[index];
  }
  at::Tensor take(size_t index) { return std::move(owned_[index]); }
  // Copies temporaries to the caller's tensors.
  void finish() const;

 private:
  Outputs(bool in_place, const std::array<const at::Tensor*, kMost>& given)
      : in_place_(in_place), given_(given) {}

  bool in_place_ = false;
  std::array<const at::Tensor*, kMost> given_{};
  std::array<at::Tensor, kMost> owned_;
};

}  // namespace keel::aten
