#include "ops/conv/winograd.h"

#include <algorithm>
#include <numeric>

#include "ops/matmul/matmul.h"
#include "support/overrides.h"

namespace keel::ops {
namespace {

constexpr int64_t kThreads = 128;
constexpr int64_t kMostScratchBytes = 128 * kMiB;

// The twin of the roles in winograd.glsl.
enum class Role : uint8_t { Source, Filter, Target };

// Square patches of a tensor of [batch, channel, y, x]. A filter is a tensor with one patch.
struct Patches {
  Role role = Role::Source;
  View image;
  int64_t rows = 1;  // of patches in each sample
  int64_t columns = 1;
  int64_t start_y = 0;
  int64_t start_x = 0;
  bool flipped = false;

  int64_t count() const { return image.sizes[0] * rows * columns; }
  int64_t channels() const { return image.sizes[1]; }
  bool has_channels_innermost() const {
    return image.strides[1] < (role == Role::Filter ? image.strides[0] : image.strides[2]);
  }
};

// A range of patches, padded with zeros so that the product can move four at a time.
struct Chunk {
  int64_t first = 0;
  int64_t count = 0;
};

class Winograd {
 public:
  Winograd(runtime::Stream& stream, const Correlation& c, int64_t patch)
      : stream_(&stream), patch_(patch), taps_(c.taps(2)) {
    const int64_t rows = ceil_div(c.positions(1), patch);
    const int64_t columns = ceil_div(c.positions(2), patch);
    source = {Role::Source, c.source.select(2, 0), rows, columns, c.start[1], c.start[2]};
    target = {Role::Target, c.target.select(2, 0), rows, columns};
    filter = {.role = Role::Filter,
              .image = c.filter.select(3, 0).select(0, 0).transpose(0, 1),
              .flipped = c.flipped};
  }

  // [point, channel, patch], in the memory order that suits the image.
  struct Transformed {
    runtime::Scratch scratch;
    View view;
  };

  Transformed allocate(const Patches& patches, int64_t count) const {
    const bool swapped = patches.has_channels_innermost();
    const int64_t channels = patches.channels();
    runtime::Scratch scratch = stream_->scratch(
        DType::F32, {points(), swapped ? count : channels, swapped ? channels : count});
    const View view = swapped ? scratch.view().transpose(1, 2) : scratch.view();
    return {std::move(scratch), view};
  }

  Transformed to_points(const Patches& patches, const Chunk& chunk) const {
    Transformed result = allocate(patches, chunk.count);
    runtime::Launch launch = stream_->launch(variant("ops/conv/winograd_in.comp", patches));
    launch.reads(patches.image).writes(result.view);
    finish(launch, patches, chunk);
    return result;
  }

  void from_points(const View& transformed, const Patches& patches, const Chunk& chunk,
                   const std::optional<View>& bias) const {
    const int64_t width = patches.role == Role::Target ? store_width(patches.image) : 1;
    runtime::Launch launch =
        stream_->launch(variant("ops/conv/winograd_out.comp", patches).define("WIDTH", width));
    launch.reads(bias).writes(patches.image).reads(transformed);
    if (chunk.first == 0 && chunk.count >= patches.count()) {
      launch.fuses_output(patches.image, width == 4 ? 4 : 1);
    }
    finish(launch, patches, chunk);
  }

  // Calls `body` for chunks of about equal size whose scratch memory is bounded.
  template <class Body>
  void for_each_chunk(Body body) const {
    const int64_t total = round_up(target.count(), 4);
    const int64_t bytes = 4 * points() * (source.channels() + target.channels()) * total;
    const int64_t chunks = ceil_div(bytes, overridable("conv.scratch_bytes", kMostScratchBytes));
    const int64_t size = round_up(ceil_div(total, chunks), chunks > 1 ? 128 : 4);
    for (int64_t first = 0; first < total; first += size) {
      body(Chunk{first, std::min(size, total - first)});
    }
  }

  Patches source;
  Patches filter;  // its channels are the outputs, and its patches the inputs
  Patches target;

 private:
  int64_t points() const { return (patch_ + taps_ - 1) * (patch_ + taps_ - 1); }

  // How many neighbours in a row one store can write.
  int64_t store_width(const View& image) const {
    if (image.strides[3] != 1) return 1;
    const int64_t steps = stride_of(image, 0) | stride_of(image, 1) | stride_of(image, 2);
    return std::gcd(patch_, steps | image.sizes[3] | (image.data.offset() / 4));
  }

  codegen::Variant variant(const char* shader, const Patches& patches) const {
    return codegen::Variant(shader, kThreads)
        .define("PATCH", patch_)
        .define("TAPS", taps_)
        .define("ROLE", static_cast<int64_t>(patches.role));
  }

  // Appends the rest of a Patches of winograd.glsl, and dispatches.
  void finish(runtime::Launch& launch, const Patches& patches, const Chunk& chunk) const {
    const View& image = patches.image;
    const bool swapped = patches.has_channels_innermost();
    const int64_t threads = chunk.count * patches.channels();
    to_u32(image.extent());
    to_u32(threads * points());
    for (size_t dim = 0; dim < 4; ++dim) launch.u32(stride_of(image, dim));
    launch.u32(image.sizes[3])
        .u32(image.sizes[2])
        .i32(patches.start_x)
        .i32(patches.start_y)
        .u32(patches.flipped)
        .u32(swapped)
        .u32(chunk.first)
        .u32(patches.count())
        .u32(threads)
        .divisor(swapped ? patches.channels() : chunk.count)
        .divisor(patches.columns)
        .divisor(patches.rows)
        .cost(static_cast<double>(16 * threads * points()),
              static_cast<double>(8 * threads * points()))
        .dispatch(ceil_div(threads, kThreads));
  }

  runtime::Stream* stream_;
  int64_t patch_;
  int64_t taps_;
};

bool has_winograd_form(const Correlation& c) {
  const auto is_plain = [&](size_t axis) { return c.stride[axis] == 1 && c.step[axis] == 1; };
  const bool flat = c.taps(0) == 1 && c.positions(0) == 1 && c.start[0] == 0;
  return c.source.dtype == DType::F32 && c.groups() == 1 && flat && is_plain(1) && is_plain(2) &&
         c.taps(1) == c.taps(2) && (c.taps(1) == 3 || c.taps(1) == 5);
}

// In the time of one multiply-add of a dense product.
double winograd_cost(const Correlation& c, int64_t patch, int64_t units) {
  constexpr double kElementMoved = 24;
  constexpr double kLaunchesOnOneUnit = 7e5;
  const auto side = static_cast<double>(patch + c.taps(2) - 1);
  const auto patches = static_cast<double>(c.batch() * ceil_div(c.positions(1), patch) *
                                           ceil_div(c.positions(2), patch));
  const auto channels = static_cast<double>(c.inputs() + c.outputs());
  const auto filters = static_cast<double>(c.inputs() * c.outputs());
  const double transformed = side * side * ((patches * channels) + filters);
  const double product = std::max(side * side * patches * filters, kElementMoved * transformed);
  const auto images = static_cast<double>(c.source.numel() + c.target.numel());
  return product + (kElementMoved * (transformed + images)) +
         (kLaunchesOnOneUnit * static_cast<double>(units));
}

}  // namespace

int64_t choose_winograd_patch(const Correlation& c, const gpu::Capabilities& capabilities) {
  if (!has_winograd_form(c)) return 0;
  int64_t best = 0;
  // Gathering makes a multiply-add of the plain sum dearer than one of a dense product.
  constexpr double kGathered = 1.3;
  double least = kGathered * c.flops() / 2;
  for (const int64_t patch : {2, 4}) {
    if (!c.approximate || (patch == 2 && prefers_few_variants(capabilities))) continue;
    const double cost = winograd_cost(c, patch, capabilities.compute_units);
    if (cost < least) {
      least = cost;
      best = patch;
    }
  }
  return overridable("conv.winograd", best);
}

void correlate_winograd(runtime::Stream& stream, const Correlation& c, int64_t patch) {
  const Winograd w(stream, c, patch);
  const auto filter = w.to_points(w.filter, {0, c.inputs()});
  w.for_each_chunk([&](const Chunk& chunk) {
    const auto source = w.to_points(w.source, chunk);
    const auto products = w.allocate(w.target, chunk.count);
    matmul(stream, filter.view, source.view, {.target = products.view});
    w.from_points(products.view, w.target, chunk, c.bias);
  });
}

void filter_gradient_winograd(runtime::Stream& stream, const Correlation& c, int64_t patch) {
  const Winograd w(stream, c, patch);
  const auto sums = w.allocate(w.filter, c.inputs());
  w.for_each_chunk([&](const Chunk& chunk) {
    const auto source = w.to_points(w.source, chunk);
    const auto gradient = w.to_points(w.target, chunk);
    ProductOutput output{.target = sums.view};
    if (chunk.first > 0) output.addend = sums.view;
    matmul(stream, gradient.view, source.view.transpose(1, 2), output);
  });
  w.from_points(sums.view, w.filter, {0, c.inputs()}, std::nullopt);
}

}  // namespace keel::ops
