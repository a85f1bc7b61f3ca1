// What every operator must know about its tensor arguments before it runs.
#pragma once

#include <ATen/core/IListRef.h>
#include <ATen/core/List.h>
#include <ATen/core/Tensor.h>

#include <optional>

namespace keel::aten {

class ArgumentScan {
 public:
  void add(const at::Tensor& tensor) {
    if (!tensor.defined()) return;
    if (!tensor.is_privateuseone()) {
      if (tensor.dim() != 0 || !tensor.is_cpu()) stranger_ = tensor.device();
      return;
    }
    if (!device_) {
      device_ = tensor.device();
    } else if (*device_ != tensor.device()) {
      stranger_ = tensor.device();
    }
    add(tensor.scalar_type());
  }
  void add(at::ScalarType type) {
    const uint64_t computed = bit(at::kBool) | bit(at::kByte) | bit(at::kChar) | bit(at::kShort) |
                              bit(at::kInt) | bit(at::kLong) | bit(at::kHalf) | bit(at::kBFloat16) |
                              bit(at::kFloat);
    if ((bit(type) & computed) == 0) rare_type_ = type;
  }
  void add(const at::Scalar& scalar) {
    if (scalar.isComplex()) rare_type_ = at::kComplexDouble;
  }
  void add(at::TensorList tensors) {
    for (const at::Tensor& tensor : tensors) add(tensor);
  }
  void add(const at::ITensorListRef& tensors) {
    for (const at::Tensor& tensor : tensors) add(tensor);
  }
  void add(const std::optional<at::Tensor>& tensor) { add_optional(tensor); }
  void add(const std::optional<at::Scalar>& scalar) { add_optional(scalar); }
  void add(const std::optional<at::ScalarType>& type) { add_optional(type); }
  // Index lists are left out too: PyTorch allows them on the CPU.
  template <class Other>
  void add(const Other& /*unused*/) {}

  const std::optional<at::Device>& device() const { return device_; }

  // Raises as PyTorch does, unless all tensors but 0-dim CPU ones are on one device.
  void check_same_device(const char* op) const;
  // A type among them that only some kernels know, such as float64 or a complex one.
  const std::optional<at::ScalarType>& rare_type() const { return rare_type_; }
  // Throws Unsupported if there is one.
  void check_computable() const;

 private:
  static constexpr uint64_t bit(at::ScalarType type) {
    return uint64_t{1} << static_cast<unsigned>(type);
  }
  template <class T>
  void add_optional(const std::optional<T>& value) {
    if (value) add(*value);
  }

  std::optional<at::Device> device_;
  std::optional<at::Device> stranger_;
  std::optional<at::ScalarType> rare_type_;
};

}  // namespace keel::aten
