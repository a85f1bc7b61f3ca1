// Part of a filter's gradient. A workgroup takes TERMS terms of LANES output channels, shares one
// split's pixels among its threads, and adds up what they found.

#include "ops/conv/geometry.glsl"

struct Args {
  Address source;
  Address gradient;
  Address partials;
  Geometry geometry;
  uint pixels;
  uint pixels_per_split;
  uint channels;
  uint terms;
  uint channels_last;
  Divisor term_blocks;
  Divisor channel_blocks;
};
#include "codegen/glsl/arguments.glsl"

shared float totals[TERMS][WORKGROUP_SIZE];

void sum_pixels(Geometry g, uint split, uint channel, uint first_term) {
  Spot taps[TERMS];
  float sums[TERMS];
  [[unroll]] for (uint i = 0; i < TERMS; ++i) {
    const uint term = min(first_term + i, args.terms - 1);
    taps[i] = locate_term(g, channel / g.outputs, term, args.channels_last != 0);
    sums[i] = 0;
  }
  const uint first = split * args.pixels_per_split;
  const uint count = min(args.pixels_per_split, args.pixels - first);
  for (uint p = THREAD / LANES; p < count; p += WORKGROUP_SIZE / LANES) {
    const uvec4 pixel = locate_pixel(g, first + p);
    const Spot window = window_of(g, pixel);
    const float gradient =
        LOAD(IN, args.gradient, target_offset(g, pixel) + channel * g.target_channel_stride);
    float values[TERMS];
    [[unroll]] for (uint i = 0; i < TERMS; ++i) {
      values[i] =
          load_source(args.source, g, window.at + taps[i].at, window.offset + taps[i].offset);
    }
    [[unroll]] for (uint i = 0; i < TERMS; ++i)
      sums[i] = fma(gradient, values[i], sums[i]);
  }
  [[unroll]] for (uint i = 0; i < TERMS; ++i)
    totals[i][THREAD] = sums[i];
}

void run(uint group) {
  const uint first_term = peel(group, args.term_blocks) * TERMS;
  const uint channel = peel(group, args.channel_blocks) * LANES + THREAD % LANES;
  sum_pixels(args.geometry, group, min(channel, args.channels - 1), first_term);
  for (uint distance = WORKGROUP_SIZE / 2; distance >= LANES; distance /= 2) {
    barrier();
    if (THREAD < distance) {
      [[unroll]] for (uint i = 0; i < TERMS; ++i)
        totals[i][THREAD] += totals[i][THREAD + distance];
    }
  }
  if (THREAD >= LANES || channel >= args.channels) return;
  const uint row = (group * args.channels + channel) * args.terms;
  for (uint i = 0; i < min(TERMS, args.terms - first_term); ++i) {
    STORE(f32, args.partials, row + first_term + i, totals[i][THREAD]);
  }
}
