// Layer norm of rows of X, with parameters of W. Without a mean to write, it is RMS norm.
#include "ops/reduce/rows.glsl"

struct Args {
  Address source;
  Address weight;
  Address bias;
  Address target;
  Address mean;
  Address rstd;
  float epsilon;
  Rows rows;
};
#include "codegen/glsl/arguments.glsl"

vec4 x[PACKS];

// Subtracts the row's mean, and returns it.
float centre(Row row) {
  vec4 sums = vec4(0.0);
  EACH_PACK(p) sums += within(row, p, x[p], 0.0);
  const float mean = m_div(row_sum(sum_of(sums), row.width), float(row.size));
  EACH_PACK(p) x[p] -= mean;
  return mean;
}

void run(uint group) {
  const Row row = row_of(args.rows, group);
  EACH_PACK(p) x[p] = INPUT_ROW(X, args.source, row, p);
  const bool centres = args.mean != 0;
  const float rough_mean = centres ? centre(row) : 0.0;

  // What is left of the mean is the first sum's rounding error, which matters far from zero.
  vec4 sums = vec4(0.0);
  vec4 squares = vec4(0.0);
  EACH_PACK(p) {
    const vec4 deviation = within(row, p, x[p], 0.0);
    sums += deviation;
    squares = fma(deviation, deviation, squares);
  }
  const vec2 totals = row_sum(vec2(sum_of(sums), sum_of(squares)), row.width);
  const vec2 moments = totals * m_div(1.0, float(row.size));
  const float residue = centres ? moments.x : 0.0;
  const float rstd = m_rsqrt(m_max(fma(-residue, residue, moments.y), 0.0) + args.epsilon);

  EACH_PACK(p) x[p] = (x[p] - residue) * rstd;
  if (args.weight != 0) {
    EACH_PACK(p) x[p] *= LOAD_ROW(W, args.weight, row, p);
  }
  if (args.bias != 0) {
    EACH_PACK(p) x[p] += LOAD_ROW(W, args.bias, row, p);
  }
  EACH_PACK(p) { OUTPUT_ROW(X, args.target, row, p, x[p]); }
  if (!row.live || row.lane != 0) return;
  if (centres) store_f32(args.mean, row.index, rough_mean + residue);
  store_f32(args.rstd, row.index, rstd);
}
