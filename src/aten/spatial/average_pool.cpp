// Average pooling, sliding and adaptive.
#include <ATen/ops/avg_pool2d_backward_meta.h>
#include <ATen/ops/avg_pool2d_meta.h>
#include <ATen/ops/avg_pool3d_backward_meta.h>
#include <ATen/ops/avg_pool3d_meta.h>

#include "aten/spatial/geometry.h"

namespace keel::aten {
namespace {

using ops::Pass;

void average(size_t rank, Pass pass, const Window& window, bool counts_padding,
             std::optional<int64_t> divisor, const Tensor& from, const Tensor& to) {
  const bool forward = pass == Pass::Forward;
  if (!forward || from.scalar_type() != at::kLong) check_real(from, "avg_pool");
  const ops::Axes axes = axes_between(forward ? from : to, forward ? to : from, rank);
  const ops::Resampling box{ops::Filter::Box, window.applied_to(axes, rank), counts_padding,
                            divisor.value_or(0)};
  ops::resample(stream_of(to), box, pass, volumes_of(from, rank), volumes_of(to, rank));
}

template <size_t Rank>
void sliding(const Tensor& self, IntArrayRef size, IntArrayRef stride, IntArrayRef padding,
             bool /*ceil_mode*/, bool counts_padding, std::optional<int64_t> divisor,
             const Tensor& out) {
  average(Rank, Pass::Forward, {size, stride, padding, {1}}, counts_padding, divisor, self, out);
}

template <size_t Rank>
void sliding_backward(const Tensor& gradient, const Tensor& self, IntArrayRef size,
                      IntArrayRef stride, IntArrayRef padding, bool /*ceil_mode*/,
                      bool counts_padding, std::optional<int64_t> divisor, const Tensor& result) {
  check_pooled_gradient(gradient, self, Rank);
  average(Rank, Pass::Backward, {size, stride, padding, {1}}, counts_padding, divisor, gradient,
          result);
}

template <size_t Rank>
struct Adaptive : SpatialMeta {
  void meta(const Tensor& self, IntArrayRef size) {
    TORCH_CHECK(size.size() == Rank, "adaptive_avg_pool", Rank, "d: output_size must be ", Rank);
    check_adaptive_input(self, Rank, Rank == 2 ? "adaptive_avg_pool2d" : "adaptive_avg_pool3d");
    check_real(self, "adaptive_avg_pool");
    // The CPU keeps the memory format in two dimensions only.
    set_result(self, 2, with_last_sizes(self, size));
  }

  static void run(const Tensor& self, IntArrayRef /*size*/, const Tensor& out) {
    ops::resample(stream_of(out), {ops::Filter::AdaptiveBox, axes_between(self, out, Rank)},
                  Pass::Forward, volumes_of(self, Rank), volumes_of(out, Rank));
  }
};

template <size_t Rank>
struct AdaptiveBackward : SpatialMeta {
  void meta(const Tensor& gradient, const Tensor& self) {
    check_adaptive_input(self, Rank, "adaptive_avg_pool_backward");
    check_real(self, "adaptive_avg_pool_backward");
    check_pooled_gradient(gradient, self, Rank);
    set_result(self, 2, self.sizes());
  }

  static void run(const Tensor& gradient, const Tensor& self, const Tensor& result) {
    ops::resample(stream_of(self), {ops::Filter::AdaptiveBox, axes_between(self, gradient, Rank)},
                  Pass::Backward, volumes_of(gradient, Rank), volumes_of(result, Rank));
  }
};

template <class Meta>
void add_adaptive(torch::Library& library, const char* functional, const char* out) {
  add_structured<Meta>(library, {.functional = functional, .out = out}, Meta::run);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  using namespace at::meta;
  add_structured<structured_avg_pool2d>(library, KEEL_FORMS(avg_pool2d, out), sliding<2>);
  add_structured<structured_avg_pool3d>(library, KEEL_FORMS(avg_pool3d, out), sliding<3>);
  add_structured<structured_avg_pool2d_backward>(
      library, KEEL_FORMS(avg_pool2d_backward, grad_input), sliding_backward<2>);
  add_structured<structured_avg_pool3d_backward>(
      library, KEEL_FORMS(avg_pool3d_backward, grad_input), sliding_backward<3>);

  add_adaptive<Adaptive<2>>(library, "_adaptive_avg_pool2d", "adaptive_avg_pool2d.out");
  add_adaptive<Adaptive<3>>(library, "_adaptive_avg_pool3d", "adaptive_avg_pool3d.out");
  add_adaptive<AdaptiveBackward<2>>(library, "_adaptive_avg_pool2d_backward", nullptr);
  add_adaptive<AdaptiveBackward<3>>(library, "_adaptive_avg_pool3d_backward",
                                    "adaptive_avg_pool3d_backward.grad_input");
}

}  // namespace keel::aten
