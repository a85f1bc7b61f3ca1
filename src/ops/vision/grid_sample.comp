// Samples images or volumes at a grid of points. With BACKWARD it gives the grid's gradient
// instead, and lists each point's taps for grid_gather.comp.
#include "ops/resample/cubic.glsl"
#include "ops/resample/planes.glsl"

// The twins of GridFilter and GridBorder in grid_sample.h.
#define LINEAR 0
#define NEAREST 1
#define CUBIC 2
#define ZEROS 0
#define REPLICATE 1
#define REFLECT 2

#define SIDE (FILTER == NEAREST ? 1 : FILTER == LINEAR ? 2 : 4)
#define LAYERS (HAS_DEPTH != 0 ? SIDE : 1)

struct Args {
  Address source;
  Address grid;
  Address samples;  // the result, or with BACKWARD its gradient
  Address grid_gradient;
  Address tap_keys;
  Address tap_weights;
  Steps source_steps;
  Steps sample_steps;
  PlaneWalk walk;
  ivec3 size;
  uint border;
  uint aligns_corners;
};
#include "codegen/glsl/arguments.glsl"

// Brings a position within the image, as the border demands. y is the derivative.
vec2 confine(float position, int size) {
  if (args.border == ZEROS) return vec2(position, 1.0);
  float slope = 1.0;
  if (args.border == REFLECT) {
    const float low = args.aligns_corners != 0 ? 0.0 : -0.5;
    const float span = float(size - int(args.aligns_corners));
    const float distance = abs(position - low);
    const float flips = span > 0.0 ? floor(distance / span) : 0.0;
    const float rest = fma(-flips, span, distance);
    const bool odd = fract(0.5 * flips) != 0.0;
    slope = position < low != odd ? -1.0 : 1.0;
    position = (odd ? span - rest : rest) + low;
  }
  if (!(position > 0.0)) return vec2(0.0);
  return position < float(size - 1) ? vec2(position, slope) : vec2(float(size - 1), 0.0);
}

// Along one axis. A tap outside the image is at -1.
struct Taps {
  ivec4 at;
  vec4 weights;
  vec4 slopes;
};

Taps taps_of(float coordinate, int size) {
  const float half_span = 0.5 * float(size - int(args.aligns_corners));
  vec2 position =
      vec2((coordinate + 1.0) * half_span - (args.aligns_corners != 0 ? 0.0 : 0.5), 1.0);
  if (FILTER != CUBIC) position = confine(position.x, size);
  const float base = FILTER == NEAREST ? roundEven(position.x) : floor(position.x);
  const float t = position.x - base;
  Taps taps = Taps(ivec4(-1), vec4(1.0), vec4(0.0));
  [[unroll]] for (int k = 0; k < SIDE; ++k) {
    const float at = FILTER == CUBIC ? confine(base + float(k - 1), size).x : base + float(k);
    if (at >= 0.0 && at < float(size)) taps.at[k] = min(int(at), size - 1);
    if (FILTER == LINEAR) {
      taps.weights[k] = k == 0 ? 1.0 - t : t;
      taps.slopes[k] = k == 0 ? -1.0 : 1.0;
    } else if (FILTER == CUBIC) {
      taps.weights[k] = cubic(t - float(k - 1), -0.75);
      taps.slopes[k] = cubic_slope(t - float(k - 1), -0.75);
    }
  }
  taps.slopes *= position.y * half_span;
  return taps;
}

#if BACKWARD
// The dot product, over the channels, of the gradient at the point with the source at a tap.
float agreement(Site site, ivec3 tap) {
  uint source = site.batch * args.source_steps.batch + offset_of(args.source_steps, tap);
  uint gradient = site.batch * args.sample_steps.batch + offset_of(args.sample_steps, site.at);
  float sum = 0.0;
  for (uint channel = 0; channel < args.walk.channels; ++channel) {
    sum = fma(LOAD(X, args.source, source), LOAD(X, args.samples, gradient), sum);
    source += args.source_steps.channel;
    gradient += args.sample_steps.channel;
  }
  return sum;
}
#endif

void run(uint group) {
  Site site;
  if (!locate(group, args.walk, site)) return;
  const uint layer = site.batch * args.walk.depth.value + site.at.z;
  const uint point =
      (layer * args.walk.rows.value + site.at.y) * args.walk.columns.value + site.at.x;
  const uint first = point * (2 + HAS_DEPTH);
  const Taps columns = taps_of(LOAD(X, args.grid, first), args.size.x);
  const Taps rows = taps_of(LOAD(X, args.grid, first + 1), args.size.y);
  const Taps layers = HAS_DEPTH != 0 ? taps_of(LOAD(X, args.grid, first + 2), args.size.z)
                                     : Taps(ivec4(0), vec4(1.0), vec4(0.0));
  vec4 sum = vec4(0.0);
  for (int k = 0; k < SIDE * SIDE * LAYERS; ++k) {
    const ivec3 which = ivec3(k % SIDE, k / SIDE % SIDE, k / (SIDE * SIDE));
    const ivec3 tap = ivec3(columns.at[which.x], rows.at[which.y], layers.at[which.z]);
    const vec3 w = vec3(columns.weights[which.x], rows.weights[which.y], layers.weights[which.z]);
    const bool inside = all(greaterThanEqual(tap, ivec3(0)));
#if BACKWARD
    if (args.tap_keys != 0) {
      const int key = ((int(site.batch) * args.size.z + tap.z) * args.size.y + tap.y) * args.size.x;
      STORE(i32, args.tap_keys, point * SIDE * SIDE * LAYERS + k, inside ? key + tap.x : -1);
      STORE(f32, args.tap_weights, point * SIDE * SIDE * LAYERS + k, w.x * w.y * w.z);
    }
    if (!inside || FILTER == NEAREST) continue;
    const vec3 slopes = vec3(columns.slopes[which.x], rows.slopes[which.y], layers.slopes[which.z]);
    sum.xyz += agreement(site, tap) * slopes * w.yzx * w.zxy;
#else
    if (!inside) continue;
    const uvec4 i =
        four_planes(args.source_steps, args.walk, site) + offset_of(args.source_steps, tap);
    sum = fma(GATHER4(X, args.source, i), vec4(w.x * w.y * w.z), sum);
#endif
  }
#if BACKWARD
  [[unroll]] for (uint k = 0; k < 2 + HAS_DEPTH; ++k)
    STORE(X, args.grid_gradient, first + k, sum[k]);
#else
  const uvec4 i =
      four_planes(args.sample_steps, args.walk, site) + offset_of(args.sample_steps, site.at);
  SCATTER4(X, args.samples, i, sum)
#endif
}
