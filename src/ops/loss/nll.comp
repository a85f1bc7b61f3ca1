// The negative log-likelihood, as a reduction over the targets, which have type X.
#include "ops/loss/nll.glsl"
#include "ops/reduce/site.glsl"

struct Args {
  ReductionWalk walk;
  Problem problem;
  Address loss;
  Address total_weight;
  Address shifts;  // if the scores are logits: see LogProbabilities in nll.h
  uint samples;
  uint scores_type;
  uint loss_type;
};
#include "codegen/glsl/arguments.glsl"

// (loss, weight)
#define Accumulator vec2

struct Pack {
  vec4 scores;
  vec4 weights;
};

vec4 shifted(vec4 logits, vec4 largest, vec4 logarithms) {
  vec4 scores = (logits - largest) - logarithms;
  if (args.scores_type == kTypeF32) return scores;
  [[unroll]] for (uint item = 0; item < 4; ++item) {
    const float score = scores[item];
    scores[item] = args.scores_type == kTypeF16 ? round_f16(score) : round_bf16(score);
  }
  return scores;
}

// The targets are contiguous, so an offset is a sample's index. All loads come before the first
// report of a bad class, which as a store would make later loads wait.
Pack fetch(Site site) {
  const i64vec4 targets = i64vec4(LOAD_SITE(X, args.problem.target, site));
  Pack pack = Pack(vec4(0.0), vec4(0.0));
  vec4 largest = vec4(0.0), logarithms = vec4(0.0);
  if (args.shifts != 0) {
    [[unroll]] for (uint item = 0; item < 4; ++item) {
      const uint index = site.offset + item_of(site, item);
      largest[item] = load_f32(args.shifts, index);
      logarithms[item] = load_f32(args.shifts, args.samples + index);
    }
  }
  if (args.problem.classes != 0) {
    [[unroll]] for (uint item = 0; item < 4; ++item) {
      const uint class_index = min(uint(targets[item]), args.problem.classes - 1);
      const uint offset = offset_of(args.problem, site.offset + item_of(site, item), class_index);
      pack.scores[item] = load_real(args.problem.scores, args.scores_type, offset);
      pack.weights[item] = weight_of(args.problem, class_index);
    }
  }
  if (args.shifts != 0) pack.scores = shifted(pack.scores, largest, logarithms);
  [[unroll]] for (uint item = 0; item < 4; ++item) {
    if (counts(args.problem, targets[item])) continue;
    pack.scores[item] = 0.0;
    pack.weights[item] = 0.0;
  }
  return pack;
}

vec2 identity() { return vec2(0.0); }
vec2 merge(vec2 a, vec2 b) { return a + b; }
vec2 absorb(vec2 total, Pack pack, Site site, uint item) {
  return total + vec2(-pack.scores[item], 1.0) * pack.weights[item];
}

void finish(uint result, vec2 total) {
  const float loss = args.problem.reduction == kMean ? m_div(total.x, total.y) : total.x;
  store_typed(args.loss, args.loss_type, result, loss);
  store_typed(args.total_weight, args.loss_type, 0, total.y);
}

#include "ops/reduce/walk.glsl"
