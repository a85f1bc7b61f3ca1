// Averages bilinear samples over each bin of each region.
#include "ops/resample/planes.glsl"
#include "ops/vision/roi.glsl"

struct Args {
  Address maps;
  Address regions;
  Address target;
  Address fault;
  Steps map_steps;
  Steps target_steps;
  PlaneWalk walk;
  Sampling sampling;
  ivec2 size;
  uint images;
};
#include "codegen/glsl/arguments.glsl"

vec4 interpolate_row(uvec4 row, Sample column) {
  const uvec4 left = row + uint(column.at.x) * args.map_steps.space.x;
  const uvec4 right = row + uint(column.at.y) * args.map_steps.space.x;
  return fma(GATHER4(X, args.maps, left), column.weights.xxxx,
             GATHER4(X, args.maps, right) * column.weights.y);
}

vec4 average_bin(uvec4 planes, uint region, ivec2 bin) {
  const Span across =
      span_of(args.regions, region, 0, args.sampling, int(args.walk.columns.value), args.size.x);
  const Span down =
      span_of(args.regions, region, 1, args.sampling, int(args.walk.rows.value), args.size.y);
  const ivec2 columns = samples_between(across, bin.x, -1.0, float(args.size.x));
  const ivec2 rows = samples_between(down, bin.y, -1.0, float(args.size.y));
  vec4 sum = vec4(0.0);
  for (int y = rows.x; y < rows.y; ++y) {
    const Sample row = sample_of(down, bin.y, y);
    if (!row.inside) continue;
    const uvec4 upper = planes + uint(row.at.x) * args.map_steps.space.y;
    const uvec4 lower = planes + uint(row.at.y) * args.map_steps.space.y;
    for (int x = columns.x; x < columns.y; ++x) {
      const Sample column = sample_of(across, bin.x, x);
      if (!column.inside) continue;
      sum = fma(interpolate_row(upper, column), row.weights.xxxx, sum);
      sum = fma(interpolate_row(lower, column), row.weights.yyyy, sum);
    }
  }
  return sum / max(float(across.samples) * float(down.samples), 1.0);
}

void run(uint group) {
  Site site;
  if (!locate(group, args.walk, site)) return;
  const int image = image_of(args.regions, site.batch, args.images, args.fault);
  vec4 values = vec4(0.0);
  if (image >= 0) {
    const Site source = Site(uint(image), site.channel, site.at);
    values = average_bin(four_planes(args.map_steps, args.walk, source), site.batch, site.at.xy);
  }
  const uvec4 i =
      four_planes(args.target_steps, args.walk, site) + offset_of(args.target_steps, site.at);
  SCATTER4(X, args.target, i, values)
}
