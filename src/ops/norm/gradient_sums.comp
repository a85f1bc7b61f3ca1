// The two sums that a norm's gradients come from: see GradientSums in channels.h.
#include "ops/reduce/site.glsl"

struct Args {
  ReductionWalk walk;
  Address grad_output;
  Address source;
  Address mean;
  Address rstd;
  Address weight;
  Address weight_sums;
  Address bias_sums;
  Address factors;
  uint weight_type;
  uint sums_type;
  Divisor results_per_statistic;
  Divisor weights;
  uint results;
  uint count;  // the elements behind each statistic
};
#include "codegen/glsl/arguments.glsl"

// (the sum of gradient * deviation, the sum of gradient)
#define Accumulator vec2

struct Pack {
  vec4 gradient;
  vec4 value;
  vec4 mean;
  vec4 rstd;
};

float mean_at(uint i) { return args.mean == 0 ? 0.0 : load_f32(args.mean, i); }
uint statistic_of(uint result) { return quotient(result, args.results_per_statistic); }

#if !BY_POSITION
// The mean is loaded once, and rstd is left for finish().
vec4 own_means;
void load_means(Site site) {
  [[unroll]] for (uint item = 0; item < 4; ++item) {
    own_means[item] = mean_at(statistic_of(result_of(site, item)));
  }
}
#define PREPARE load_means
#endif

Pack fetch(Site site) {
  Pack pack;
  pack.gradient =
      INPUT_PACK(X, args.grad_output, site.offset, site.stride, site.count, site.counts);
  pack.value = LOAD_SITE(X, args.source, site);
#if BY_POSITION
  [[unroll]] for (uint item = 0; item < 4; ++item) {
    pack.mean[item] = mean_at(position_of(site, item));
    pack.rstd[item] = load_f32(args.rstd, position_of(site, item));
  }
#else
  pack.mean = own_means;
  pack.rstd = vec4(1.0);
#endif
  return pack;
}

vec2 identity() { return vec2(0.0); }
vec2 merge(vec2 a, vec2 b) { return a + b; }
vec2 absorb(vec2 total, Pack pack, Site site, uint item) {
  const float deviation = (pack.value[item] - pack.mean[item]) * pack.rstd[item];
  return vec2(fma(pack.gradient[item], deviation, total.x), total.y + pack.gradient[item]);
}

void finish(uint result, vec2 total) {
  const float rstd = BY_POSITION != 0 ? 1.0 : load_f32(args.rstd, statistic_of(result));
  const float projection = total.x * rstd;
  store_typed(args.weight_sums, args.sums_type, result, projection);
  store_typed(args.bias_sums, args.sums_type, result, total.y);
  if (args.factors == 0) return;

  uint rest = result;
  const uint channel = peel(rest, args.weights);
  const float scale =
      rstd * (args.weight == 0 ? 1.0 : load_real(args.weight, args.weight_type, channel));
  const float share = m_div(-scale, float(args.count));
  store_f32(args.factors, result, scale);
  store_f32(args.factors, args.results + result, share * (projection * rstd));
  store_f32(args.factors, 2 * args.results + result, args.mean == 0 ? 0.0 : share * total.y);
}

#include "ops/reduce/walk.glsl"
