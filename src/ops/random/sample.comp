// Distributions whose parameters differ by element, sampled by rejection or inversion.
#include "ops/random/normal.glsl"

// The twin of Sampler in random.h.
#define GAMMA 0
#define LOG_GAMMA 1
#define POISSON 2
#define BINOMIAL 3

// Every method accepts more than half of its proposals, so only a NaN could use these up.
#define ATTEMPTS 64

struct Args {
  Address first;
  Address second;
  Address target;
  uint64_t seed;
  uint64_t offset;
  uint count;
};
#include "codegen/glsl/arguments.glsl"

uint64_t counter;

uvec4 next_words() {
  counter += uint64_t(1) << 32;
  return philox(args.seed, args.offset, counter);
}

// Marsaglia and Tsang (2000). The sample is x * exp(y): a small shape's would underflow.
vec2 sample_gamma(float shape) {
  if (shape == 0.0) return vec2(1.0, -INF);
  const float d = shape + (shape < 1.0 ? 2.0 / 3.0 : -1.0 / 3.0);
  const float c = m_rsqrt(9.0 * d);
  if (!(shape > 0.0 && shape < INF)) return vec2(shape > 0.0 ? INF : NAN, 0.0);
  for (int attempt = 0; attempt < ATTEMPTS; ++attempt) {
    const uvec4 words = next_words();
    const float normal = normal_pair(words.xy).x;
    const float step = c * normal;
    const float excess = step * (3.0 + step * (3.0 + step));
    if (step > -1.0 &&
        m_log(open_uniform(words.z)) < 0.5 * normal * normal + d * (3.0 * m_log1p(step) - excess)) {
      const float root = 1.0 + step;
      return vec2(d * root * root * root, shape < 1.0 ? m_log(open_uniform(words.w)) / shape : 0.0);
    }
  }
  return vec2(shape, 0.0);
}

// The log of Poisson's probability of k, arranged so that nothing large cancels (Loader, 2000).
float log_poisson(float k, float mean) {
  if (k == 0.0) return -mean;
  const float deviance = k * m_log1p((k - mean) / mean) - (k - mean);
  const float r = 1.0 / k;
  const float stirling =
      k == 1.0 ? 0.08106147 : r * (1.0 / 12 - r * r * (1.0 / 360 - r * r / 1260));
  return -deviance - stirling - 0.5 * m_log(2.0 * M_PI * k);
}

// Inversion, for a small mean. Each probability is the last one times (gain - k * loss) / (k + 1).
float search_from_zero(float probability, float gain, float loss, float most) {
  // Counting down from 1 would let rounding stretch the tail, so a failed search starts again.
  for (int attempt = 0; attempt < ATTEMPTS; ++attempt) {
    float rest = unit_uniform(next_words().x);
    float mass = probability;
    for (float k = 0.0; k <= min(most, 64.0); ++k) {
      if (rest < mass) return k;
      rest -= mass;
      mass *= (gain - k * loss) / (k + 1.0);
    }
  }
  return 0.0;
}

// Hormann's transformed rejection (1993): PTRS.
float sample_poisson(float mean) {
  if (mean < 10.0) return search_from_zero(m_exp(-mean), mean, 0.0, INF);
  const float b = 0.931 + 2.53 * m_sqrt(mean);
  const float a = -0.059 + 0.02483 * b;
  for (int attempt = 0; attempt < ATTEMPTS; ++attempt) {
    const uvec4 words = next_words();
    const float u = open_uniform(words.x) - 0.5;
    const float edge = 0.5 - abs(u);
    const float k = floor(mean) + floor((2.0 * a / edge + b) * u + fract(mean) + 0.43);
    const float height =
        open_uniform(words.y) * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b);
    if (k >= 0.0 && k < INF && m_log(height) <= log_poisson(k, mean)) return k;
  }
  return mean;
}

// The same paper's BTRS, for p up to a half.
float sample_rare_successes(float n, float p) {
  const float mean = n * p;
  const float odds = p / (1.0 - p);
  if (mean < 10.0) return search_from_zero(m_exp(n * m_log1p(-p)), n * odds, odds, n);
  const float deviation = m_sqrt(mean * (1.0 - p));
  const float b = 1.15 + 2.53 * deviation;
  const float a = -0.0873 + 0.0248 * b + 0.01 * p;
  const float mode = floor(mean + p);
  const float peak = log_poisson(mode, mean) + log_poisson(n - mode, n - mean);
  for (int attempt = 0; attempt < ATTEMPTS; ++attempt) {
    const uvec4 words = next_words();
    const float u = open_uniform(words.x) - 0.5;
    const float edge = 0.5 - abs(u);
    const float k = floor(mean) + floor((2.0 * a / edge + b) * u + fract(mean) + 0.5);
    const float height =
        open_uniform(words.y) * (2.83 + 5.1 / b) * deviation / (a / (edge * edge) + b);
    if (k >= 0.0 && k <= n &&
        m_log(height) <= log_poisson(k, mean) + log_poisson(n - k, n - mean) - peak) {
      return k;
    }
  }
  return mode;
}

float sample_binomial(float n, float p) {
  if (n <= 0.0 || p <= 0.0) return 0.0;
  if (p >= 1.0) return n;
  if (isnan(n + p)) return NAN;
  const float rare = sample_rare_successes(n, min(p, 1.0 - p));
  return p <= 0.5 ? rare : n - rare;
}

void run(uint group) {
  const uint i = group * WORKGROUP_SIZE + THREAD;
  if (i >= args.count) return;
  counter = i;
  const float first = LOAD(f32, args.first, i);
#if SAMPLER == POISSON
  const float value = sample_poisson(first);
#elif SAMPLER == BINOMIAL
  const float value = sample_binomial(first, LOAD(f32, args.second, i));
#else
  const vec2 parts = sample_gamma(first);
  const float value = SAMPLER == GAMMA ? parts.x * m_exp(parts.y) : m_log(parts.x) + parts.y;
#endif
  STORE(f32, args.target, i, value);
}
