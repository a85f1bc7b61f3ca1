// A correlation as the product of a packed filter and the source's windows.
//
// k is (input / TAP_RUN, tap, input % TAP_RUN). Where TAP_RUN is TILE_K a whole step shares one
// tap, so a thread decodes it and checks its bounds once. Pixels are the columns, or with
// TARGET_LAST the rows.

#include "codegen/glsl/hooks.glsl"
#include "ops/conv/windows.glsl"

struct Args {
  Address source;
  Address weights;
  Address bias;
  Address target;
  Geometry geometry;
  TileGrid grid;
  uint pixels;
  uint weights_extent;
};
#include "codegen/glsl/arguments.glsl"

#if TARGET_LAST
#define OF_SOURCE(name) name##_a
#define OF_FILTER(name) name##_b
#define CursorA SourceCursor
#define CursorB uint
#define SOURCE_WIDTH A_WIDTH
#define FILTER_PITCH args.grid.n
#else
#define OF_SOURCE(name) name##_b
#define OF_FILTER(name) name##_a
#define CursorA uint
#define CursorB SourceCursor
#define SOURCE_WIDTH B_WIDTH
#define FILTER_PITCH args.grid.m
#endif

const uint SOURCE_PIXELS = SOURCE_LAST != 0 ? 1 : SOURCE_WIDTH;  // in a piece

// A thread stores four neighbouring columns. Where it must do so one by one, they are pixels that
// lie eight apart, so that each store of eight neighbouring threads fills whole cache sectors.
uint pixel_of(uint line) {
  const bool interleaved = TARGET_LAST == 0 && OUT_WIDE == 0 && SOURCE_PIXELS == 1;
  return interleaved ? (line & ~31u) + line % 4 * 8 + line / 4 % 8 : line;
}

uint OF_FILTER(open)(uint line, uint k) {
  return (tile.batch * args.grid.k + k) * FILTER_PITCH + line;
}
Piece OF_FILTER(fetch)(uint offset) {
  return load_wide(readable_address(args.weights, offset, args.weights_extent));
}
void OF_FILTER(advance)(inout uint offset) { offset += TILE_K * FILTER_PITCH; }

struct SourceCursor {
  Spot window;
  uint run;  // within the step
};

SourceCursor OF_SOURCE(open)(uint line, uint k) {
  const uint pixel = min(pixel_of(line), args.pixels - SOURCE_PIXELS);
  Spot window = window_of(args.geometry, locate_pixel(args.geometry, pixel));
  window.offset +=
      (tile.batch * args.geometry.inputs.value + k % TAP_RUN) * args.geometry.source_channel_stride;
  return SourceCursor(window, k % TILE_K / TAP_RUN);
}

Piece OF_SOURCE(fetch)(SourceCursor cursor) {
  uint run = tile.k / TAP_RUN + (TAP_RUN == TILE_K ? 0 : cursor.run);
  Spot tap = peel_tap(args.geometry, run);
  tap.offset += run * TAP_RUN * args.geometry.source_channel_stride;
  return fetch_tap(args.source, args.geometry, cursor.window, tap, SOURCE_WIDTH);
}

void OF_SOURCE(advance)(inout SourceCursor cursor) {}

const uint NO_PIXEL = ~0u;

uint find_offset(uint line) {
  const uint pixel = pixel_of(line);
  const uint offset = target_offset(args.geometry, locate_pixel(args.geometry, pixel));
  return pixel < args.pixels ? offset + tile.split * args.geometry.target_extent : NO_PIXEL;
}

float find_bias(uint channel) {
  const uint outputs = args.geometry.outputs;
  return load_bias(args.bias, args.geometry, tile.batch * outputs + min(channel, outputs - 1));
}

#if CORE == CORE_DIRECT
void prepare_stores() {}
#define offset_at find_offset
#define bias_at find_bias
#else
// Worked out once for the tile, since store_result() runs many times for each line.
const uint TILE_PIXELS = TARGET_LAST != 0 ? TILE_M : TILE_N;
const uint TILE_CHANNELS = TARGET_LAST != 0 ? TILE_N : TILE_M;
shared uint offsets[TILE_PIXELS];
shared float biases[TILE_CHANNELS];

uvec2 first_pixel_and_channel() {
  return TARGET_LAST != 0 ? uvec2(tile.m, tile.n) : uvec2(tile.n, tile.m);
}

// The product's first barrier publishes these.
void prepare_stores() {
  const uvec2 first = first_pixel_and_channel();
  for (uint i = THREAD; i < TILE_PIXELS; i += WORKGROUP_SIZE) offsets[i] = find_offset(first.x + i);
  for (uint i = THREAD; i < TILE_CHANNELS; i += WORKGROUP_SIZE) biases[i] = find_bias(first.y + i);
}

uint offset_at(uint line) { return offsets[line - first_pixel_and_channel().x]; }
float bias_at(uint channel) { return biases[channel - first_pixel_and_channel().y]; }
#endif

void store_result(uint m, uint n, vec4 sums) {
  uvec4 targets;
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    const uint channel = TARGET_LAST != 0 ? n + i : m;
    const uint offset = offset_at(TARGET_LAST != 0 ? m : n + i);
    const uint plane =
        (tile.batch * args.geometry.outputs + channel) * args.geometry.target_channel_stride;
    targets[i] = offset != NO_PIXEL && channel < args.geometry.outputs ? offset + plane : NO_PIXEL;
    sums[i] += bias_at(channel);
  }
#if OUT_WIDE
  if (targets.x != NO_PIXEL) OUTPUT4(OUT, args.target, targets.x, sums);
#else
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    if (targets[i] != NO_PIXEL) OUTPUT(OUT, args.target, targets[i], sums[i]);
  }
#endif
}

#include "ops/tile/product.glsl"

void run(uint group) {
  locate_tile(args.grid, group);
  prepare_stores();
  multiply_tile(args.grid, group);
}
