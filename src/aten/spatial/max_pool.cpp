// Max pooling (sliding, adaptive and fractional) and unpooling.
#include "ops/pool/max_pool.h"

#include <ATen/native/FractionalMaxPooling.h>
#include <ATen/native/Pool.h>
#include <ATen/ops/adaptive_max_pool2d_backward_meta.h>
#include <ATen/ops/adaptive_max_pool2d_meta.h>
#include <ATen/ops/adaptive_max_pool3d_backward_meta.h>
#include <ATen/ops/adaptive_max_pool3d_meta.h>
#include <ATen/ops/fractional_max_pool2d_meta.h>
#include <ATen/ops/fractional_max_pool3d_meta.h>
#include <ATen/ops/max_pool2d_with_indices_backward_meta.h>
#include <ATen/ops/max_pool2d_with_indices_meta.h>

#include "aten/spatial/geometry.h"

namespace keel::aten {
namespace {

void pool(const ops::MaxPooling& pooling, size_t rank, const Tensor& self, const Tensor& out,
          const Tensor& indices) {
  ops::max_pool(stream_of(self), pooling, volumes_of(self, rank), volumes_of(out, rank),
                volumes_of(indices, rank));
}

void check_indices(const Tensor& indices, const Tensor& values) {
  TORCH_CHECK(indices.scalar_type() == at::kLong,
              "elements in indices should be type int64 but got: ", indices.scalar_type());
  TORCH_CHECK(indices.sizes() == values.sizes(),
              "Expected shape of indices to be: ", values.sizes(), " but got: ", indices.sizes());
}

void pool_backward(const ops::MaxPooling& pooling, size_t rank, const Tensor& gradient,
                   const Tensor& indices, const Tensor& result) {
  check_real(result, "max_pool_backward");
  check_pooled_gradient(gradient, result, rank);
  check_indices(indices, gradient);
  ops::max_pool_backward(stream_of(result), pooling, volumes_of(gradient, rank),
                         volumes_of(indices, rank), volumes_of(result, rank));
}

template <size_t Rank>
void sliding(const Tensor& self, IntArrayRef size, IntArrayRef stride, IntArrayRef padding,
             IntArrayRef dilation, bool /*ceil_mode*/, const Tensor& out, const Tensor& indices) {
  TORCH_CHECK_NOT_IMPLEMENTED(self.scalar_type() != at::kBool,
                              "\"max_pool\" not implemented for 'Bool'");
  const Window window{size, stride, padding, dilation};
  pool({.axes = window.applied_to(axes_between(self, out, Rank), Rank)}, Rank, self, out, indices);
}

template <size_t Rank>
void sliding_backward(const Tensor& gradient, const Tensor& self, IntArrayRef size,
                      IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation,
                      bool /*ceil_mode*/, const Tensor& indices, const Tensor& result) {
  const Window window{size, stride, padding, dilation};
  pool_backward({.axes = window.applied_to(axes_between(self, gradient, Rank), Rank)}, Rank,
                gradient, indices, result);
}

at::DimVector pooled_sizes_3d(const Tensor& self, const Window& window, bool ceil_mode) {
  const auto fits = [](IntArrayRef values) { return values.size() == 1 || values.size() == 3; };
  TORCH_CHECK(fits(window.size),
              "max_pool3d: kernel_size must either be a single int, or a tuple of three ints");
  TORCH_CHECK(window.stride.empty() || fits(window.stride),
              "max_pool3d: stride must either be omitted, a single int, or a tuple of three ints");
  TORCH_CHECK(fits(window.padding),
              "max_pool3d: padding must either be a single int, or a tuple of three ints");
  TORCH_CHECK(fits(window.dilation),
              "max_pool3d: dilation must be either a single int, or a tuple of three ints");
  TORCH_CHECK(self.dim() == 4 || self.dim() == 5,
              "non-empty 4D or 5D (batch mode) tensor expected for input");
  TORCH_CHECK(std::ranges::min(window.stride.empty() ? window.size : window.stride) > 0,
              "max_pool3d: kernel size and stride should be greater than zero");
  const auto [x, y, z] = window.applied_to({}, 3);
  const auto step = [&](size_t axis) { return static_cast<int>(window.stride_along(axis)); };
  const auto pooled = [&](size_t i, const ops::Axis& axis) {
    return at::native::pooling_output_shape<int64_t>(
        along(self.sizes(), i), axis.window, axis.padding, step(i), axis.dilation, ceil_mode);
  };
  const std::array<int64_t, 3> out{pooled(2, z), pooled(1, y), pooled(0, x)};
  at::native::pool3d_shape_check(self, self.size(-4), z.window, y.window, x.window, step(2),
                                 step(1), step(0), z.padding, y.padding, x.padding, z.dilation,
                                 y.dilation, x.dilation, self.size(-3), self.size(-2),
                                 self.size(-1), out[0], out[1], out[2], "max_pool3d");
  return with_last_sizes(self, out);
}

struct Sliding3d : SpatialMeta {
  void meta(const Tensor& self, IntArrayRef size, IntArrayRef stride, IntArrayRef padding,
            IntArrayRef dilation, bool ceil_mode) {
    const auto sizes = pooled_sizes_3d(self, {size, stride, padding, dilation}, ceil_mode);
    set_result(self, 3, sizes);
    set_result(self, 3, sizes, 1, at::kLong);
  }
};

struct Sliding3dBackward : SpatialMeta {
  void meta(const Tensor& gradient, const Tensor& self, IntArrayRef size, IntArrayRef stride,
            IntArrayRef padding, IntArrayRef dilation, bool ceil_mode, const Tensor& /*indices*/) {
    check_gradient(gradient, self.scalar_type(),
                   pooled_sizes_3d(self, {size, stride, padding, dilation}, ceil_mode));
    set_result(self, 3, self.sizes());
  }
};

template <size_t Rank>
void adaptive(const Tensor& self, IntArrayRef /*size*/, const Tensor& out, const Tensor& indices) {
  check_real(self, "adaptive_max_pool");
  check_adaptive_input(self, Rank, "adaptive_max_pool");
  pool({.axes = axes_between(self, out, Rank), .adaptive = true}, Rank, self, out, indices);
}

template <size_t Rank>
void adaptive_backward(const Tensor& gradient, const Tensor& self, const Tensor& indices,
                       const Tensor& result) {
  check_adaptive_input(self, Rank, "adaptive_max_pool_backward");
  pool_backward({.axes = axes_between(self, gradient, Rank), .adaptive = true}, Rank, gradient,
                indices, result);
}

template <size_t Rank>
void fractional(const Tensor& self, IntArrayRef size, IntArrayRef /*output_size*/,
                const Tensor& samples, const Tensor& out, const Tensor& indices) {
  check_real(self, "fractional_max_pool");
  at::native::fractional_max_pool_check_shape<Rank>(self, samples);
  ops::Axes axes = axes_between(self, out, Rank);
  for (size_t i = 0; i < Rank; ++i) {
    ops::Axis& axis = axes[i];
    axis.window = ops::to_coordinate(along(size, i));
    TORCH_CHECK(axis.window > 0, "fractional_max_pool(): kernel size must be greater than zero");
    axis.scale = static_cast<float>(axis.source_size - axis.window) /
                 static_cast<float>(std::max(axis.target_size - 1, 1));
  }
  const Tensor dense = samples.contiguous();
  pool({.axes = axes, .samples = view_of(dense)}, Rank, self, out, indices);
}

// Where the windows are unknown, the indices are all there is to go by.
void scatter_planes(const Tensor& values, const Tensor& indices, size_t rank, bool accumulate,
                    const Tensor& result) {
  check_indices(indices, values);
  const int64_t first = -static_cast<int64_t>(rank);
  const DenseOutput dense(result);
  const Tensor planes = dense.tensor().zero_().flatten(first);
  if (accumulate) {
    planes.scatter_add_(-1, indices.flatten(first), values.flatten(first));
  } else {
    planes.scatter_(-1, indices.flatten(first), values.flatten(first));
  }
  dense.finish();
}

template <size_t Rank>
struct FractionalBackward : SpatialMeta {
  void meta(const Tensor& gradient, const Tensor& self, IntArrayRef /*size*/,
            IntArrayRef output_size, const Tensor& /*indices*/) {
    check_adaptive_input(self, Rank, "fractional_max_pool_backward");
    TORCH_CHECK(output_size.size() == Rank, "output_size must have ", Rank, " elements");
    check_gradient(gradient, self.scalar_type(), with_last_sizes(self, output_size));
    set_output_raw_strided(0, self.sizes(), {}, self.options());
  }
};

template <size_t Rank>
void fractional_backward(const Tensor& gradient, const Tensor& /*self*/, IntArrayRef /*size*/,
                         IntArrayRef /*output_size*/, const Tensor& indices, const Tensor& result) {
  scatter_planes(gradient, indices, Rank, true, result);
}

at::DimVector unpooled_sizes(const Tensor& self, IntArrayRef size, size_t rank) {
  check_real(self, "max_unpool");
  check_adaptive_input(self, rank, "max_unpool");
  TORCH_CHECK(size.size() == rank, "There should be exactly ", rank,
              " elements in output_size, but got ", size.size(), " elements.");
  return with_last_sizes(self, size);
}

struct Unpool2d : SpatialMeta {
  void meta(const Tensor& self, const Tensor& /*indices*/, IntArrayRef size) {
    set_result(self, 2, unpooled_sizes(self, size, 2));
  }
};

struct Unpool3d : SpatialMeta {
  void meta(const Tensor& self, const Tensor& /*indices*/, IntArrayRef size, IntArrayRef stride,
            IntArrayRef padding) {
    TORCH_CHECK(stride.size() == 3 && padding.size() == 3,
                "There should be exactly three elements in stride and in padding");
    TORCH_CHECK(std::ranges::min(stride) > 0,
                "strides should be greater than zero, but got stride: ", stride);
    set_output_raw_strided(0, unpooled_sizes(self, size, 3), {}, self.options());
  }
};

void unpool2d(const Tensor& self, const Tensor& indices, IntArrayRef /*size*/, const Tensor& out) {
  scatter_planes(self, indices, 2, false, out);
}

void unpool3d(const Tensor& self, const Tensor& indices, IntArrayRef /*size*/,
              IntArrayRef /*stride*/, IntArrayRef /*padding*/, const Tensor& out) {
  scatter_planes(self, indices, 3, false, out);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  using namespace at::meta;
  add_structured<structured_max_pool2d_with_indices, 2>(
      library, KEEL_FORMS(max_pool2d_with_indices, out), sliding<2>);
  add_structured<Sliding3d, 2>(library, KEEL_FORMS(max_pool3d_with_indices, out), sliding<3>);
  add_structured<structured_max_pool2d_with_indices_backward>(
      library, KEEL_FORMS(max_pool2d_with_indices_backward, grad_input), sliding_backward<2>);
  add_structured<Sliding3dBackward>(
      library, KEEL_FORMS(max_pool3d_with_indices_backward, grad_input), sliding_backward<3>);

  add_structured<structured_adaptive_max_pool2d, 2>(library, KEEL_FORMS(adaptive_max_pool2d, out),
                                                    adaptive<2>);
  add_structured<structured_adaptive_max_pool3d, 2>(library, KEEL_FORMS(adaptive_max_pool3d, out),
                                                    adaptive<3>);
  add_structured<structured_adaptive_max_pool2d_backward>(
      library, KEEL_FORMS(adaptive_max_pool2d_backward, grad_input), adaptive_backward<2>);
  add_structured<structured_adaptive_max_pool3d_backward>(
      library, KEEL_FORMS(adaptive_max_pool3d_backward, grad_input), adaptive_backward<3>);

  add_structured<structured_fractional_max_pool2d, 2>(
      library, KEEL_FORMS(fractional_max_pool2d, output), fractional<2>);
  add_structured<structured_fractional_max_pool3d, 2>(
      library, KEEL_FORMS(fractional_max_pool3d, output), fractional<3>);
  add_structured<FractionalBackward<2>>(
      library, KEEL_FORMS(fractional_max_pool2d_backward, grad_input), fractional_backward<2>);
  add_structured<FractionalBackward<3>>(
      library, KEEL_FORMS(fractional_max_pool3d_backward, grad_input), fractional_backward<3>);

  add_structured<Unpool2d>(library, KEEL_FORMS(max_unpool2d, out), unpool2d);
  add_structured<Unpool3d>(library, KEEL_FORMS(max_unpool3d, out), unpool3d);
}

}  // namespace keel::aten
