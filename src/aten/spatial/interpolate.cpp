// torch.nn.functional.interpolate, in every mode.
#include <ATen/ops/_upsample_bicubic2d_aa_backward_meta.h>
#include <ATen/ops/_upsample_bicubic2d_aa_meta.h>
#include <ATen/ops/_upsample_bilinear2d_aa_backward_meta.h>
#include <ATen/ops/_upsample_bilinear2d_aa_meta.h>
#include <ATen/ops/_upsample_nearest_exact1d_backward_meta.h>
#include <ATen/ops/_upsample_nearest_exact1d_meta.h>
#include <ATen/ops/_upsample_nearest_exact2d_backward_meta.h>
#include <ATen/ops/_upsample_nearest_exact2d_meta.h>
#include <ATen/ops/_upsample_nearest_exact3d_backward_meta.h>
#include <ATen/ops/_upsample_nearest_exact3d_meta.h>
#include <ATen/ops/upsample_bicubic2d_backward_meta.h>
#include <ATen/ops/upsample_bicubic2d_meta.h>
#include <ATen/ops/upsample_bilinear2d_backward_meta.h>
#include <ATen/ops/upsample_bilinear2d_meta.h>
#include <ATen/ops/upsample_linear1d_backward_meta.h>
#include <ATen/ops/upsample_linear1d_meta.h>
#include <ATen/ops/upsample_nearest1d_backward_meta.h>
#include <ATen/ops/upsample_nearest1d_meta.h>
#include <ATen/ops/upsample_nearest2d_backward_meta.h>
#include <ATen/ops/upsample_nearest2d_meta.h>
#include <ATen/ops/upsample_nearest3d_backward_meta.h>
#include <ATen/ops/upsample_nearest3d_meta.h>
#include <ATen/ops/upsample_trilinear3d_backward_meta.h>
#include <ATen/ops/upsample_trilinear3d_meta.h>

#include "aten/spatial/geometry.h"

namespace keel::aten {
namespace {

using ops::Filter;
using ops::Pass;

// Collects what an interpolation's arguments say, whichever of them its overload has.
struct Interpolation {
  Filter filter;
  bool centred;  // samples are at the elements' centres, rather than aligned with the corners
  InlineVector<std::optional<double>, 3> factors;
  InlineVector<const Tensor*, 2> tensors;  // what is read, and what is written

  void take(const Tensor& tensor) { tensors.push_back(&tensor); }
  void take(IntArrayRef /*sizes*/) {}
  void take(bool align_corners) { centred = !align_corners; }
  void take(std::optional<double> factor) { factors.push_back(factor); }

  float scale_of(const ops::Axis& axis, std::optional<double> factor) const {
    const auto source = static_cast<float>(axis.source_size);
    const auto target = static_cast<float>(axis.target_size);
    if (filter == Filter::Nearest && !centred) {
      // The CPU ignores the factor at these two ratios.
      if (target == source || target == 2 * source) return source / target;
    } else if (!centred) {
      return target > 1 ? (source - 1) / (target - 1) : 0;
    }
    if (filter != Filter::Nearest && filter != Filter::Cubic && target == source) return 1;
    return factor > 0 ? static_cast<float>(1 / *factor) : source / target;
  }

  void run(Pass pass) const {
    const Tensor& from = *tensors[0];
    const Tensor& to = *tensors[1];
    if (from.scalar_type() != at::kByte || pass == Pass::Backward) {
      check_real(from, "upsample");
    } else if (filter != Filter::Nearest) {
      throw Unsupported("uint8 images are interpolated in fixed point, which has no kernel");
    }
    const size_t rank = factors.size();
    ops::Axes axes =
        pass == Pass::Forward ? axes_between(from, to, rank) : axes_between(to, from, rank);
    for (size_t i = 0; i < rank; ++i) {
      axes[i].scale = scale_of(axes[i], factors[rank - 1 - i]);
      axes[i].shift = centred ? 0.5F : 0;
    }
    ops::resample(stream_of(to), {filter, axes}, pass, volumes_of(from, rank),
                  volumes_of(to, rank));
  }
};

struct Kernel {
  Filter filter;
  bool centred;
  Pass pass;

  template <class... Args>
  void operator()(const Args&... args) const {
    Interpolation interpolation{.filter = filter, .centred = centred};
    (interpolation.take(args), ...);
    interpolation.run(pass);
  }
};

}  // namespace

#define KEEL_INTERPOLATION(name, filter, centred)                                      \
  add_structured<at::meta::structured_##name>(library, KEEL_FORMS(name, out),          \
                                              Kernel{filter, centred, Pass::Forward}); \
  add_structured<at::meta::structured_##name##_backward>(                              \
      library, KEEL_FORMS(name##_backward, grad_input), Kernel{filter, centred, Pass::Backward})

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  KEEL_INTERPOLATION(upsample_nearest1d, Filter::Nearest, false);
  KEEL_INTERPOLATION(upsample_nearest2d, Filter::Nearest, false);
  KEEL_INTERPOLATION(upsample_nearest3d, Filter::Nearest, false);
  KEEL_INTERPOLATION(_upsample_nearest_exact1d, Filter::Nearest, true);
  KEEL_INTERPOLATION(_upsample_nearest_exact2d, Filter::Nearest, true);
  KEEL_INTERPOLATION(_upsample_nearest_exact3d, Filter::Nearest, true);
  KEEL_INTERPOLATION(upsample_linear1d, Filter::Linear, true);
  KEEL_INTERPOLATION(upsample_bilinear2d, Filter::Linear, true);
  KEEL_INTERPOLATION(upsample_trilinear3d, Filter::Linear, true);
  KEEL_INTERPOLATION(upsample_bicubic2d, Filter::Cubic, true);
  KEEL_INTERPOLATION(_upsample_bilinear2d_aa, Filter::SmoothLinear, true);
  KEEL_INTERPOLATION(_upsample_bicubic2d_aa, Filter::SmoothCubic, true);
}

}  // namespace keel::aten
