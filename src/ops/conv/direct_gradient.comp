// Part of a filter's gradient. A workgroup takes COLUMNS columns of WINDOW terms, for LANES output
// channels. It shares one split's strips among its threads, and adds up what they found.

#include "codegen/glsl/workgroup.glsl"
#include "ops/conv/strips.glsl"

struct Args {
  Address source;
  Address gradient;
  Address partials;
  Geometry geometry;
  uint strips;
  uint strips_per_split;
  uint height;
  uint channels;
  uint columns;
  uint channels_last;
  Divisor column_blocks;
  Divisor channel_blocks;
};
#include "codegen/glsl/arguments.glsl"

const uint SUMS = COLUMNS * WINDOW;
float sums[SUMS];

void sum_strips(Geometry g, uint split, uint channel, uint first_column) {
  Spot taps[COLUMNS];
  [[unroll]] for (uint i = 0; i < COLUMNS; ++i)
    taps[i] = locate_term(g, 0, min(first_column + i, args.columns - 1), args.channels_last != 0);
  [[unroll]] for (uint i = 0; i < SUMS; ++i)
    sums[i] = 0;
  const uint inputs = channel / g.outputs * g.inputs.value * g.source_channel_stride;
  const uint first = split * args.strips_per_split;
  const uint count = min(args.strips_per_split, args.strips - first);
  [[dont_unroll]] for (uint strip = THREAD / LANES; strip < count;
                       strip += WORKGROUP_SIZE / LANES) {
    uint overlap;
    const uvec4 pixel = locate_strip(g, first + strip, args.height, overlap);
    const Spot window = window_of(g, pixel);
    const uint target = target_offset(g, pixel) + channel * g.target_channel_stride;
    float gradients[ROWS];
    [[unroll]] for (uint row = 0; row < ROWS; ++row)
      gradients[row] = LOAD(IN, args.gradient, target + row * g.target_strides.y);
    [[unroll]] for (uint i = 0; i < COLUMNS; ++i) {
      float values[SPAN];
      load_column(args.source, g, window.at + taps[i].at, window.offset + inputs + taps[i].offset,
                  values);
      [[unroll]] for (uint row = 0; row < ROWS; ++row) {
        // A gradient of zero in its place would turn an infinity into NaN.
        if (OVERLAPS != 0 && row < overlap) continue;
        [[unroll]] for (uint tap = 0; tap < WINDOW; ++tap) {
          sums[i * WINDOW + tap] =
              fma(gradients[row], values[row * ROW_STRIDE + tap], sums[i * WINDOW + tap]);
        }
      }
    }
  }
}

// Where a tap of a column lies in a row of the filter.
uint term_of(Geometry g, uint column, uint tap) {
  if (WINDOW == 1) return column;
  const uint pitch = g.taps_x.value * (args.channels_last != 0 ? g.inputs.value : 1);
  return (column / pitch * WINDOW + tap) * pitch + column % pitch;
}

// The threads make TEAMS teams, each of which adds up one sum of all threads at a time.
const uint TEAM = min(WORKGROUP_SIZE, 32);
const uint TEAMS = WORKGROUP_SIZE / TEAM;
shared float shares[TEAMS][WORKGROUP_SIZE];

void run(uint group) {
  const uint first_column = peel(group, args.column_blocks) * COLUMNS;
  const uint channel = peel(group, args.channel_blocks) * LANES + THREAD % LANES;
  sum_strips(args.geometry, group, min(channel, args.channels - 1), first_column);
  const uint team = THREAD / TEAM;
  const uint member = THREAD % TEAM;
  const uint row = (group * args.channels + channel) * args.columns * WINDOW;
  [[unroll]] for (uint first = 0; first < SUMS; first += TEAMS) {
    barrier();
    [[unroll]] for (uint i = 0; i < TEAMS; ++i)
      shares[i][THREAD] = sums[min(first + i, SUMS - 1)];
    barrier();
    float total = 0;
    [[unroll]] for (uint i = 0; i < TEAMS; ++i)
      total += shares[team][i * TEAM + member];
    if (LANES == 1) total = row_sum(total, TEAM);
    const uint sum = first + team;
    const uint column = first_column + sum / WINDOW;
    if (member < LANES && sum < SUMS && column < args.columns && channel < args.channels) {
      STORE(f32, args.partials, row + term_of(args.geometry, column, sum % WINDOW), total);
    }
  }
}
