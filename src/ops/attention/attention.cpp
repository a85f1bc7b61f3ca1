#include "ops/attention/attention.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "gpu/capabilities.h"
#include "ops/attention/decoding.h"
#include "ops/attention/plan.h"

namespace keel::ops {
namespace {

using runtime::Launch;
using runtime::Stream;

constexpr int64_t kRowAlignment = 16;
constexpr int64_t kMaxRowBytes = 4 * kGiB / (2 * kLargestAttentionTile);
constexpr int64_t kCohortHeads = 32;
constexpr int64_t kSummaryFloats = 4;

// A tensor as the kernels need it: aligned rows of exactly `head` adjacent elements. One that is
// not like that stands in a temporary, so that layout never changes the arithmetic.
class Packed {
 public:
  static Packed input(Stream& stream, const View& view, int64_t head) {
    Packed packed(stream, view, head);
    if (packed.scratch_) {
      const int64_t size = view.sizes[3];
      if (size < head) stream.fill(packed.view(), 0);
      stream.copy(packed.view().narrow(3, 0, size), view);
    }
    return packed;
  }
  static Packed output(Stream& stream, const View& view, int64_t head) {
    return {stream, view, head};
  }

  const View& view() const { return scratch_ ? scratch_->view() : original_; }
  // Completes an output.
  void write_back(Stream& stream) const {
    if (scratch_) stream.copy(original_, view().narrow(3, 0, original_.sizes[3]));
  }

 private:
  Packed(Stream& stream, const View& view, int64_t head) : original_(view) {
    if (!is_packed(view, head)) {
      scratch_.emplace(stream, view.dtype, Dims{view.sizes[0], view.sizes[1], view.sizes[2], head});
    }
  }

  static bool is_packed(const View& view, int64_t head) {
    const int64_t size = size_of(view.dtype);
    for (size_t dim = 0; dim < 3; ++dim) {
      if (view.sizes[dim] > 1 && view.strides[dim] * size % kRowAlignment != 0) return false;
    }
    return view.sizes[3] == head && view.strides[3] == 1 && view.is_aligned(kRowAlignment) &&
           view.strides[2] * size <= kMaxRowBytes;
  }

  View original_;
  std::optional<runtime::Scratch> scratch_;
};

// The rest of a Strided, after its address.
std::array<uint32_t, 4> strides_of(const std::optional<View>& view) {
  std::array<uint32_t, 4> strides{};
  for (size_t dim = 0; view && dim < strides.size(); ++dim) {
    if (view->sizes[dim] > 1) strides[dim] = to_u32(view->strides[dim]);
  }
  return strides;
}

// What the kernels of one call have in common.
class Problem {
 public:
  Problem(Stream& stream, const Attention& attention)
      : stream_(&stream),
        attention_(&attention),
        head_(padded_head_size(std::max(attention.query.sizes[3], attention.value.sizes[3]))),
        query_(Packed::input(stream, attention.query, head_)),
        key_(Packed::input(stream, attention.key, head_)),
        value_(Packed::input(stream, attention.value, head_)) {
    if (attention.ragged) segments_.emplace(stream, *attention.ragged, queries(), keys());
  }

  Packed input(const View& view) const { return Packed::input(*stream_, view, head_); }
  Packed output(const View& view) const { return Packed::output(*stream_, view, head_); }
  int64_t head_size() const { return head_; }
  int64_t heads() const { return attention_->query.sizes[1]; }
  int64_t all_heads() const { return attention_->query.sizes[0] * heads(); }
  int64_t queries() const { return attention_->query.sizes[2]; }
  int64_t keys() const { return attention_->key.sizes[2]; }

  // Beside matrix cores, one more operation on each score shows in the time. It needs each query
  // to see a key in its first tile.
  bool scales_late() const {
    return !attention_->mask && !attention_->flex && !segments_ && attention_->scale > 0 &&
           attention_product(dtype(), head_, stream_->capabilities()) != AttentionProduct::Plain;
  }

  // `bind_rest` appends the arguments that follow the shader's Problem.
  template <class BindRest>
  void run(AttentionPass pass, DType result, const BindRest& bind_rest) const {
    const bool has_functions = attention_->flex || (segments_ && attention_->ragged->cap != 0);
    const AttentionPlan plan =
        plan_attention(pass, dtype(), head_, stream_->capabilities(), has_functions);
    codegen::Variant variant = plan.variant();
    variant.dtype("OUT", result)
        .define("LATE_SCALE", scales_late())
        .define("DROPOUT", attention_->dropout_keys.has_value());
    if (attention_->mask) variant.dtype("MASK", attention_->mask->dtype);

    std::optional<FlexRoute> route;
    if (attention_->flex) {
      route.emplace(*stream_, *attention_->flex, pass == AttentionPass::KeyGradient, queries(),
                    keys());
    }
    Launch launch = [&] {
      if (segments_) return segments_->launch(*stream_, variant, attention_->scale);
      return route ? route->launch(*stream_, variant) : stream_->launch(variant);
    }();
    bind(launch);
    bind_rest(launch);
    const int64_t length = pass == AttentionPass::KeyGradient ? keys() : queries();
    const int64_t tiles =
        segments_ ? segments_->tiles(length, plan.rows) : ceil_div(length, plan.rows);
    launch.cost(flops(plan)).dispatch(all_heads() * tiles * (head_ / plan.slice));
  }

 private:
  DType dtype() const { return attention_->query.dtype; }

  void bind(Launch& launch) const {
    const Attention& attention = *attention_;
    for (const Packed* operand : {&query_, &key_, &value_}) {
      launch.reads(operand->view()).arg(strides_of(operand->view()));
    }
    const double drop_below = std::min(std::ldexp(attention.dropout, 32), std::ldexp(1.0, 32) - 1);
    launch.reads(attention.mask)
        .arg(strides_of(attention.mask))
        .reads(attention.dropout_keys)
        .u32(all_heads())
        .u32(heads())
        .u32(heads() / attention.key.sizes[1])
        .u32(queries())
        .u32(keys())
        .u32(attention.causal)
        .u32(std::min(all_heads(), kCohortHeads))
        .u32(static_cast<int64_t>(drop_below))
        .f32(attention.dropout < 1 ? 1 / (1 - attention.dropout) : 0)
        .f32(attention.scale);
  }

  double flops(const AttentionPlan& plan) const {
    double visible = attention_->causal ? std::min(keys(), queries()) : keys();
    if (segments_) visible = segments_->keys_per_query();
    const double scores = visible * (queries() - (attention_->causal ? visible / 2 : 0));
    const double correlations = plan.pass == AttentionPass::Forward ? 1 : 2;
    const double accumulations = plan.pass == AttentionPass::KeyGradient ? 2 : 1;
    return 2 * scores * all_heads() * head_ * ((correlations * head_ / plan.slice) + accumulations);
  }

  Stream* stream_;
  const Attention* attention_;
  int64_t head_;
  Packed query_;
  Packed key_;
  Packed value_;
  std::optional<Segments> segments_;
};

runtime::Scratch summarise(Stream& stream, const Problem& problem, const AttentionResult& result,
                           const View& upstream, const std::optional<View>& logsumexp_upstream) {
  constexpr int64_t kThreads = 256;
  constexpr int64_t kLanes = 4;
  const int64_t padded = round_up(problem.queries(), kLargestAttentionTile);
  const int64_t groups_per_head = padded / (kThreads / kLanes);
  const Packed output = problem.input(result.output);
  auto summaries = stream.scratch(DType::F32, {problem.all_heads(), padded, kSummaryFloats});
  stream
      .launch(codegen::Variant("ops/attention/prepare.comp", kThreads)
                  .dtype("IN", upstream.dtype)
                  .define("LANES", kLanes))
      .reads(output.view())
      .arg(strides_of(output.view()))
      .reads(upstream)
      .arg(strides_of(upstream))
      .reads(result.logsumexp)
      .reads(result.residual)
      .reads(logsumexp_upstream)
      .writes(summaries.view())
      .divisor(groups_per_head)
      .divisor(problem.heads())
      .u32(problem.queries())
      .u32(problem.head_size())
      .f32(problem.scales_late() ? std::numbers::log2e : 1)
      .cost(2.0 * upstream.numel())
      .dispatch(problem.all_heads() * groups_per_head);
  return summaries;
}

}  // namespace

void attention_forward(Stream& stream, const Attention& attention, const AttentionResult& result) {
  if (!attention.flex && !attention.ragged && suits_decoding(attention)) {
    attend_by_keys(stream, attention, result);
    return;
  }
  const Problem problem(stream, attention);
  const Packed output = problem.output(result.output);
  problem.run(AttentionPass::Forward, result.output.dtype, [&](Launch& launch) {
    launch.writes(output.view())
        .arg(strides_of(output.view()))
        .writes(result.logsumexp)
        .writes(result.residual);
  });
  output.write_back(stream);
}

void attention_backward(Stream& stream, const Attention& attention, const AttentionResult& result,
                        const View& upstream, const AttentionGradients& gradients,
                        const std::optional<View>& logsumexp_upstream) {
  const Problem problem(stream, attention);
  const Packed slopes = problem.input(upstream);
  const runtime::Scratch summaries =
      summarise(stream, problem, result, slopes.view(), logsumexp_upstream);

  const auto run = [&](AttentionPass pass, const View& gradient,
                       const std::optional<View>& second) {
    const Packed first = problem.output(gradient);
    // Tiles that the causal mask hides are never visited, and keep the mask gradient's zeros.
    const bool partial = pass == AttentionPass::QueryGradient && attention.causal;
    if (partial && second) stream.fill(*second, 0);
    problem.run(pass, gradient.dtype, [&](Launch& launch) {
      launch.reads(slopes.view()).arg(strides_of(slopes.view()));
      launch.writes(first.view()).arg(strides_of(first.view()));
      (partial ? launch.updates(second) : launch.writes(second)).arg(strides_of(second));
      launch.reads(summaries.view()).u32(summaries.view().sizes[1]);
    });
    first.write_back(stream);
  };
  if (gradients.key) {
    const Packed value = problem.output(*gradients.value);
    run(AttentionPass::KeyGradient, *gradients.key, value.view());
    value.write_back(stream);
  }
  if (gradients.query) run(AttentionPass::QueryGradient, *gradients.query, gradients.mask);
}

}  // namespace keel::ops
