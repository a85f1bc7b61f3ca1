// The cross entropy of each row of X, which then becomes its own gradient. Rows may be of any
// length: each is read twice, the second time from the cache. With CAPPED, scores are soft-capped.
#include "ops/loss/nll.glsl"
#include "ops/reduce/decay.glsl"
#include "ops/reduce/rows.glsl"

struct Args {
  Problem problem;
  Address losses;
  Address share;  // 0 if no gradient is wanted
  float scale;
  float cap;
  Rows rows;
};
#include "codegen/glsl/arguments.glsl"

vec4 squashed(vec4 logits) {
  const vec4 x = logits * args.scale;
  return CAPPED != 0 ? vec4(m_tanh(x.x), m_tanh(x.y), m_tanh(x.z), m_tanh(x.w)) : x;
}

vec4 scores_of(vec4 logits) { return CAPPED != 0 ? squashed(logits) * args.cap : squashed(logits); }

uvec4 classes_of(Row row, uint pack) { return column_of(row, pack) + uvec4(0, 1, 2, 3); }

vec4 unless_padding(Row row, uint pack, vec4 values, float filler) {
  return mix(vec4(filler), values, lessThan(classes_of(row, pack), uvec4(args.problem.classes)));
}

vec4 weights_of(vec4 scores, float largest) {
  const vec4 gaps = largest - scores;
  return vec4(decay(gaps.x), decay(gaps.y), decay(gaps.z), decay(gaps.w));
}

// The row's largest score, and the sum of its weights.
vec2 normalizer_of(Row row, Address start) {
  float largest = -INF, sum = 0.0;
  for (uint first = 0; 4 * first * row.width < row.size; first += PACKS) {
    vec4 x[PACKS];
    EACH_PACK(p) x[p] = LOAD_ROW(X, start, row, (first + p));
    const float before = largest;
    EACH_PACK(p) {
      x[p] = unless_padding(row, first + p, scores_of(x[p]), -INF);
      largest = m_max(largest, m_max(m_max(x[p].x, x[p].y), m_max(x[p].z, x[p].w)));
    }
    vec4 sums = vec4(0.0);
    EACH_PACK(p) sums += weights_of(x[p], largest);
    sum = fma(sum, decay(largest - before), sum_of(sums));
  }
  const float overall = row_max(largest, row.width);
  sum = row_sum(sum * decay(overall - largest), row.width);
  return vec2(overall, isinf(overall) || isnan(overall) ? NAN : sum);
}

void run(uint group) {
  const Row row = row_of(args.rows, group);
  const Address start = ROW_START(X, args.problem.scores, row);
  const vec2 normalizer = normalizer_of(row, start);

  const int64_t target = load_i64(args.problem.target, row.index);
  const bool is_counted = counts(args.problem, target);
  const uint label = is_counted ? uint(target) : 0;
  if (row.live && row.lane == 0) {
    const float score = scores_of(vec4(LOAD(X, start, label))).x;
    const float loss = (normalizer.x - score) + m_log(normalizer.y);
    store_f32(args.losses, row.index, is_counted ? loss : 0.0);
  }
  if (args.share == 0) return;
  barrier();  // the target's logit has been read

  const float weight = is_counted ? load_f32(args.share, 0) * args.scale * args.cap : 0.0;
  const float unit = m_div(1.0, normalizer.y);
  for (uint first = 0; 4 * first * row.width < row.size; first += PACKS) {
    vec4 x[PACKS];
    EACH_PACK(p) x[p] = LOAD_ROW(X, start, row, (first + p));
    EACH_PACK(p) {
      const vec4 at_target = vec4(equal(classes_of(row, first + p), uvec4(label)));
      vec4 gradient = fma(weights_of(scores_of(x[p]), normalizer.x), vec4(unit), -at_target);
      if (CAPPED != 0) gradient *= fma(-squashed(x[p]), squashed(x[p]), vec4(1.0));
      gradient = unless_padding(row, first + p, gradient * weight, 0.0);
      STORE_ROW(X, start, row, (first + p), gradient);
    }
  }
}
