// RealRange of range.h, in pairs of floats, so that neither the step nor the index is rounded.
#include "codegen/glsl/math.glsl"

struct Args {
  Address target;
  int64_t count;
  int64_t first;
  vec2 origin;
  vec2 step;
  float base;
};
#include "codegen/glsl/arguments.glsl"

const int kLinear = 0, kExponential = 1, kAnyBase = 2;

void run(uint group) {
  const uint i = group * WORKGROUP_SIZE + THREAD;
  if (i >= args.count) return;
  const int64_t index = args.first + i;
  const vec2 parts = vec2(int(index >> 20), int(index) & 0xfffff);
  const vec2 position = m_exact_sum(parts.x * 1048576.0, parts.y);
  vec2 value = m_pair_add(args.origin, m_pair_mul(args.step, position));
  // Pairs turn an infinity into NaN.
  if (isnan(value.x))
    value = vec2(args.origin.x + (index == 0 ? 0.0 : args.step.x * position.x), 0.0);
  if (MODE == kExponential) value.x = m_pair_exp(value);
  if (MODE == kAnyBase) value.x = m_pow(args.base, value.x);
  STORE(X, args.target, i, value.x);
}
