// What each filter does along one axis:
//   taps_of(axis, target)        the sources that a target reads
//   weight_of(axis, taps, i)     the weight of one of them
//   targets_of(axis, source)     the targets that read a source

// The twin of Filter in resample.h.
#define BOX 0
#define ADAPTIVE_BOX 1
#define NEAREST 2
#define LINEAR 3
#define CUBIC 4
#define SMOOTH_LINEAR 5
#define SMOOTH_CUBIC 6

#define IS_BOX (FILTER <= ADAPTIVE_BOX)
#define IS_NORMALISED (IS_BOX || FILTER >= SMOOTH_LINEAR)

#include "ops/resample/cubic.glsl"

struct Taps {
  ivec2 range;
  float centre;
  float total;  // what the weighted sum is divided by
};

#if IS_BOX
#define ADAPTIVE (FILTER == ADAPTIVE_BOX)
#include "ops/resample/windows.glsl"

Taps taps_of(Axis axis, int target) {
  const ivec2 window = window_of(axis, target);
  const ivec2 inside = clamp(window, 0, axis.source_size);
  const int padded = min(window.y, axis.source_size + axis.padding) - window.x;
  return Taps(inside, 0.0, float(args.counts_padding != 0 ? padded : inside.y - inside.x));
}

float weight_of(Axis axis, Taps taps, int source) { return 1.0; }

#elif FILTER == NEAREST
#define REACH 0.0

Taps taps_of(Axis axis, int target) {
  const int source = min(int((float(target) + axis.shift) * axis.scale), axis.source_size - 1);
  return Taps(ivec2(source, source + 1), 0.0, 1.0);
}

float weight_of(Axis axis, Taps taps, int source) { return 1.0; }

#elif FILTER == LINEAR
#define REACH 1.0

Taps taps_of(Axis axis, int target) {
  if (axis.source_size == axis.target_size) return Taps(target + ivec2(0, 1), 0.0, 1.0);
  const float centre = max(fma(axis.scale, float(target) + axis.shift, -axis.shift), 0.0);
  const int first = min(int(centre), axis.source_size - 1);
  return Taps(ivec2(first, min(first + 2, axis.source_size)), centre - float(first), 1.0);
}

float weight_of(Axis axis, Taps taps, int source) {
  if (taps.range.y - taps.range.x == 1) return 1.0;
  return source == taps.range.x ? 1.0 - taps.centre : taps.centre;
}

#elif FILTER == CUBIC
#define REACH 2.0

Taps taps_of(Axis axis, int target) {
  const float centre =
      min(fma(axis.scale, float(target) + axis.shift, -axis.shift), float(axis.source_size));
  const ivec2 ends = clamp(int(floor(centre)) + ivec2(-1, 2), 0, axis.source_size - 1);
  return Taps(ends + ivec2(0, 1), centre, 1.0);
}

// An element at the edge also stands in for the taps beyond it.
float weight_of(Axis axis, Taps taps, int source) {
  const int nearest = int(floor(taps.centre));
  const int first = source == 0 ? nearest - 1 : source;
  const int last = source == axis.source_size - 1 ? nearest + 2 : source;
  float weight = 0.0;
  for (int i = first; i <= last; ++i) weight += cubic(float(i) - taps.centre, -0.75);
  return weight;
}

#else
// Antialiasing stretches the filter when it shrinks an image.
#define REACH ((FILTER == SMOOTH_LINEAR ? 1.0 : 2.0) * max(axis.scale, 1.0))

float weight_of(Axis axis, Taps taps, int source) {
  const float x = (float(source) - taps.centre + 0.5) / max(axis.scale, 1.0);
  return FILTER == SMOOTH_LINEAR ? max(1.0 - abs(x), 0.0) : cubic(x, -0.5);
}

Taps taps_of(Axis axis, int target) {
  const float centre = axis.scale * (float(target) + 0.5);
  const vec2 ends = clamp(centre + vec2(-REACH, REACH) + 0.5, 0.0, float(axis.source_size));
  Taps taps = Taps(min(ivec2(ends), axis.source_size), centre, 0.0);
  for (int i = taps.range.x; i < taps.range.y; ++i) taps.total += weight_of(axis, taps, i);
  if (taps.total == 0.0) taps.total = 1.0;
  return taps;
}
#endif

#if !IS_BOX
// Inverts the scale with a margin, then lets taps_of() decide, so that rounding cannot make the
// backward pass disagree with the forward one.
ivec2 targets_of(Axis axis, int source) {
  ivec2 range = ivec2(0, axis.target_size);
  if (axis.scale > 0.0) {
    const vec2 ends = (float(source) + vec2(-REACH, REACH + 1.0)) / axis.scale;
    const vec2 wider = ends * vec2(0.999999, 1.000001) + vec2(-1.0, 1.5);
    range = min(ivec2(clamp(wider, 0.0, 1073741824.0)), axis.target_size);
    if (source == axis.source_size - 1) range.y = axis.target_size;
  }
  while (range.x < range.y && taps_of(axis, range.x).range.y <= source) ++range.x;
  while (range.x < range.y && taps_of(axis, range.y - 1).range.x > source) --range.y;
  return range;
}
#endif
