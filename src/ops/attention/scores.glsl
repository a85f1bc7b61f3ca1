// Where a workgroup works, and what happens to one score: scale, masks, exponential and dropout.
//
// A workgroup owns ROWS queries, or with BY_KEY that many keys, and walks along the other sequence
// COLUMNS at a time. It produces SLICE of the HEAD columns of its result.
//
// The kernels are written against the operations below, which each inner product provides.
//   Held hold(tile)                    the workgroup's own ROWS rows of an operand
//   open_streams(a, b, first)          the two operands that it walks along: slots 0 and 1
//   step_to(first, more)               moves both slots to the COLUMNS rows from `first`
//   Scores correlate(held, slot)       held * transpose(slot)
//   accumulate(sums, scores, slot, c)  sums += scores * (SLICE columns of slot, from c)
//   no_sums(), store_sums(sums, tile, c, factor)
//   scale_rows(sums, rows)             which the forward pass does before each use of the sums
//   Rows rows_of(x), row_max(scores, floor), add_rows(partial, decay, scores), row_totals(partial)
//   EACH(scores, f), EACH_WITH(scores, f, scores), EACH_BY_ROW(scores, f, rows) and
//   EACH_ROW(rows, f, rows), which replace each x with f(row, column, x) or f(row, column, x,
//   other) band_start(), BAND_ROWS            the rows whose threads must take the same branches

#include "ops/tile/afresh.glsl"

uint slice_start;

// The column of the next step, and the number of this one.
#ifdef FLEX_TABLES
uint upcoming_column;
uint steps = 0;
#define AFTER(first) upcoming_column
#define STEP steps
#else
#define AFTER(first) ((first) + COLUMNS)
#define STEP (first_column / COLUMNS)
#endif

#if MATRIX_OPERATIONS
#include "ops/attention/fragments.glsl"
#elif MATRIX_CORES
#include "ops/attention/bands.glsl"
#else
#include "ops/attention/plain.glsl"
#endif

#define problem args.common_part

uint flat_head;  // batch * heads + head
uint batch;
uint head;
uint first_row;
uint first_column;

// Where the sequence lies among the rows of its tensors.
#ifdef RAGGED
uvec4 spans;
#define QUERY_START spans.x
#define QUERY_COUNT spans.y
#define KEY_START spans.z
#define KEY_COUNT spans.w
#else
#define QUERY_START 0u
#define QUERY_COUNT problem.queries
#define KEY_START 0u
#define KEY_COUNT problem.keys
#endif

#if BY_KEY
#define OWN_START KEY_START
#define OWN_LENGTH KEY_COUNT
#define OTHER_LENGTH QUERY_COUNT
#define QUERY_AT(row, column) (first_column + (column))
#define KEY_AT(row, column) (first_row + (row))
#else
#define OWN_START QUERY_START
#define OWN_LENGTH QUERY_COUNT
#define OTHER_LENGTH KEY_COUNT
#define QUERY_AT(row, column) (first_row + (row))
#define KEY_AT(row, column) (first_column + (column))
#endif

// These say which tile a workgroup owns, which part of the other sequence the masks leave it, and
// the log-sum-exp of a query that sees nothing.
#ifdef RAGGED
#include "ops/attention/ragged.glsl"
#else
#include "ops/attention/batched.glsl"
#endif

bool locate(uint group) {
  forget_thread(0);
  slice_start = group % (HEAD / SLICE) * SLICE;
  return locate_tile(group / (HEAD / SLICE));
}

Matrix head_of(Strided tensor, uint index, uint start, uint rows, uint element_size) {
  uint64_t offset = offset_of(tensor, batch, index);
#ifdef RAGGED
  offset += uint64_t(start) * tensor.row;
  rows = max(rows, 1);  // a walk may fetch its first tile before it finds that it has none
#endif
  return Matrix(tensor.data + offset * element_size, tensor.row, rows);
}
Matrix per_query(Strided tensor) {
  return head_of(tensor, head, QUERY_START, QUERY_COUNT, SIZE(IN));
}
Matrix per_key(Strided tensor) {
  return head_of(tensor, head / problem.heads_per_key, KEY_START, KEY_COUNT, SIZE(IN));
}
Matrix own_tile(Matrix matrix) { return rows_from(matrix, first_row, SIZE(IN)); }
Matrix result_tile(Strided tensor) {
  return rows_from(head_of(tensor, head, OWN_START, OWN_LENGTH, SIZE(OUT)), first_row, SIZE(OUT));
}
uint64_t flat_query(uint query) {
  return uint64_t(flat_head) * problem.queries + (QUERY_START + query);
}

// A band past the end has no work, and only a tile that is taller than wide has bands that the
// causal mask hides. A software driver takes a subgroup's barrier for the workgroup's, so there no
// band may skip one.
bool band_is_hidden() {
  if (IS_SOFTWARE != 0) return false;
  if (BAND_ROWS < ROWS && first_row + band_start() >= OWN_LENGTH) return true;
  return ROWS > COLUMNS && problem.causal != 0 &&
         KEY_AT(band_start(), 0) > QUERY_AT(band_start() + BAND_ROWS - 1, COLUMNS - 1);
}

float scale_and_mask(const uint row, const uint column, const float score) {
#ifdef MASK
  const uint query = min(QUERY_AT(row, column), problem.queries - 1);
  const uint key = min(KEY_AT(row, column), problem.keys - 1);
  const uint64_t start = offset_of(problem.mask, batch, head) + uint64_t(query) * problem.mask.row;
  const Address at =
      ADVANCE(MASK, ADVANCE(MASK, problem.mask.data, start), key * problem.mask.column);
#if SIZE(MASK) == 4
  const float bias = decode_f32(Constant4(at).value);
#else
  const float bias = PASTE(decode_, MASK)(uint(Constant2(at).value));
#endif
  return fma(score, problem.scale, bias);
#elif defined(CAPPED)
  return squash(score) * ragged.cap;
#else
  return score * problem.scale;
#endif
}

// With LATE_SCALE a logit is the bare score, and the scale joins the exponential's own factor.
#define LOGIT_UNIT (LATE_SCALE != 0 ? problem.scale : 1.0)

void to_logits(inout Scores scores) {
#ifdef FLEX_TABLES
  EACH(scores, modify);
  [[dont_flatten]] if (!tile_is_full()) { EACH(scores, mask_out); }
#elif !LATE_SCALE
  EACH(scores, scale_and_mask);
#endif
  [[dont_flatten]] if (!band_is_visible()) { EACH(scores, hide); }
}

// Philox has drawn a key for each query. A hash of that and the position decides on a weight, at
// the same small cost whichever thread holds it.
float drop(const uint row, const uint column, const float weight) {
  const uint query = min(QUERY_AT(row, column), QUERY_COUNT - 1);
  uint bits =
      Constant4(ADVANCE(i32, ADVANCE(i32, problem.dropout_keys, flat_query(0)), query)).value;
  bits += KEY_AT(row, column) * 0x9e3779b9u;
  bits = (bits ^ (bits >> 16)) * 0x85ebca6bu;
  bits = (bits ^ (bits >> 13)) * 0xc2b2ae35u;
  return weight * (bits < problem.drop_below ? 0.0 : problem.keep_gain);
}
