// The gradient, of type X, of a softmax whose output has type Y. With LOG, of its logarithm.
#include "ops/reduce/rows.glsl"

struct Args {
  Address grad_output;
  Address result;
  Address grad_input;
  Rows rows;
};
#include "codegen/glsl/arguments.glsl"

void run(uint group) {
  const Row row = row_of(args.rows, group);
  const Address grad_output = ROW_START(Y, args.grad_output, row);
  const Address result = ROW_START(Y, args.result, row);
  vec4 gradient[PACKS];
  EACH_PACK(p) gradient[p] = LOAD_ROW(Y, grad_output, row, p);

  vec4 sums = vec4(0.0);
#if LOG
  EACH_PACK(p) sums += within(row, p, gradient[p], 0.0);
#else
  vec4 y[PACKS];
  EACH_PACK(p) y[p] = LOAD_ROW(Y, result, row, p);
  EACH_PACK(p) sums += within(row, p, gradient[p] * y[p], 0.0);
#endif
  const float sum = row_sum(sum_of(sums), row.width);

  EACH_PACK(p) {
#if LOG
    const vec4 y = LOAD_ROW(Y, result, row, p);
    const vec4 odds = vec4(m_exp(y.x), m_exp(y.y), m_exp(y.z), m_exp(y.w));
    gradient[p] = fma(odds, vec4(-sum), gradient[p]);
#else
    gradient[p] = (gradient[p] - sum) * y[p];
#endif
  }
  const Address grad_input = ROW_START(X, args.grad_input, row);
  EACH_PACK(p) { STORE_ROW(X, grad_input, row, p, gradient[p]); }
}
