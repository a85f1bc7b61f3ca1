// Fills a contiguous tensor from a distribution with scalar parameters, four elements a thread.
#include "ops/random/normal.glsl"

// The twin of Distribution in random.h.
#define UNIFORM 0
#define BERNOULLI 1
#define NORMAL 2
#define LOG_NORMAL 3
#define EXPONENTIAL 4
#define GEOMETRIC 5
#define CAUCHY 6
#define INTEGER 7

struct Args {
  Address target;
  uint64_t seed;
  uint64_t offset;
  int64_t base;
  uint64_t range;
  float first;
  float second;
  uint count;
  uint aligned;
};
#include "codegen/glsl/arguments.glsl"

#if DISTRIBUTION == INTEGER
int64_t integer_from(uvec2 words) {
  const uint64_t bits = packUint2x32(words);
  return args.base + int64_t(args.range == 0 ? bits : bits % args.range);
}

i64vec4 draw(uint quad) {
  const uvec4 low = philox(args.seed, args.offset, 2 * quad);
  const uvec4 high = philox(args.seed, args.offset, 2 * quad + 1);
  return i64vec4(integer_from(low.xy), integer_from(low.zw), integer_from(high.xy),
                 integer_from(high.zw));
}
#elif DISTRIBUTION == BERNOULLI
ivec4 draw(uint quad) {
  const uvec4 words = philox(args.seed, args.offset, quad);
  return args.range >> 32 != 0 ? ivec4(1) : ivec4(lessThan(words, uvec4(args.range)));
}
#else
float transform(uint word, float normal) {
#if DISTRIBUTION == UNIFORM
  // Rounding may reach the open end of the range.
  const float value = ROUND(X, fma(unit_uniform(word), args.second - args.first, args.first));
  return value < ROUND(X, args.second) ? value : args.first;
#elif DISTRIBUTION == NORMAL
  return fma(normal, args.second, args.first);
#elif DISTRIBUTION == LOG_NORMAL
  return m_exp(fma(normal, args.second, args.first));
#elif DISTRIBUTION == EXPONENTIAL
  return -m_log(open_uniform(word)) * args.first;
#elif DISTRIBUTION == GEOMETRIC
  return max(ceil(-m_log(open_uniform(word)) * args.first), 1.0);
#else
  const float angle = M_PI * (unit_uniform(word) - 0.49999997);
  return fma(m_div(m_sin(angle), max(m_cos(angle), 1e-8)), args.second, args.first);
#endif
}

vec4 draw(uint quad) {
  const uvec4 words = philox(args.seed, args.offset, quad);
  vec4 values = vec4(0.0);
#if DISTRIBUTION == NORMAL || DISTRIBUTION == LOG_NORMAL
  values = vec4(normal_pair(words.xy), normal_pair(words.zw));
#endif
  [[unroll]] for (uint k = 0; k < 4; ++k)
    values[k] = transform(words[k], values[k]);
  return values;
}
#endif

void run(uint group) {
  const uint quad = group * WORKGROUP_SIZE + THREAD;
  if (quad >= ceil_div(args.count, 4)) return;
  const uint left = args.count - 4 * quad;
  const VALUE4(X) values = VALUE4(X)(draw(quad));
  if (args.aligned != 0 && left >= 4) {
    STORE4(X, args.target, 4 * quad, values);
  } else {
    [[unroll]] for (uint k = 0; k < 4; ++k) {
      if (k < left) STORE(X, args.target, 4 * quad + k, values[k]);
    }
  }
}
