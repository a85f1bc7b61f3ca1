#include "ops/fft/fft.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <vector>

#include "gpu/capabilities.h"
#include "ops/fft/plan.h"
#include "ops/index/walk.h"
#include "support/overrides.h"

namespace keel::ops {
namespace {

// A thread holds 16 fp32 terms, and its workgroup half of the shared memory that every GPU has.
constexpr int64_t kThreads = 128;
constexpr int64_t kBytesPerThread = 128;
// Fewer terms than this side by side waste most of a memory transaction.
constexpr int64_t kShortestRun = 4;
constexpr size_t kRadixBits = 6;
// The radices that have butterflies, as bits: 1 to 5, 8 and 16.
constexpr int64_t kButterflies = 0b1'0000'0001'0011'1110;
// The roots of unity count quadrants in 32 bits.
constexpr int64_t kLongest = int64_t{1} << 28U;

// One end of a stage.
struct Terms {
  enum Flag : uint8_t {
    kReal = 1,
    kHermitian = 2,
    kConjugated = 4,
    kReversed = 8,
    kCutShort = 16,
    kMultiplied = 32
  };

  View view;
  int64_t count = 0;  // of the terms that are not zero, or that are wanted
  bool hermitian = false;
  bool conjugated = false;
  bool reversed = false;  // term k is stored at -k
  std::optional<View> factors;

  uint32_t flags(int64_t length) const {
    return (is_complex(view.dtype) ? 0 : kReal) | (hermitian ? kHermitian : 0) |
           (conjugated ? kConjugated : 0) | (reversed ? kReversed : 0) |
           (count < length ? kCutShort : 0) | (factors ? kMultiplied : 0);
  }
};

uint64_t packed(const std::vector<int64_t>& radices) {
  uint64_t word = 0;
  for (size_t i = 0; i < radices.size(); ++i)
    word |= static_cast<uint64_t>(radices[i]) << (kRadixBits * i);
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
        threads_(overridable("fft.threads", kThreads)),
        capacity_(threads_ * kBytesPerThread / size_of(dtype)),
        // Sums in software cost their radix, where butterflies cost its logarithm.
        stages_(plan_fourier(length, overridable("fft.capacity", capacity_),
                             dtype == DType::C64 ? overridable("fft.radix", 16) : 4)) {}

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

  bool has_butterfly(int64_t radix) const {
    return radix == 1 || (dtype_ == DType::C64 && (kButterflies >> radix & 1) != 0);
  }

  // The first and the last pass also move the terms. One of radix 1 does that for a pass that
  // cannot, or that would not have neighbouring threads touch neighbours.
  std::vector<int64_t> passes_of(const FourierStage& stage, std::array<bool, 2> adjacent) const {
    const auto moves_well = [&](int64_t radix, bool rows_adjacent) {
      return has_butterfly(radix) && (rows_adjacent || stage.length / radix >= kShortestRun);
    };
    std::vector<int64_t> passes = stage.radices;
    if (passes.empty()) return {1};
    if (!moves_well(passes.front(), adjacent[0])) passes.insert(passes.begin(), 1);
    if (!moves_well(passes.back(), adjacent[1])) passes.push_back(1);
    return passes;
  }

  // On a GPU a kernel has only the code that it needs. On a CPU, compiling more would cost more.
  codegen::Variant variant_for(const std::vector<int64_t>& passes, uint32_t from_flags,
                               uint32_t to_flags) const {
    int64_t radices = 0;
    for (const int64_t radix : passes) radices |= has_butterfly(radix) ? int64_t{1} << radix : 0;
    bool has_sums = !std::ranges::all_of(passes, [&](int64_t r) { return has_butterfly(r); });
    uint32_t always = Terms::kConjugated;
    if (stream_->capabilities().software) {
      always |= Terms::kReal | Terms::kHermitian | Terms::kReversed | Terms::kCutShort;
      has_sums = true;
      if (dtype_ == DType::C64) radices = kButterflies;
    }
    return codegen::Variant("ops/fft/stage.comp", threads_)
        .dtype("X", dtype_)
        .define("CAPACITY", capacity_)
        .define("SLOTS", slots())
        .define("RADICES", radices)
        .define("HAS_SUMS", has_sums)
        .define("FROM_FLAGS", from_flags | always)
        .define("TO_FLAGS", to_flags | always);
  }

  // The elements of shared memory: the rows have gaps, and an odd pitch.
  int64_t slots() const { return capacity_ + (capacity_ / 8); }

  void run_stage(const FourierStage& stage, int64_t span, const Terms& from, const Terms& to,
                 double scale) const {
    check_reach(from.view);
    check_reach(to.view);
    Walk rows = rows_of(stage, from.view, to.view);
    const auto are_adjacent = [&](const Terms& terms, size_t side) {
      if (stage.length < length_) return side == 0 || span > 1;
      return !rows.axes().empty() && rows.axes()[0].strides.at(side) < terms.view.strides[dim_];
    };
    const std::array adjacent{are_adjacent(from, 0), are_adjacent(to, 1)};
    const auto bind_layout = [&](runtime::Launch& launch, const Terms& terms, size_t side) {
      launch.reads(terms.factors).u32(terms.view.strides[dim_]).u32(terms.count);
      launch.u32(terms.flags(length_)).u32(adjacent.at(side));
    };
    const std::vector<int64_t> passes = passes_of(stage, adjacent);
    const runtime::Scratch table = table_for(stage);
    runtime::Launch launch =
        stream_->launch(rows.with_room(variant_for(passes, from.flags(length_), to.flags(length_)))
                            .define("FOLLOWS_A_STAGE", span > 1));
    bind_layout(launch.reads(from.view), from, 0);
    bind_layout(launch.writes(to.view), to, 1);
    launch.reads(table.view()).arg(packed(passes));
    launch.arg(dtype_ == DType::C64 ? uint64_t{std::bit_cast<uint32_t>(static_cast<float>(scale))}
                                    : std::bit_cast<uint64_t>(scale));
    const int64_t pitch = (stage.length + (stage.length / 16)) | 1;
    const int64_t rows_per_group = std::min(capacity_ / stage.length, slots() / pitch);
    launch.u32(stage.length).u32(length_ / stage.length).u32(pitch).divisor(span);
    launch.u32(rows.count()).u32(rows_per_group);
    int64_t flops = 0;
    for (const int64_t radix : stage.radices) flops += has_butterfly(radix) ? 32 : 8 * radix;
    rows.append_to(launch).cost(cost(rows.count() * stage.length, flops));
    launch.dispatch(ceil_div(rows.count(), rows_per_group));
  }

  runtime::Stream* stream_;
  DType dtype_;
  size_t dim_;
  int64_t length_;
  int64_t threads_;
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
