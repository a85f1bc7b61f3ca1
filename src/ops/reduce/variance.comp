// The variance, or with kRoot the standard deviation. The second output is the mean.
#include "ops/reduce/arguments.glsl"
#include "ops/reduce/welford.glsl"

// The CPU works in float64, where no square overflows or vanishes. So these are the moments of the
// elements in units of w, a power of two close to the largest of them. That changes no rounding.
#define Accumulator vec4

const int kOne = 0x3f800000;
const int kExponent = 0x7f800000;
// Its inverse is the smallest normal number.
const float kLargestUnit = 8.507059173e37;

// The quotient of two powers of two, or zero where that is not a normal number.
float ratio(float a, float b) {
  return intBitsToFloat(max(floatBitsToInt(a) - floatBitsToInt(b) + kOne, 0));
}

vec3 in_units(vec4 total, float unit) {
  const float shrink = ratio(total.w, unit);
  return total.xyz * vec3(1.0, shrink, shrink * shrink);
}

vec4 identity() { return vec4(0.0, 0.0, 0.0, M_SMALLEST_NORMAL); }

vec4 absorb(vec4 total, Pack pack, Site site, uint item) {
  const float unit =
      clamp(intBitsToFloat(floatBitsToInt(pack[item]) & kExponent), total.w, kLargestUnit);
  return vec4(moments_with(in_units(total, unit), pack[item] * ratio(1.0, unit), site), unit);
}

vec4 merge(vec4 a, vec4 b) {
  const float unit = max(a.w, b.w);
  return vec4(merged_moments(in_units(a, unit), in_units(b, unit)), unit);
}

void finish(uint result, vec4 total) {
  const bool empty = total.x == 0.0;
  const float variance = empty ? NAN : m_div(total.z, args.divisor);
  STORE_TARGET(result, (has(kRoot) ? m_sqrt(variance) : variance * total.w) * total.w);
  store_typed(args.second, args.second_type, result, empty ? NAN : total.y * total.w);
}

#include "ops/reduce/walk.glsl"
