// A correlation in registers. A thread computes CHANNELS outputs for a strip of ROWS pixels above
// each other, and neighbouring threads take neighbouring strips, so that their loads coalesce.
// With ACROSS_GROUPS they take neighbouring groups, and with WEIGHTS_ACROSS the filter is
// [term][group].

#include "codegen/glsl/hooks.glsl"
#include "ops/conv/strips.glsl"

struct Args {
  Address source;
  Address weights;
  Address bias;
  Address target;
  Geometry geometry;
  uint items;
  uint height;
  uint terms;
  Divisor blocks;  // of CHANNELS outputs, in each group
  Divisor item_groups;
  Divisor inner_groups;
};
#include "codegen/glsl/arguments.glsl"

Values sums[ROWS][CHANNELS];

// A short filter is kept in shared memory, which has room for this many weights.
#if STAGED_WEIGHTS
shared vec4 staged[STAGED_WEIGHTS / 4];
#endif

void load_weights(Address block, uint first, out Values weights[CHANNELS]) {
#if GROUPS == 4
  weights[0] = LOAD4(f32, block, first * args.inner_groups.value * 4);
#elif WEIGHTS_ACROSS
  weights[0] = LOAD(f32, block, first * args.inner_groups.value);
#elif CHANNELS % 4 == 0
  [[unroll]] for (uint m = 0; m < CHANNELS; m += 4) {
#if STAGED_WEIGHTS
    const vec4 four = staged[first * (CHANNELS / 4) + m / 4];
#else
    const vec4 four = LOAD4(f32, ADVANCE(f32, block, first * CHANNELS), m);
#endif
    [[unroll]] for (uint i = 0; i < 4; ++i)
      weights[m + i] = four[i];
  }
#else
  [[unroll]] for (uint m = 0; m < CHANNELS; ++m)
    weights[m] = LOAD(f32, ADVANCE(f32, block, first * CHANNELS), m);
#endif
}

void add_column(Geometry g, uvec3 top, uint offset, Address block, uint term) {
  Values values[SPAN];
  load_column(args.source, g, top, offset, values);
  [[unroll]] for (uint tap = 0; tap < WINDOW; ++tap) {
    Values weights[CHANNELS];
    load_weights(block, term + tap, weights);
    [[unroll]] for (uint row = 0; row < ROWS; ++row) {
      [[unroll]] for (uint m = 0; m < CHANNELS; ++m) {
        sums[row][m] = fma(values[row * ROW_STRIDE + tap], weights[m], sums[row][m]);
      }
    }
  }
}

void add_channel(Geometry g, Spot window, Address block, inout uint term) {
  [[dont_unroll]] for (uint z = 0; z < (HAS_DEPTH != 0 ? g.taps_z.value : 1); ++z) {
    [[dont_unroll]] for (uint y = 0; y < (WINDOW > 1 ? 1 : g.taps_y.value); ++y) {
      [[dont_unroll]] for (uint x = 0; x < g.taps_x.value; ++x) {
        const uvec3 tap = uvec3(x, y, z) * g.steps;
        add_column(g, window.at + tap, window.offset + offset_of(tap, g.source_strides), block,
                   term);
        term += WINDOW;
      }
    }
  }
}

#if GROUPS == 4
void store_sums(Geometry g, uvec4 pixel, uint first_row, uint filter_group, uint first_output) {
  const uint offset = target_offset(g, pixel) + filter_group;
  vec4 bias;
  [[unroll]] for (uint i = 0; i < 4; ++i)
    bias[i] = load_bias(args.bias, g, filter_group + i);
  [[unroll]] for (uint row = 0; row < ROWS; ++row) {
    const uint index = offset + row * g.target_strides.y;
    if (row >= first_row) OUTPUT4(IN, args.target, index, sums[row][0] + bias);
  }
}
#else
void store_sums(Geometry g, uvec4 pixel, uint first_row, uint filter_group, uint first_output) {
  const uint offset = target_offset(g, pixel);
  [[unroll]] for (uint m = 0; m < CHANNELS; ++m) {
    const uint channel = filter_group * g.outputs + min(first_output + m, g.outputs - 1);
    const float bias = load_bias(args.bias, g, channel);
    if (first_output + m >= g.outputs) break;
    [[unroll]] for (uint row = 0; row < ROWS; ++row) {
      const uint index = offset + channel * g.target_channel_stride + row * g.target_strides.y;
      if (row >= first_row) OUTPUT(IN, args.target, index, sums[row][m] + bias);
    }
  }
}
#endif

void run(uint group) {
  const Geometry g = args.geometry;
  const uint block = peel(group, args.blocks);
  uint item = peel(group, args.item_groups) * WORKGROUP_SIZE + THREAD;
  const bool idle = item >= args.items;
  const uint filter_group = ACROSS_GROUPS != 0 ? peel(item, args.inner_groups) * GROUPS : group;
  const uint first_weight = (filter_group * args.blocks.value + block) * args.terms * CHANNELS;
  const Address weights =
      ADVANCE(f32, args.weights, WEIGHTS_ACROSS != 0 ? filter_group : first_weight);
#if STAGED_WEIGHTS
  for (uint i = THREAD; i < args.terms * (CHANNELS / 4); i += WORKGROUP_SIZE) {
    staged[i] = LOAD4(f32, weights, i * 4);
  }
  barrier();
#endif
  if (idle) return;

  uint overlap;
  const uvec4 pixel = locate_strip(g, item, args.height, overlap);

  [[unroll]] for (uint row = 0; row < ROWS; ++row) {
    [[unroll]] for (uint m = 0; m < CHANNELS; ++m)
      sums[row][m] = Values(0);
  }
  Spot window = window_of(g, pixel);
  window.offset += filter_group * g.inputs.value * g.source_channel_stride;
  uint term = 0;
  [[dont_unroll]] for (uint c = 0; c < g.inputs.value; ++c) {
    add_channel(g, window, weights, term);
    window.offset += g.source_channel_stride;
  }
  store_sums(g, pixel, overlap, filter_group, block * CHANNELS);
}
