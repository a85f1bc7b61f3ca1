// Adds up overlapping patches. The patches' depth is the position within the window.
#include "ops/resample/planes.glsl"

#define ADAPTIVE 0
#include "ops/resample/windows.glsl"

struct Args {
  Address patches;
  Address image;
  Steps patch_steps;
  Steps image_steps;
  PlaneWalk walk;
  Axis axes[3];
};
#include "codegen/glsl/arguments.glsl"

// Where `source` lies in the target's window, or -1 if dilation skips it.
int position_in(Axis axis, int target, int source) {
  const int distance = source - window_of(axis, target).x;
  return distance % axis.dilation == 0 ? distance / axis.dilation : -1;
}

void run(uint group) {
  Site site;
  if (!locate(group, args.walk, site)) return;
  const ivec2 columns = targets_of(args.axes[0], site.at.x);
  const ivec2 rows = targets_of(args.axes[1], site.at.y);
  const uvec4 planes = four_planes(args.patch_steps, args.walk, site);
  VALUE4(X) sum = VALUE4(X)(0);
  for (int y = rows.x; y < rows.y; ++y) {
    const int row = position_in(args.axes[1], y, site.at.y);
    for (int x = columns.x; x < columns.y && row >= 0; ++x) {
      const int column = position_in(args.axes[0], x, site.at.x);
      if (column < 0) continue;
      const ivec3 at = ivec3(x, y, row * args.axes[0].window + column);
      const uvec4 i = planes + offset_of(args.patch_steps, at);
      sum += GATHER4(X, args.patches, i);
    }
  }
  const uvec4 i =
      four_planes(args.image_steps, args.walk, site) + offset_of(args.image_steps, site.at);
  SCATTER4(X, args.image, i, sum)
}
