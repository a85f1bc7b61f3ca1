// Runs the steps that steps.glsl describes. A workgroup has TILE_SAMPLES x TILE_UNITS cells.
#include "ops/rnn/units.glsl"

uint direction;
uint state_row;  // direction * batch + sample
uint message_start;

void open_state();
void fetch(uint row);
vec4 finish(uint row, vec4 sums);
void close_state();

// Among the rows of tensors that are [direction][row], and [row][direction].
uint by_direction(uint row) { return direction * args.steps.rows + row; }
uint by_row(uint row) { return row * args.steps.directions + direction; }

float load_carried(uint part) { return load_f32(args.steps.carried, part_at(state_row, part, 2)); }
void store_carried(uint part, float value) {
  store_f32(args.steps.carried, part_at(state_row, part, 2), value);
}

uint depth() { return MESSAGE_PARTS * args.units.value; }
uint padded_batch() { return ceil_div(args.steps.batch, TILE_SAMPLES) * TILE_SAMPLES; }

#if FORM == GIVEN
vec4 multiply(uint first_sample, uint first_unit) {
  vec4 sums = vec4(0);
  const uint splits = args.steps.splits;
  const uint row = state_row + direction * (splits - 1) * args.steps.batch;
  // Four splits are in flight together, and those past the end repeat the last.
  [[dont_unroll]] for (uint first = 0; first < splits; first += 4) {
    [[unroll]] for (uint j = 0; j < 4; ++j) {
      const uint start = (row + min(first + j, splits - 1) * args.steps.batch) * args.steps.columns;
      [[unroll]] for (uint i = 0; i < SUM_PARTS; ++i) {
        const float part = load_f32(args.steps.factor, start + part_at(0, i, SUM_PARTS));
        sums[i] += first + j < splits ? part : 0.0;
      }
    }
  }
  return sums;
}
#else
// A thread sums a slice of the depth, for BAND samples and a quad of columns: the gates of one
// unit, or where a unit has one column, four units.
const uint QUAD_UNITS = SUM_PARTS > 1 ? 1 : 4;
const uint QUADS = TILE_UNITS / QUAD_UNITS;
const uint PLACES = QUADS * (TILE_SAMPLES / BAND);
const uint SLICES = WORKGROUP_SIZE / PLACES;

shared vec4 shares[BAND * WORKGROUP_SIZE];
#if FORM == RESIDENT
shared float heard[MESSAGE_PARTS * TILE_UNITS];
#endif

vec4 partials[BAND];

// Adds AHEAD terms, whose loads are in flight together. With `partial`, some are past the end.
void add_terms(uint first, uint weights_at, uint pitch, uint samples_at, const bool partial) {
  vec4 weights[AHEAD];
  vec4 messages[AHEAD][(BAND + 3) / 4];
  [[unroll]] for (uint i = 0; i < AHEAD; ++i) {
    const bool inside = !partial || first + i * SLICES < depth();
    const uint k = inside ? first + i * SLICES : 0;
    weights[i] = LOAD4(X, args.steps.factor, weights_at + k * pitch);
    if (!inside) weights[i] = vec4(0);
    [[unroll]] for (uint j = 0; j < (BAND + 3) / 4; ++j) {
#if FORM == RESIDENT
      messages[i][j] = vec4(heard[k]);
#elif BAND == 1
      messages[i][j] = vec4(load_f32(args.steps.incoming, samples_at + k * padded_batch()));
#else
      messages[i][j] = load4_f32(args.steps.incoming, samples_at + k * padded_batch() + 4 * j);
#endif
      if (!inside) messages[i][j] = vec4(0);
    }
  }
  [[unroll]] for (uint i = 0; i < AHEAD; ++i) {
    [[unroll]] for (uint j = 0; j < BAND; ++j)
      partials[j] = fma(vec4(messages[i][j / 4][j % 4]), weights[i], partials[j]);
  }
}

// The sums of this thread's cell. Every thread must call it.
vec4 multiply(uint first_sample, uint first_unit) {
  const uint quads = ceil_div(args.units.value, QUAD_UNITS);
  const uint quad = min(first_unit / QUAD_UNITS + THREAD % QUADS, quads - 1);
  const uint weights_at = 4 * (direction * depth() * quads + quad);
  const uint samples_at =
      direction * depth() * padded_batch() + first_sample + THREAD % PLACES / QUADS * BAND;
  [[unroll]] for (uint j = 0; j < BAND; ++j)
    partials[j] = vec4(0);
  uint k = THREAD / PLACES;
  [[dont_unroll]] for (; k + (AHEAD - 1) * SLICES < depth(); k += AHEAD * SLICES)
    add_terms(k, weights_at, 4 * quads, samples_at, false);
  if (k < depth()) add_terms(k, weights_at, 4 * quads, samples_at, true);

  [[unroll]] for (uint j = 0; j < BAND; ++j)
    shares[j * WORKGROUP_SIZE + THREAD] = partials[j];
  barrier();
  vec4 sums = vec4(0);
  if (THREAD >= TILE_SAMPLES * TILE_UNITS) return sums;
  const uint in_tile = THREAD / TILE_UNITS;
  const uint first =
      in_tile % BAND * WORKGROUP_SIZE + in_tile / BAND * QUADS + THREAD % TILE_UNITS / QUAD_UNITS;
  for (uint slice = 0; slice < SLICES; ++slice) {
    if (QUAD_UNITS == 1) {
      sums += shares[first + slice * PLACES];
    } else {
      sums.x += shares[first + slice * PLACES][THREAD % 4];
    }
  }
  return sums;
}
#endif

void send(uint sample_index, vec4 message) {
  [[unroll]] for (uint i = 0; i < MESSAGE_PARTS; ++i) {
    STORE(X, args.steps.message, message_start + part_at(0, i, MESSAGE_PARTS), message[i]);
#if FORM == RESIDENT
    heard[part_at(0, i, MESSAGE_PARTS)] = ROUND(X, message[i]);
#elif FORM == TILED
    const uint k = part_at(direction, i, MESSAGE_PARTS);
    store_f32(args.steps.outgoing, k * padded_batch() + sample_index, ROUND(X, message[i]));
#endif
  }
}

void run(uint group) {
  const uint first_unit = peel(group, args.steps.unit_tiles) * TILE_UNITS;
  const uint first_sample = peel(group, args.steps.sample_tiles) * TILE_SAMPLES;
  direction = group;
  const bool second = direction != 0;
  const uint samples = second ? args.steps.samples.y : args.steps.samples.x;
  if (first_sample >= samples) return;

  const uint wanted_unit = first_unit + THREAD % TILE_UNITS;
  const uint wanted_sample = first_sample + THREAD / TILE_UNITS;
  const bool has_cell = THREAD < TILE_SAMPLES * TILE_UNITS && wanted_unit < args.units.value &&
                        wanted_sample < samples;
  const uint sample_index = has_cell ? wanted_sample : first_sample;
  unit = has_cell ? wanted_unit : first_unit;
  state_row = direction * args.steps.batch + sample_index;
  message_start = (sample_index * args.steps.directions + direction) * args.steps.pitch;
  uint row = (second ? args.steps.first_row.y : args.steps.first_row.x) + sample_index;

  if (has_cell) open_state();
#if FORM == RESIDENT
  for (uint k = THREAD; k < depth(); k += WORKGROUP_SIZE)
    heard[k] = LOAD(X, args.steps.message, message_start + k);
  [[dont_unroll]] for (uint step = 0; step < args.steps.count; ++step) {
    if (has_cell) fetch(row);
    barrier();
    const vec4 sums = multiply(first_sample, first_unit);
    if (has_cell) send(sample_index, finish(row, sums));
    row += uint(second ? args.steps.row_step.y : args.steps.row_step.x);
  }
#else
  if (has_cell) fetch(row);
  const vec4 sums = multiply(first_sample, first_unit);
  if (has_cell) send(sample_index, finish(row, sums));
#endif
  if (has_cell) close_state();
}
