// Recomputes the weights, and gives the gradient of the queries, or with BY_KEY those of the keys
// and values. Each sum belongs to one workgroup, which is what makes the result deterministic.

#include "ops/attention/extensions.glsl"

#ifdef RAGGED
#include "codegen/glsl/math.glsl"
#endif
#include "ops/attention/problem.glsl"

struct Args {
  EXTRA_PART
  Problem common_part;
  Strided upstream;
  Strided gradient;  // of the queries or the keys
  Strided second;    // the gradient of the values with BY_KEY, and otherwise that of the mask
  Address summaries;
  uint summaries_per_head;
};
#include "codegen/glsl/arguments.glsl"
#include "ops/attention/scores.glsl"

Summary load_summary(uint first_query, uint index) {
#ifdef RAGGED  // what follows a sequence is not padding, but another that may hold NaN
  index = min(first_query + index, QUERY_COUNT - 1) + QUERY_START;
  first_query = 0;
#endif
  const uint64_t first = uint64_t(flat_head) * args.summaries_per_head + first_query;
  return Summaries(args.summaries + first * 16).at[index];
}

#if BY_KEY && MATRIX_CORES && COLUMNS <= WORKGROUP_SIZE
// Every step has new summaries, and matrix cores would wait for them. So they are fetched a step
// ahead, if registers allow, into the buffer that no thread is reading. The barriers of step_to()
// publish them.
shared Summary staged_summaries[2][COLUMNS];
Summary next_summary;

void fetch_summaries(uint first) {
  const uint last = args.summaries_per_head - COLUMNS;
  next_summary = load_summary(min(first, last), THREAD % COLUMNS);
}

void stage_summaries() {
#if FEW_REGISTERS
  fetch_summaries(first_column);
#endif
  if (THREAD < COLUMNS) staged_summaries[STEP % 2][THREAD] = next_summary;
#if !FEW_REGISTERS
  fetch_summaries(AFTER(first_column));
#endif
}

Summary summary_at(uint row, uint column) { return staged_summaries[STEP % 2][column]; }
#else
void fetch_summaries(uint first) {}
void stage_summaries() {}
Summary summary_at(uint row, uint column) {
  return load_summary(QUERY_AT(0, 0), BY_KEY != 0 ? column : row);
}
#endif

float weight_of(const uint row, const uint column, const float logit) {
  const Summary summary = summary_at(row, column);
#if LATE_SCALE
  return exp2(fma(logit, LOGIT_UNIT * LOG2E, -summary.logsumexp));
#elif defined(MASK)
  return exp2((logit - summary.logsumexp - summary.residual) * LOG2E);
#else
  return exp2((logit - summary.logsumexp) * LOG2E);
#endif
}

float through_softmax(const uint row, const uint column, const float slope, const float weight) {
  return weight * (slope - summary_at(row, column).delta);
}

#ifdef FLEX_TABLES
// The score function's derivative needs the bare score, so the weight is made from it here.
float through_function(const uint row, const uint column, const float slope, const float score) {
  const float logit = hide(row, column, mask_out(row, column, modify(row, column, score)));
  const float weight = weight_of(row, column, logit);
  const float through = FLEX_CALL(flex_slope, score, through_softmax(row, column, slope, weight));
  return weight == 0.0 ? 0.0 : through;
}
#elif defined(CAPPED)
float through_function(const uint row, const uint column, const float slope, const float score) {
  const float squashed = squash(score);
  const float weight = weight_of(row, column, hide(row, column, squashed * ragged.cap));
  return through_softmax(row, column, slope, weight) * fma(-squashed, squashed, 1.0);
}
#endif

float store_mask_gradient(const uint row, const uint column, const float slope) {
  const uint query = QUERY_AT(row, column);
  const uint key = KEY_AT(row, column);
  if (query < problem.queries && key < problem.keys) {
    const uint64_t start = offset_of(args.second, batch, head) + uint64_t(query) * args.second.row;
    store_f32(ADVANCE(f32, args.second.data, start), key * args.second.column, slope);
  }
  return slope;
}

void run(uint group) {
  if (!locate(group)) return;
  const uint start = walk_start();
  const uint end = walk_end();
#if BY_KEY
  open_streams(per_query(problem.query), per_query(args.upstream), start);
  const Held for_scores = hold(own_tile(per_key(problem.key)));
  const Held for_slopes = hold(own_tile(per_key(problem.value)));
  Sums value_sums = no_sums();
#else
  open_streams(per_key(problem.key), per_key(problem.value), start);
  const Held for_scores = hold(own_tile(per_query(problem.query)));
  const Held for_slopes = hold(own_tile(per_query(args.upstream)));
#endif
  Sums sums = no_sums();
  fetch_summaries(start);

  [[dont_unroll]] for (first_column = start; first_column < end;
                       first_column = AFTER(first_column)) {
    look_ahead();
    stage_summaries();
    step_to(first_column, AFTER(first_column) < end);
    if (band_is_hidden()) continue;
    Scores weights = correlate(for_scores, 0);
#if (defined(FLEX_TABLES) && !defined(FLEX_KEEPS_slope)) || defined(CAPPED)
    Scores slopes = correlate(for_slopes, 1);
#if DROPOUT
    EACH(slopes, drop);
#endif
    EACH_WITH(slopes, through_function, weights);
    if (BY_KEY != 0) {
      to_logits(weights);
      EACH(weights, weight_of);
    }
#else
    to_logits(weights);
#if FEW_REGISTERS  // in this order, no summary stays in registers from one use to the next
    EACH(weights, weight_of);
    Scores slopes = correlate(for_slopes, 1);
#else
    Scores slopes = correlate(for_slopes, 1);
    EACH(weights, weight_of);
#endif
#if DROPOUT
    EACH(slopes, drop);
#endif
    EACH_WITH(slopes, through_softmax, weights);
#endif
#if BY_KEY
#if DROPOUT
    EACH(weights, drop);
#endif
    accumulate(value_sums, weights, 1, slice_start);
#elif defined(MASK)
    if (args.second.data != 0 && slice_start == 0) {
      EACH(slopes, store_mask_gradient);
    }
#endif
    accumulate(sums, slopes, 0, slice_start);
  }

  store_sums(sums, result_tile(args.gradient), slice_start, problem.scale);
#if BY_KEY
  store_sums(value_sums, result_tile(args.second), slice_start, 1.0);
#endif
}
