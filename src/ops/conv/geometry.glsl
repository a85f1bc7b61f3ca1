// Which element of the source a pixel of the target and a tap of the filter meet.
//
// HAS_DEPTH is 0 if z is always 0, and PADDED is 0 if no tap falls outside the source. Coordinates
// and offsets wrap around where they are negative.

// The twin of Geometry in correlation.h.
struct Geometry {
  Divisor positions_x, positions_y, positions_z;
  Divisor taps_x, taps_y, taps_z;
  uvec3 sizes;
  uvec3 starts;
  uvec3 strides;
  uvec3 steps;
  uvec3 source_strides;
  uvec3 target_strides;
  uint source_extent;
  uint target_extent;
  uint source_batch_stride;
  uint source_channel_stride;
  uint target_batch_stride;
  uint target_channel_stride;
  Divisor inputs;
  uint outputs;
  uint has_bias;
};

// A place in the source, or the distance between two.
struct Spot {
  uvec3 at;
  uint offset;
};

uint offset_of(uvec3 at, uvec3 strides) {
  return at.x * strides.x + at.y * strides.y + (HAS_DEPTH != 0 ? at.z * strides.z : 0);
}

// As peel(), in half the instructions, since there are fewer than 2^31 pixels and terms.
uint peel_axis(inout uint index, Divisor size) {
  uint high, low;
  umulExtended(index, size.multiplier, high, low);
  const uint rest = (high + index) >> (findMSB(size.value - 1) + 1);
  const uint coordinate = index - rest * size.value;
  index = rest;
  return coordinate;
}

uvec3 peel_axes(inout uint index, Divisor x, Divisor y, Divisor z) {
  uvec3 at = uvec3(0);
  at.x = peel_axis(index, x);
  at.y = peel_axis(index, y);
  if (HAS_DEPTH != 0) at.z = peel_axis(index, z);
  return at;
}

// A pixel's x, y, z and sample.
uvec4 locate_pixel(Geometry g, uint pixel) {
  const uvec3 at = peel_axes(pixel, g.positions_x, g.positions_y, g.positions_z);
  return uvec4(at, pixel);
}

uint target_offset(Geometry g, uvec4 pixel) {
  return offset_of(pixel.xyz, g.target_strides) + pixel.w * g.target_batch_stride;
}

// What a pixel's first tap meets in the first channel.
Spot window_of(Geometry g, uvec4 pixel) {
  const uvec3 at = g.starts + pixel.xyz * g.strides;
  return Spot(at, offset_of(at, g.source_strides) + pixel.w * g.source_batch_stride);
}

// Takes the tap off an index in which it is innermost.
Spot peel_tap(Geometry g, inout uint index) {
  const uvec3 at = peel_axes(index, g.taps_x, g.taps_y, g.taps_z) * g.steps;
  return Spot(at, offset_of(at, g.source_strides));
}

// The tap and channel of an element in a row of a dense filter.
Spot locate_term(Geometry g, uint group, uint term, bool channels_last) {
  uint channel = channels_last ? peel(term, g.inputs) : 0;
  Spot tap = peel_tap(g, term);
  channel += group * g.inputs.value + term;
  tap.offset += channel * g.source_channel_stride;
  return tap;
}

bool is_inside(Geometry g, uvec3 at) {
  const bvec3 inside = lessThan(at, g.sizes);
  return PADDED == 0 || (HAS_DEPTH != 0 ? all(inside) : all(inside.xy));
}

// A software driver may run a load that all threads share although none of them takes its branch.
// So even the address of padding must be readable there, and so must that of an absent bias.
Address readable_address(Address base, uint offset, uint extent) {
  return ADVANCE(IN, base, IS_SOFTWARE != 0 && offset >= extent ? 0 : offset);
}

float load_source(Address source, Geometry g, uvec3 at, uint offset) {
  const Address address = readable_address(source, offset, g.source_extent);
  float value = 0;
  if (is_inside(g, at)) value = LOAD(IN, address, 0);
  return value;
}

float load_bias(Address bias, Geometry g, uint channel) {
  const float value = LOAD(IN, bias, channel * g.has_bias);
  return g.has_bias != 0 ? value : 0;
}
