// The variance, or with kRoot the standard deviation. The second output is the mean.
#include "ops/reduce/arguments.glsl"
#include "ops/reduce/welford.glsl"

void finish(uint result, vec3 total) {
  const bool empty = total.x == 0.0;
  const float variance = empty ? NAN : m_div(total.z, args.divisor);
  STORE_TARGET(result, has(kRoot) ? m_sqrt(variance) : variance);
  store_typed(args.second, args.second_type, result, empty ? NAN : total.y);
}

#include "ops/reduce/walk.glsl"
