// Reflection and replication padding, patches (unfold and fold), and channel shuffling.
#include "ops/pad/pad.h"

#include <ATen/div_rtn.h>
#include <ATen/native/Padding.h>
#include <ATen/native/im2col_shape_check.h>
#include <ATen/ops/channel_shuffle_native.h>
#include <ATen/ops/constant_pad_nd.h>

#include "aten/spatial/geometry.h"

namespace keel::aten {
namespace {

using ops::Border;
using ops::Pass;

at::DimVector padded_sizes(const Tensor& self, IntArrayRef padding, Border border) {
  at::DimVector sizes(self.sizes());
  for (size_t axis = 0; axis < padding.size() / 2; ++axis) {
    const size_t dim = sizes.size() - 1 - axis;
    const int64_t before = padding[2 * axis];
    const int64_t after = padding[(2 * axis) + 1];
    TORCH_CHECK(border == Border::Replicate || std::max(before, after) < sizes[dim], "Argument #",
                4 + (2 * axis),
                ": Padding size should be less than the corresponding input dimension, but got: "
                "padding (",
                before, ", ", after, ") at dimension ", dim, " of input ", self.sizes());
    sizes[dim] += before + after;
  }
  const IntArrayRef padded = IntArrayRef(sizes).slice(sizes.size() - (padding.size() / 2));
  TORCH_CHECK(std::ranges::max(padded) >= 1 && std::ranges::min(padded) >= 0, "input ",
              self.sizes(), " is too small. Calculated output size: ", padded);
  return sizes;
}

void pad(Border border, Pass pass, IntArrayRef padding, const Tensor& from, const Tensor& to) {
  const size_t rank = padding.size() / 2;
  ops::Axes axes =
      pass == Pass::Forward ? axes_between(from, to, rank) : axes_between(to, from, rank);
  for (size_t i = 0; i < rank; ++i) axes[i].padding = ops::to_coordinate(padding[2 * i]);
  ops::pad(stream_of(to), border, axes, pass, volumes_of(from, rank), volumes_of(to, rank));
}

template <int Rank, Border Kind>
struct Pad : SpatialMeta {
  void meta(const Tensor& self, IntArrayRef padding) {
    at::native::padding::check_valid_input<Rank>(self, padding);
    set_result(self, Rank, padded_sizes(self, padding, Kind));
  }

  static void run(const Tensor& self, IntArrayRef padding, const Tensor& out) {
    pad(Kind, Pass::Forward, padding, self, out);
  }
};

template <int Rank, Border Kind>
struct PadBackward : SpatialMeta {
  void meta(const Tensor& gradient, const Tensor& self, IntArrayRef padding) {
    at::native::padding::check_valid_input<Rank>(self, padding);
    check_real(self, "pad_backward");
    check_gradient(gradient, self.scalar_type(), padded_sizes(self, padding, Kind));
    set_result(self, Rank, self.sizes());
  }

  static void run(const Tensor& gradient, const Tensor& /*self*/, IntArrayRef padding,
                  const Tensor& result) {
    pad(Kind, Pass::Backward, padding, gradient, result);
  }
};

void check_patch_options(const Tensor& self, const Window& window, const char* op) {
  for (const IntArrayRef values : {window.size, window.dilation, window.padding, window.stride}) {
    TORCH_CHECK(values.size() == 2, "It is expected that ", op,
                "'s sizes have 2 elements, but got size ", values.size());
  }
  if (self.scalar_type() != at::kBool) check_real(self, op);
}

// How many windows fit along the rows (0) or the columns (1) of an image of that size.
int64_t count_windows(const Window& window, size_t dim, int64_t size) {
  const int64_t span = (window.dilation[dim] * (window.size[dim] - 1)) + 1;
  return div_rtn<int64_t>(size + (2 * window.padding[dim]) - span, window.stride[dim]) + 1;
}

struct Unfold : SpatialMeta {
  void meta(const Tensor& self, IntArrayRef size, IntArrayRef dilation, IntArrayRef padding,
            IntArrayRef stride) {
    const Window window{size, stride, padding, dilation};
    check_patch_options(self, window, "im2col");
    at::native::im2col_shape_check(self, Tensor(), size[0], size[1], dilation[0], dilation[1],
                                   padding[0], padding[1], stride[0], stride[1]);
    at::DimVector sizes(self.sizes().slice(0, self.dim() - 3));
    sizes.push_back(self.size(-3) * size[0] * size[1]);
    sizes.push_back(count_windows(window, 0, self.size(-2)) *
                    count_windows(window, 1, self.size(-1)));
    set_output_raw_strided(0, sizes, {}, self.options());
  }

  static void run(const Tensor& self, IntArrayRef size, IntArrayRef dilation, IntArrayRef padding,
                  IntArrayRef stride, const Tensor& out) {
    Tensor patches = at::constant_pad_nd(self, {padding[1], padding[1], padding[0], padding[0]});
    for (size_t dim = 0; dim < 2; ++dim) {
      const int64_t span = (dilation[dim] * (size[dim] - 1)) + 1;
      patches = patches.unfold(-2, span, stride[dim]).slice(-1, 0, span, dilation[dim]);
    }
    patches = patches.movedim({-2, -1}, {-4, -3});
    const DenseOutput dense(out);
    dense.tensor().view(patches.sizes()).copy_(patches);
    dense.finish();
  }
};

struct Fold : SpatialMeta {
  void meta(const Tensor& self, IntArrayRef image, IntArrayRef size, IntArrayRef dilation,
            IntArrayRef padding, IntArrayRef stride) {
    TORCH_CHECK(image.size() == 2, "It is expected output_size equals to 2, but got size ",
                image.size());
    check_patch_options(self, {size, stride, padding, dilation}, "col2im");
    at::native::col2im_shape_check(self, Tensor(), image[0], image[1], size[0], size[1],
                                   dilation[0], dilation[1], padding[0], padding[1], stride[0],
                                   stride[1]);
    at::DimVector sizes(self.sizes().slice(0, self.dim() - 2));
    sizes.append({self.size(-2) / (size[0] * size[1]), image[0], image[1]});
    set_output_raw_strided(0, sizes, {}, self.options());
  }

  static void run(const Tensor& self, IntArrayRef image, IntArrayRef size, IntArrayRef dilation,
                  IntArrayRef padding, IntArrayRef stride, const Tensor& out) {
    const Window window{size, stride, padding, dilation};
    const Tensor split = self.unflatten(-2, {out.size(-3), size[0] * size[1]})
                             .unflatten(-1, {count_windows(window, 0, image[0]),
                                             count_windows(window, 1, image[1])});
    const View patches = volumes_of(split, 3);
    const View target = volumes_of(out, 2);
    ops::fold(stream_of(out), window.applied_to(ops::axes_between(target, patches), 2), patches,
              target);
  }
};

// PyTorch composes this, like the pixel shuffles, from views and a copy. The views need dense
// input.
Tensor shuffle_channels(const Tensor& self, int64_t groups) {
  return at::native::channel_shuffle(self.contiguous(self.suggest_memory_format()), groups);
}

template <class Meta>
void add(torch::Library& library, const Forms& forms) {
  add_structured<Meta>(library, forms, Meta::run);
}

}  // namespace

#define KEEL_PADDING(name, rank, border)                      \
  add<Pad<(rank), (border)>>(library, KEEL_FORMS(name, out)); \
  add<PadBackward<(rank), (border)>>(library, KEEL_FORMS(name##_backward, grad_input))

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  KEEL_PADDING(reflection_pad1d, 1, Border::Reflect);
  KEEL_PADDING(reflection_pad2d, 2, Border::Reflect);
  KEEL_PADDING(reflection_pad3d, 3, Border::Reflect);
  KEEL_PADDING(replication_pad1d, 1, Border::Replicate);
  KEEL_PADDING(replication_pad2d, 2, Border::Replicate);
  KEEL_PADDING(replication_pad3d, 3, Border::Replicate);
  add<Unfold>(library, KEEL_FORMS(im2col, out));
  add<Fold>(library, KEEL_FORMS(col2im, out));
  add_operator(library, "channel_shuffle", shuffle_channels, {.any_dtype = true});
}

}  // namespace keel::aten
