#include "ops/fft/fft.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <vector>

#include "ops/fft/plan.h"
#include "ops/index/walk.h"
#include "support/overrides.h"

namespace keel::ops {
namespace {

// A workgroup's elements take half of the shared memory that every GPU has.
constexpr int64_t kSharedBytes = 16 * kKiB;
// The roots of unity count quadrants in 32 bits.
constexpr int64_t kLongest = int64_t{1} << 28U;

// One end of a stage.
struct Terms {
  enum Flag : uint8_t { kReal = 1, kHermitian = 2, kConjugated = 4, kReversed = 8 };

  View view;
  int64_t count = 0;  // of the terms that are not zero, or that are wanted
  bool hermitian = false;
  bool conjugated = false;
  bool reversed = false;  // term k is stored at -k
  std::optional<View> factors;

  uint32_t flags() const {
    return (is_complex(view.dtype) ? 0 : kReal) | (hermitian ? kHermitian : 0) |
           (conjugated ? kConjugated : 0) | (reversed ? kReversed : 0);
  }
};

uint64_t packed(const std::vector<int64_t>& radices) {
  uint64_t word = 0;
  for (size_t i = 0; i < radices.size(); ++i) word |= static_cast<uint64_t>(radices[i]) << (8 * i);
  return word;
}

// The forward transform of one length along one dimension.
class Transformer {
 public:
  Transformer(runtime::Stream& stream, DType dtype, size_t dim, int64_t length)
      : stream_(&stream),
        dtype_(dtype),
        dim_(dim),
        length_(length),
        capacity_(kSharedBytes / size_of(dtype)),
        // Sums in software cost their radix, where butterflies cost its logarithm.
        stages_(plan_fourier(length, overridable("fft.capacity", capacity_),
                             dtype == DType::C64 ? 8 : 4)) {}

  bool is_possible() const { return !stages_.empty(); }

  // A temporary for all terms, with the other sizes of `like`. The terms lie side by side.
  runtime::Scratch temporary(const View& like, View& view) const {
    Dims sizes = like.sizes;
    sizes[dim_] = length_;
    std::swap(sizes[dim_], sizes.back());
    runtime::Scratch scratch = stream_->scratch(dtype_, sizes);
    view = scratch.view().transpose(dim_, sizes.size() - 1);
    return scratch;
  }

  void run(Terms from, const Terms& to, double scale) const {
    std::optional<runtime::Scratch> held;
    int64_t span = 1;
    for (size_t i = 0; i + 1 < stages_.size(); ++i) {
      Terms between{.count = length_};
      runtime::Scratch next = temporary(to.view, between.view);
      run_stage(stages_[i], span, from, between, 1);
      span *= stages_[i].length;
      from = between;
      held = std::move(next);
    }
    run_stage(stages_.back(), span, from, to, scale);
  }

 private:
  double cost(int64_t elements, int64_t flops_each) const {
    constexpr double kSoftwareEffort = 100;
    return static_cast<double>(elements * flops_each) *
           (dtype_ == DType::C64 ? 1 : kSoftwareEffort);
  }

  runtime::Scratch table_for(const FourierStage& stage) const {
    const int64_t count = 2 * stage.length;
    runtime::Scratch table = stream_->scratch(dtype_, {count});
    stream_->launch(codegen::Variant("ops/fft/roots.comp", Walk::kThreads).dtype("X", dtype_))
        .writes(table.view())
        .arg(packed(stage.radices))
        .u32(stage.length)
        .cost(cost(count, 50))
        .dispatch(ceil_div(count, Walk::kThreads));
    return table;
  }

  // The transforms of one stage. Those of one sequence come first, and then the nearest in memory.
  Walk rows_of(const FourierStage& stage, const View& from, const View& to) const {
    Dims sizes = row_starts(to, dim_);
    Walk walk(sizes, {&from.strides, &to.strides});
    walk.merge_in_memory_order();
    if (stage.length < length_) walk.axes().insert(0, {length_ / stage.length, {0, 0, 1, 0}});
    return walk;
  }

  void run_stage(const FourierStage& stage, int64_t span, const Terms& from, const Terms& to,
                 double scale) const {
    check_reach(from.view);
    check_reach(to.view);
    Walk rows = rows_of(stage, from.view, to.view);
    const bool is_part = stage.length < length_;
    const auto bind_layout = [&](runtime::Launch& launch, const Terms& terms, size_t side) {
      const int64_t stride = terms.view.strides[dim_];
      const bool adjacent = is_part
                                ? side == 0 || span > 1
                                : !rows.axes().empty() && rows.axes()[0].strides.at(side) < stride;
      launch.reads(terms.factors).u32(stride).u32(terms.count).u32(terms.flags()).u32(adjacent);
    };
    const bool has_odd_radix = !std::has_single_bit(static_cast<uint64_t>(stage.length));
    const runtime::Scratch table = table_for(stage);
    runtime::Launch launch =
        stream_->launch(rows.variant("ops/fft/stage.comp")
                            .dtype("X", dtype_)
                            .define("CAPACITY", capacity_)
                            .define("HAS_ODD_RADIX", has_odd_radix && dtype_ == DType::C64)
                            .define("HAS_FACTORS", from.factors || to.factors)
                            .define("FOLLOWS_A_STAGE", span > 1));
    bind_layout(launch.reads(from.view), from, 0);
    bind_layout(launch.writes(to.view), to, 1);
    launch.reads(table.view()).arg(packed(stage.radices));
    launch.arg(dtype_ == DType::C64 ? uint64_t{std::bit_cast<uint32_t>(static_cast<float>(scale))}
                                    : std::bit_cast<uint64_t>(scale));
    const int64_t rows_per_group = std::min(capacity_ / stage.length, Walk::kThreads);
    launch.u32(length_).u32(stage.length).divisor(span).u32(rows.count()).u32(rows_per_group);
    int64_t flops = 0;
    for (const int64_t radix : stage.radices) flops += 8 * radix;
    rows.append_to(launch).cost(cost(rows.count() * stage.length, flops));
    launch.dispatch(ceil_div(rows.count(), rows_per_group));
  }

  runtime::Stream* stream_;
  DType dtype_;
  size_t dim_;
  int64_t length_;
  int64_t capacity_;
  std::vector<FourierStage> stages_;
};

// Bluestein's method. With w[k] = exp(-pi i k^2 / n), the transform of x is w times the convolution
// of x * w with conj(w), which transforms of a longer and simpler length can do. The one back
// is the forward transform of the terms in reverse.
void transform_by_convolution(runtime::Stream& stream, DType dtype, Terms from, Terms to,
                              const Transform& transform) {
  const int64_t count = next_power_of_two((2 * transform.length) - 1);
  const runtime::Scratch chirp = stream.scratch(dtype, {count});
  stream.launch(codegen::Variant("ops/fft/chirp.comp", Walk::kThreads).dtype("X", dtype))
      .writes(chirp.view())
      .u32(transform.length)
      .u32(count)
      .cost(static_cast<double>(count) * (dtype == DType::C64 ? 100 : 10000))
      .dispatch(ceil_div(count, Walk::kThreads));
  const runtime::Scratch filter = stream.scratch(dtype, {count});
  Transformer(stream, dtype, 0, count)
      .run({.view = chirp.view(), .count = count, .conjugated = true},
           {.view = filter.view(), .count = count}, 1 / static_cast<double>(count));

  const Transformer padded(stream, dtype, transform.dim, count);
  Terms spectrum{.count = count, .factors = filter.view()};
  const runtime::Scratch held = padded.temporary(to.view, spectrum.view);
  from.factors = to.factors = chirp.view();
  padded.run(from, spectrum, 1);
  padded.run({.view = spectrum.view, .count = count, .reversed = true}, to, transform.scale);
}

}  // namespace

void fourier_transform(runtime::Stream& stream, const View& input, const View& output,
                       const Transform& transform) {
  if (output.numel() == 0) return;
  if (transform.length > kLongest) {
    throw Unsupported("a Fourier transform of {} terms is too long", transform.length);
  }
  // An inverse transform is the conjugate of the forward transform of the conjugate.
  const Terms from{.view = input,
                   .count = transform.length,
                   .hermitian = !is_complex(output.dtype),
                   .conjugated = transform.inverse};
  const Terms to{
      .view = output, .count = output.sizes[transform.dim], .conjugated = transform.inverse};
  const DType dtype = is_complex(input.dtype) ? input.dtype : output.dtype;
  const Transformer direct(stream, dtype, transform.dim, transform.length);
  if (direct.is_possible()) {
    direct.run(from, to, transform.scale);
  } else {
    transform_by_convolution(stream, dtype, from, to, transform);
  }
}

}  // namespace keel::ops
