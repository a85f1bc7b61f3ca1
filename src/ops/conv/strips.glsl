// The source under a strip of ROWS pixels above each other.
//
// With a WINDOW above 1, that is the filter's height: one load of each source row then serves all
// the taps of a column. The geometry counts strips for positions, and windows for taps, along y.
#include "ops/conv/geometry.glsl"

// A value for each of the GROUPS neighbouring groups that a thread takes.
#if GROUPS == 4
#define Values vec4
vec4 load_values(Address source, Geometry g, uvec3 at, uint offset) {
  const Address address = readable_address(source, offset, g.source_extent);
  vec4 values = vec4(0);
  if (is_inside(g, at)) values = LOAD4(IN, address, 0);
  return values;
}
#else
#define Values float
#define load_values load_source
#endif

const uint SPAN = (ROWS - 1) * ROW_STRIDE + WINDOW;

// The first pixel. The last strip moves up rather than overhang, and leaves its first `overlap`
// rows to the one before.
uvec4 locate_strip(Geometry g, uint strip, uint height, out uint overlap) {
  uvec4 pixel = locate_pixel(g, strip);
  const uint top = pixel.y * ROWS;
  pixel.y = min(top, height - ROWS);
  overlap = top - pixel.y;
  return pixel;
}

// A row of the strip meets a tap of the window in values[row * ROW_STRIDE + tap].
void load_column(Address source, Geometry g, uvec3 top, uint offset, out Values values[SPAN]) {
  const uint pitch = WINDOW > 1 ? 1 : g.strides.y;
  [[unroll]] for (uint i = 0; i < SPAN; ++i) {
    values[i] = load_values(source, g, top + uvec3(0, i * pitch, 0),
                            offset + i * pitch * g.source_strides.y);
  }
}
