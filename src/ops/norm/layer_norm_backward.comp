// The gradient of layer norm's input, or without a mean that of RMS norm's.
#include "ops/reduce/rows.glsl"

struct Args {
  Address grad_output;
  Address source;
  Address weight;
  Address mean;
  Address rstd;
  Address grad_input;
  Rows rows;
};
#include "codegen/glsl/arguments.glsl"

void run(uint group) {
  const Row row = row_of(args.rows, group);
  const Address grad_output = ROW_START(X, args.grad_output, row);
  const Address source = ROW_START(X, args.source, row);
  vec4 gradient[PACKS];
  vec4 x[PACKS];
  EACH_PACK(p) {
    gradient[p] = LOAD_ROW(X, grad_output, row, p);
    x[p] = LOAD_ROW(X, source, row, p);
  }
  const float rstd = load_f32(args.rstd, row.index);
  const float mean = args.mean == 0 ? 0.0 : load_f32(args.mean, row.index);
  if (args.weight != 0) {
    EACH_PACK(p) gradient[p] *= LOAD_ROW(W, args.weight, row, p);
  }

  vec4 sums = vec4(0.0);
  vec4 projections = vec4(0.0);
  EACH_PACK(p) {
    x[p] = (x[p] - mean) * rstd;
    sums += within(row, p, gradient[p], 0.0);
    projections += within(row, p, gradient[p] * x[p], 0.0);
  }
  const vec2 totals = row_sum(vec2(sum_of(sums), sum_of(projections)), row.width);
  const vec2 means = totals * m_div(1.0, float(row.size));
  const float offset = args.mean == 0 ? 0.0 : means.x;

  const Address grad_input = ROW_START(X, args.grad_input, row);
  EACH_PACK(p) {
    const vec4 result = fma(x[p], vec4(-means.y), gradient[p] - offset) * rstd;
    STORE_ROW(X, grad_input, row, p, result);
  }
}
