// Copies a tensor to the channels-last format, with `taps` neighbours in a row side by side in each
// pixel, and then zeros: see repacking.h. A thread writes WIDTH elements.

struct Args {
  Address source;
  Address target;
  uint batch_stride;
  uint channel_stride;
  uvec3 strides;  // outermost first
  uint row_length;
  uint start;  // these three wrap around where they are negative
  uint stride;
  uint step;
  uint taps;
  uint pixels;
  Divisor channels;
  Divisor pieces;  // in a pixel
  Divisor columns, rows, layers;
};
#include "codegen/glsl/arguments.glsl"

// Neighbouring threads take the same piece of RUN pixels, so both sides use whole cache sectors.
void run(uint group) {
  const uint index = group * WORKGROUP_SIZE + THREAD;
  uint rest = index / RUN;
  const uint piece = peel(rest, args.pieces);
  const uint pixel = rest * RUN + index % RUN;
  if (pixel >= args.pixels) return;
  rest = pixel;
  const uint first = args.start + peel(rest, args.columns) * args.stride;
  uint row = peel(rest, args.rows) * args.strides[1];
  row += peel(rest, args.layers) * args.strides[0];
  row += rest * args.batch_stride;

  uint tap = piece * WIDTH;
  uint channel = peel(tap, args.channels);
  uvec4 words = uvec4(0);
  [[unroll]] for (uint i = 0; i < WIDTH; ++i) {
    const uint x = first + tap * args.step;
    const bool inside = tap < args.taps && x < args.row_length;
    const uint offset = row + (inside ? x * args.strides[2] + channel * args.channel_stride : 0);
    const uint bits = PASTE(load_bits, SIZE(X))(ADVANCE(X, args.source, offset));
    words[i * SIZE(X) / 4] |= (inside ? bits : 0) << (i * SIZE(X) % 4 * 8);
    if (++channel == args.channels.value) channel = 0, ++tap;
  }
  const Address target = ADVANCE(X, args.target, (pixel * args.pieces.value + piece) * WIDTH);
#if WIDTH * SIZE(X) == 16
  store_words4(target, words);
#else
  store_words2(target, words.xy);
#endif
}
