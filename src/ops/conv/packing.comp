// Reorders a filter: see packing.h. A thread writes one element.

struct Args {
  Address weights;
  Address packed;
  uint count;
  uint outputs;
  uint flipped;
  uint group_stride;
  uint output_stride;
  uint input_stride;
  uvec3 tap_strides;  // outermost first
  Divisor block_outputs;
  Divisor block_inputs;
  Divisor taps_x, taps_y, taps_z;
  Divisor input_blocks;
  Divisor output_blocks;
};
#include "codegen/glsl/arguments.glsl"

uint peel_tap(inout uint index, Divisor taps) {
  const uint tap = peel(index, taps);
  return args.flipped != 0 ? taps.value - 1 - tap : tap;
}

void run(uint group) {
  const uint index = group * WORKGROUP_SIZE + THREAD;
  if (index >= args.count) return;
  uint rest = index;
  uint m = peel(rest, args.block_outputs);
  uint c = peel(rest, args.block_inputs);
  uint offset = peel_tap(rest, args.taps_x) * args.tap_strides[2];
  offset += peel_tap(rest, args.taps_y) * args.tap_strides[1];
  offset += peel_tap(rest, args.taps_z) * args.tap_strides[0];
  c += peel(rest, args.input_blocks) * args.block_inputs.value;
  m += peel(rest, args.output_blocks) * args.block_outputs.value;
  offset += rest * args.group_stride + m * args.output_stride + c * args.input_stride;
  float value = 0;
  if (m < args.outputs) value = LOAD(IN, args.weights, offset);
  STORE(OUT, args.packed, index, value);
}
