// The mean and spread of each set of elements, and the update of running statistics.
#include "ops/reduce/site.glsl"

struct Args {
  ReductionWalk walk;
  Address source;
  Address mean;
  Address rstd;
  Address running_mean;
  Address running_variance;
  uint running_type;
  float momentum;
  float epsilon;
  uint spread;
  uint count;
};
#include "codegen/glsl/arguments.glsl"

// The twin of Spread in channels.h.
const uint kInverseOrZero = 1;
const uint kVariance = 2;

#define Pack vec4
vec4 fetch(Site site) { return LOAD_SITE(X, args.source, site); }

#include "ops/reduce/welford.glsl"

#define Accumulator vec3
vec3 identity() { return vec3(0.0); }
vec3 merge(vec3 a, vec3 b) { return merged_moments(a, b); }
vec3 absorb(vec3 total, Pack pack, Site site, uint item) {
  return moments_with(total, pack[item], site);
}

void update(Address running, uint result, float value) {
  if (running == 0) return;
  const float kept = (1.0 - args.momentum) * load_real(running, args.running_type, result);
  store_typed(running, args.running_type, result, fma(args.momentum, value, kept));
}

void finish(uint result, vec3 total) {
  const float variance = m_div(total.z, float(args.count));
  store_f32(args.mean, result, total.y);
  float spread = m_rsqrt(variance + args.epsilon);
  if (args.spread == kInverseOrZero && variance == 0.0 && args.epsilon == 0.0) spread = 0.0;
  store_f32(args.rstd, result, args.spread == kVariance ? variance : spread);
  update(args.running_mean, result, total.y);
  update(args.running_variance, result, m_div(total.z, float(args.count) - 1.0));
}

#include "ops/reduce/walk.glsl"
