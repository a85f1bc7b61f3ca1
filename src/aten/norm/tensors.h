// The tensors that every norm takes and returns, as its kernels need them.
#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <initializer_list>
#include <optional>
#include <tuple>

#include "aten/reduce/shared.h"
#include "ops/norm/norm.h"

namespace keel::aten {

using OptionalTensor = std::optional<Tensor>;
using ThreeTensors = std::tuple<Tensor, Tensor, Tensor>;

// The one type of the parameters: the input's, or fp32 beside a half-precision input. As on the
// CPU, it is also the type of the statistics that are returned.
at::ScalarType parameter_type(const char* op, const Tensor& input,
                              std::initializer_list<OptionalTensor> parameters);

// An optional tensor of `size` elements, made contiguous.
class Parameter {
 public:
  Parameter(const OptionalTensor& tensor, int64_t size);

  const std::optional<View>& view() const { return view_; }
  // For a parameter that a kernel has updated.
  void write_back() const;

 private:
  Tensor given_;
  Tensor dense_;
  std::optional<View> view_;
};

// Statistics in fp32. RMS norm's mean is undefined.
struct Moments {
  Tensor mean;
  Tensor rstd;

  static Moments empty(const Tensor& input, at::IntArrayRef sizes, bool centred = true);
  static Moments saved(const Tensor& mean, const Tensor& rstd);
  ops::Statistics views(int64_t count) const;
};

// A tensor in the nearest dense memory format, seen as [batch, channels, places].
class Channels {
 public:
  explicit Channels(const Tensor& input);

  const Tensor& input() const { return input_; }
  Tensor empty() const;
  // Checks a gradient against the input, and gives it the input's strides.
  Tensor conform(const Tensor& gradient) const;
  View view_of(const Tensor& tensor) const;
  std::optional<View> view_if_defined(const Tensor& tensor) const {
    return tensor.defined() ? std::optional(view_of(tensor)) : std::nullopt;
  }

 private:
  at::MemoryFormat format_;
  Tensor input_;
};

void check_gradient(const Tensor& gradient, const Tensor& input);

// The parameters' gradients that `mask` asks for: the second and the third.
struct AffineGradients {
  Tensor weight;
  Tensor bias;

  AffineGradients(const Tensor& input, at::IntArrayRef sizes, at::ScalarType type,
                  std::array<bool, 3> mask);
  ops::Affine views() const;
};

}  // namespace keel::aten
