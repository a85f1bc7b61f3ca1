// Softmax, or with LOG its logarithm, from rows of X to rows of Y.
#include "ops/reduce/decay.glsl"
#include "ops/reduce/rows.glsl"

struct Args {
  Address source;
  Address target;
  uint safe;
  Rows rows;
};
#include "codegen/glsl/arguments.glsl"

void run(uint group) {
  const Row row = row_of(args.rows, group);
  vec4 x[PACKS];
  EACH_PACK(p) x[p] = INPUT_ROW(X, args.source, row, p);

  float largest = -INF;
  EACH_PACK(p) {
    x[p] = within(row, p, x[p], -INF);
    largest = m_max(largest, m_max(m_max(x[p].x, x[p].y), m_max(x[p].z, x[p].w)));
  }
  largest = row_max(largest, row.width);

  vec4 sums = vec4(0.0);
  EACH_PACK(p) {
    const vec4 shifted = x[p] - largest;
    const vec4 weights =
        vec4(decay(-shifted.x), decay(-shifted.y), decay(-shifted.z), decay(-shifted.w));
    sums += weights;
    x[p] = LOG != 0 ? shifted : weights;
  }
  const float sum = row_sum(sum_of(sums), row.width);

  float factor = LOG != 0 ? m_log(sum) : m_div(1.0, sum);
  if (isinf(largest) || isnan(largest)) factor = args.safe != 0 && largest < 0.0 ? 0.0 : NAN;
  EACH_PACK(p) {
    const vec4 y = LOG != 0 ? x[p] - factor : x[p] * factor;
    OUTPUT_ROW(Y, args.target, row, p, y);
  }
}
