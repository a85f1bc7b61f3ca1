// The largest element of each window, and its index within its plane.
//
// WINDOW is the side of a small square window, whose loads are then all issued at once, or 0.
#include "ops/resample/planes.glsl"
#include "ops/resample/windows.glsl"

struct Args {
  Address source;
  Address target;
  Address indices;
  Address samples;  // with FRACTIONAL: for each plane, an offset in [0, 1) for each axis
  Steps source_steps;
  Steps target_steps;
  Steps index_steps;
  PlaneWalk walk;
  Axis axes[3];
};
#include "codegen/glsl/arguments.glsl"

// The first and last elements that a target reads along one axis.
ivec2 ends_of(Axis axis, int target, Site site, uint dimension) {
#if FRACTIONAL
  // Rounded as on the CPU, which computes positions in the tensor's own type.
  const uint plane = site.batch * args.walk.channels + site.channel;
  const float offset = LOAD(X, args.samples, plane * (2 + HAS_DEPTH) + dimension);
  const float scale = ROUND(X, axis.scale);
  const float moved = ROUND(X, ROUND(X, float(target)) + offset);
  const int last = axis.source_size - axis.window;
  const int start = int(ROUND(X, moved * scale)) - int(ROUND(X, offset * scale));
  return (target == axis.target_size - 1 ? last : clamp(start, 0, last)) +
         ivec2(0, axis.window - 1);
#else
  ivec2 ends = window_of(axis, target) - ivec2(0, 1);
  if (WINDOW != 0) return clamp(ends, 0, axis.source_size - 1);
  if (ends.x < 0) ends.x += int(ceil_div(uint(-ends.x), uint(axis.dilation))) * axis.dilation;
  return ivec2(ends.x, min(ends.y, axis.source_size - 1));
#endif
}

int index_of(ivec3 at) {
  return (at.z * args.axes[1].source_size + at.y) * args.axes[0].source_size + at.x;
}

VALUE(X) best;
int best_index;

// As on the CPU, the first of equal elements wins, but the last NaN.
void consider(uint plane, ivec3 at) {
  const VALUE(X) value = LOAD(X, args.source, plane + offset_of(args.source_steps, at));
#if IS_REAL(X)
  const bool wins = value > best || isnan(value);
#else
  const bool wins = value > best;
#endif
  best = wins ? value : best;
  best_index = wins ? index_of(at) : best_index;
}

void run(uint group) {
  Site site;
  if (!locate(group, args.walk, site)) return;
  const ivec2 columns = ends_of(args.axes[0], site.at.x, site, 2 * HAS_DEPTH);
  const ivec2 rows = ends_of(args.axes[1], site.at.y, site, 1);
  const ivec2 layers = HAS_DEPTH != 0 ? ends_of(args.axes[2], site.at.z, site, 0) : ivec2(0);
  const uint plane = plane_of(args.source_steps, site);

#if IS_REAL(X)
  best = -INF;
#else
  best = min(ROUND(X, VALUE(X)(1) << (8 * SIZE(X) - 1)), VALUE(X)(0));
#endif
  best_index = index_of(ivec3(columns.x, rows.x, layers.x));
#if WINDOW
  // A window cut by an edge reads its last row or column again, which changes nothing.
  [[unroll]] for (int y = 0; y < WINDOW; ++y) {
    [[unroll]] for (int x = 0; x < WINDOW; ++x) {
      consider(plane, ivec3(min(columns.x + x, columns.y), min(rows.x + y, rows.y), 0));
    }
  }
#else
  for (int z = layers.x; z <= layers.y; z += args.axes[2].dilation) {
    for (int y = rows.x; y <= rows.y; y += args.axes[1].dilation) {
      for (int x = columns.x; x <= columns.y; x += args.axes[0].dilation) {
        consider(plane, ivec3(x, y, z));
      }
    }
  }
#endif
  STORE(X, args.target, plane_of(args.target_steps, site) + offset_of(args.target_steps, site.at),
        best);
  STORE(i64, args.indices, plane_of(args.index_steps, site) + offset_of(args.index_steps, site.at),
        best_index);
}
