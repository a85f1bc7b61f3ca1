// softmax(query * transpose(key)) * value, with a running maximum and sum for each query.

#include "ops/attention/extensions.glsl"

#include "codegen/glsl/math.glsl"
#include "ops/attention/problem.glsl"

struct Args {
  EXTRA_PART
  Problem common_part;
  Strided result;
  Address logsumexp;
  Address residual;
};
#include "codegen/glsl/arguments.glsl"
#include "ops/attention/scores.glsl"

// The running maximum starts finite, so that a masked logit minus it is -inf and never NaN.
#define LOWEST uintBitsToFloat(0xff7fffffu)

float decay_to(const uint row, const uint column, const float old_peak, const float peak) {
  return exp2((old_peak - peak) * (LOGIT_UNIT * LOG2E));
}

float weight_of(const uint row, const uint column, const float logit, const float peak) {
#if LATE_SCALE
  return exp2(fma(logit, LOGIT_UNIT * LOG2E, -(peak * (LOGIT_UNIT * LOG2E))));
#else
  return decay_to(row, column, logit, peak);
#endif
}

// Saves what the backward pass needs, and gives the factor that normalises the row.
float finish_row(const uint row, const uint column, const float total, const float peak) {
  const bool masked = total == 0.0;
  if (column == 0 && slice_start == 0 && first_row + row < QUERY_COUNT) {
    const float shift = masked ? HIDDEN_ROW : peak * LOGIT_UNIT;
    const float logarithm = masked ? 0.0 : m_log(total);
    const float logsumexp = shift + logarithm;
    store_f32(ADVANCE(f32, args.logsumexp, flat_query(first_row)), row, logsumexp);
#ifdef MASK
    store_f32(ADVANCE(f32, args.residual, flat_query(first_row)), row,
              logarithm - (logsumexp - shift));
#endif
  }
  return masked ? 0.0 : 1.0 / total;
}

void run(uint group) {
  if (!locate(group)) return;
  const uint end = walk_end();
  const uint start = walk_start();
  open_streams(per_key(problem.key), per_key(problem.value), start);
  const Held queries = hold(own_tile(per_query(problem.query)));
  Rows peak = rows_of(LOWEST);
  Rows total = rows_of(0.0);
  Sums sums = no_sums();

  [[dont_unroll]] for (first_column = start; first_column < end;
                       first_column = AFTER(first_column)) {
    look_ahead();
    step_to(first_column, AFTER(first_column) < end);
    if (band_is_hidden()) continue;
    Scores scores = correlate(queries, 0);
    to_logits(scores);
    Rows decay = peak;
    peak = row_max(scores, peak);
    EACH_ROW(decay, decay_to, peak);
    EACH_BY_ROW(scores, weight_of, peak);
    add_rows(total, decay, scores);
    scale_rows(sums, decay);
#if DROPOUT
    EACH(scores, drop);
#endif
    accumulate(sums, scores, 1, slice_start);
  }

  total = row_totals(total);
  EACH_ROW(total, finish_row, peak);
  scale_rows(sums, total);
  store_sums(sums, result_tile(args.result), slice_start, 1.0);
}
