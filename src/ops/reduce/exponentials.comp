// The sum of exp(element - largest), in one pass. The second output is the largest element.
#include "ops/reduce/arguments.glsl"
#include "ops/reduce/decay.glsl"

// (largest, sum)
#define Accumulator vec2

vec2 identity() { return vec2(-INF, 0.0); }

vec2 merge(vec2 a, vec2 b) {
  // Equal infinities are no distance apart, though their difference is NaN.
  const float scale = a.x == b.x ? 1.0 : decay(abs(a.x - b.x));
  const vec2 sums = a.x > b.x ? vec2(a.y, b.y) : vec2(b.y, a.y);
  return vec2(m_max(a.x, b.x), fma(sums.y, scale, sums.x));
}

vec2 absorb(vec2 total, Pack pack, Site site, uint item) {
  return merge(total, vec2(pack[item], 1.0));
}

void finish(uint result, vec2 total) {
  const float sum = isinf(total.x) || isnan(total.x) ? NAN : total.y;
  const float value = has(kLogarithm) ? total.x + m_log(total.y) : sum;
  STORE_TARGET(result, value);
  store_typed(args.second, args.second_type, result, total.x);
}

#include "ops/reduce/walk.glsl"
