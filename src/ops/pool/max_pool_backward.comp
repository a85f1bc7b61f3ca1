// Each thread owns two rows of four source elements, and visits the windows that touch them.
#include "ops/resample/planes.glsl"
#include "ops/resample/windows.glsl"

struct Args {
  Address gradient;
  Address indices;
  Address result;
  Address fault;
  Steps gradient_steps;
  Steps index_steps;
  Steps result_steps;
  PlaneWalk walk;
  Axis axes[3];
  Divisor width;
  Divisor height;
  uint vector_rows;
};
#include "codegen/glsl/arguments.glsl"

ivec2 targets_of_run(Axis axis, int first, int count) {
  return ivec2(targets_of(axis, first).x,
               targets_of(axis, min(first + count, axis.source_size) - 1).y);
}

bool spans(Axis axis, int target, uint source) {
  const ivec2 window = window_of(axis, target);
  return int(source) >= window.x && int(source) < window.y;
}

// Whether dilation steps over the whole source. The index of such a window means nothing.
bool misses(Axis axis, int target) {
  const int first = window_of(axis, target).x;
  const int gap = first < 0 ? int(uint(-first) % uint(axis.dilation)) : 0;
  return gap != 0 && axis.dilation - gap >= axis.source_size;
}

// No thread would pick up the gradient of an index that is outside its window.
void check_index(int64_t index, ivec3 at) {
  const int size = args.axes[0].source_size * args.axes[1].source_size * args.axes[2].source_size;
  uint rest = uint(index);
  const uint x = peel(rest, args.width);
  const uint y = HAS_DEPTH != 0 ? peel(rest, args.height) : rest;
  if (uint64_t(index) < uint(size) && spans(args.axes[0], at.x, x) &&
      spans(args.axes[1], at.y, y) && (HAS_DEPTH == 0 || spans(args.axes[2], at.z, rest))) {
    return;
  }
  if (misses(args.axes[0], at.x) || misses(args.axes[1], at.y) || misses(args.axes[2], at.z))
    return;
  report_bad_index(args.fault, index, int64_t(size));
}

void run(uint group) {
  Site site;
  if (!locate(group, args.walk, site)) return;
  const ivec3 corner = site.at * ivec3(4, 2, 1);
  const int width = args.axes[0].source_size;
  const int height = args.axes[1].source_size;
  const ivec2 columns = targets_of_run(args.axes[0], corner.x, 4);
  const ivec2 rows = targets_of_run(args.axes[1], corner.y, 2);
  const ivec2 layers = HAS_DEPTH != 0 ? targets_of(args.axes[2], corner.z) : ivec2(0, 1);
  const ivec4 own = (corner.z * height + corner.y) * width + corner.x + ivec4(0, 1, 2, 3);
  const uint gradient_plane = plane_of(args.gradient_steps, site);
  const uint index_plane = plane_of(args.index_steps, site);

  vec4 sums[2] = {vec4(0.0), vec4(0.0)};
  for (int z = layers.x; z < layers.y; ++z) {
    for (int y = rows.x; y < rows.y; ++y) {
      for (int x = columns.x; x < columns.y; ++x) {
        const ivec3 at = ivec3(x, y, z);
        const int64_t stored =
            LOAD(i64, args.indices, index_plane + offset_of(args.index_steps, at));
        const float gradient =
            LOAD(X, args.gradient, gradient_plane + offset_of(args.gradient_steps, at));
        check_index(stored, at);
        const ivec4 index = ivec4(stored);
        sums[0] = mix(sums[0], sums[0] + gradient, equal(index, own));
        sums[1] = mix(sums[1], sums[1] + gradient, equal(index - width, own));
      }
    }
  }
  [[unroll]] for (int y = 0; y < 2; ++y) {
    if (corner.y + y == height) return;
    const uint i =
        plane_of(args.result_steps, site) + offset_of(args.result_steps, corner + ivec3(0, y, 0));
    STORE_COLUMNS(X, args.result, i, args.result_steps.space.x, corner.x, width,
                  args.vector_rows != 0, sums[y])
  }
}
