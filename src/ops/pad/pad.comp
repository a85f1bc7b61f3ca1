// Reflection or replication padding, or with BACKWARD its transpose. Negative padding crops.
#include "ops/resample/planes.glsl"

struct Args {
  Address from;
  Address to;
  Steps from_steps;
  Steps to_steps;
  PlaneWalk walk;
  Axis axes[3];
  uint reflects;
};
#include "codegen/glsl/arguments.glsl"

#if BACKWARD
// The copies of a source element along one axis: a run of targets, and up to two mirror images.
struct Copies {
  int first;
  int run;
  ivec2 mirrored;
  int count;
};

Copies copies_of(Axis axis, int source) {
  const int last = axis.source_size - 1;
  ivec2 run = source + axis.padding + ivec2(0, 1);
  ivec2 mirrored = axis.padding + ivec2(0, 2 * last) - source;
  bool left = source != 0 && mirrored.x >= 0 && mirrored.x < axis.target_size;
  bool right = source != last && mirrored.y >= 0 && mirrored.y < axis.target_size;
  if (args.reflects == 0) {
    run = ivec2(source == 0 ? 0 : run.x, source == last ? axis.target_size : run.y);
    left = right = false;
  }
  run = clamp(run, 0, axis.target_size);
  const int count = run.y - run.x;
  return Copies(run.x, count, left ? mirrored : mirrored.yx, count + int(left) + int(right));
}

int copy_at(Copies copies, int i) {
  if (i < copies.run) return copies.first + i;
  return i == copies.run ? copies.mirrored.x : copies.mirrored.y;
}

vec4 read(uvec4 planes, ivec3 at) {
  const Copies columns = copies_of(args.axes[0], at.x);
  const Copies rows = copies_of(args.axes[1], at.y);
  const Copies layers = copies_of(args.axes[2], at.z);
  vec4 sum = vec4(0.0);
  for (int z = 0; z < layers.count; ++z) {
    for (int y = 0; y < rows.count; ++y) {
      for (int x = 0; x < columns.count; ++x) {
        const ivec3 copy = ivec3(copy_at(columns, x), copy_at(rows, y), copy_at(layers, z));
        const uvec4 i = planes + offset_of(args.from_steps, copy);
        sum += GATHER4(X, args.from, i);
      }
    }
  }
  return sum;
}
#else
int source_of(Axis axis, int target) {
  const int last = axis.source_size - 1;
  const int source = target - axis.padding;
  return clamp(args.reflects != 0 ? last - abs(last - abs(source)) : source, 0, last);
}

VALUE4(X) read(uvec4 planes, ivec3 at) {
  const ivec3 source = ivec3(source_of(args.axes[0], at.x), source_of(args.axes[1], at.y),
                             source_of(args.axes[2], at.z));
  const uvec4 i = planes + offset_of(args.from_steps, source);
  return GATHER4(X, args.from, i);
}
#endif

void run(uint group) {
  Site site;
  if (!locate(group, args.walk, site)) return;
  const VALUE4(X) values = read(four_planes(args.from_steps, args.walk, site), site.at);
  const uvec4 i = four_planes(args.to_steps, args.walk, site) + offset_of(args.to_steps, site.at);
  SCATTER4(X, args.to, i, values)
}
