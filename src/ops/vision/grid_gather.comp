// The source's gradient: each element finds its taps in the sorted list, and adds them in order.
#include "ops/resample/planes.glsl"

struct Args {
  Address gradient;  // (batch, channel, point)
  Address keys;
  Address order;
  Address weights;
  Address result;
  Steps gradient_steps;
  Steps result_steps;
  PlaneWalk walk;
  uint tap_count;
  uint points;
  uint taps_per_point;
};
#include "codegen/glsl/arguments.glsl"

uint first_tap_of(int key) {
  uint low = 0;
  for (uint high = args.tap_count; low < high;) {
    const uint middle = low + (high - low) / 2;
    if (LOAD(i32, args.keys, middle) < key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

void run(uint group) {
  Site site;
  if (!locate(group, args.walk, site)) return;
  const int key = int(site.batch * args.walk.columns.value) + site.at.x;
  const uvec4 planes = four_planes(args.gradient_steps, args.walk, site);
  vec4 sum = vec4(0.0);
  for (uint k = first_tap_of(key); k < args.tap_count && LOAD(i32, args.keys, k) == key; ++k) {
    const uint tap = uint(LOAD(i64, args.order, k));
    const uint point = tap / args.taps_per_point - site.batch * args.points;
    const uvec4 i = planes + point * args.gradient_steps.space.x;
    sum = fma(GATHER4(X, args.gradient, i), vec4(LOAD(f32, args.weights, tap)), sum);
  }
  const uvec4 i =
      four_planes(args.result_steps, args.walk, site) + offset_of(args.result_steps, site.at);
  SCATTER4(X, args.result, i, sum)
}
