// Prepares RoIAlign's backward pass. The maps are cut into strips of four columns, and of four
// rows. For each region and strip, this finds the bins that reach the strip, and their weights.
#include "ops/vision/roi.glsl"

struct Args {
  Address regions;
  Address weights;  // (region, strip, bin): a vec4
  Address ranges;   // (region, strip): the first bin, and one past the last
  Address members;  // a set of regions for each strip, and then one for each image
  Address fault;
  Sampling sampling;
  ivec2 size;
  ivec2 bins;
  Divisor strips;
  uint images;
  uint set_words;
  uint count;
};
#include "codegen/glsl/arguments.glsl"

void join(uint set, uint region) {
  Bits32 word = Bits32(ADVANCE(i32, args.members, set * args.set_words + region / 32));
  atomicOr(word.value, 1u << (region % 32));
}

vec4 weights_of(Span span, int bin, int first) {
  const ivec4 own = first + ivec4(0, 1, 2, 3);
  const ivec2 samples = samples_between(span, bin, float(first - 1), float(first + 4));
  vec4 sum = vec4(0.0);
  for (int i = samples.x; i < samples.y; ++i) {
    const Sample point = sample_of(span, bin, i);
    if (!point.inside) continue;
    sum += vec4(equal(own, point.at.xxxx)) * point.weights.x;
    sum += vec4(equal(own, point.at.yyyy)) * point.weights.y;
  }
  return sum / float(max(span.samples, 1));
}

void run(uint group) {
  const uint pair = group * WORKGROUP_SIZE + THREAD;
  if (pair >= args.count) return;
  uint region = pair;
  const uint strip = peel(region, args.strips);
  const int image = image_of(args.regions, region, args.images, args.fault);
  if (image < 0) return;
  if (strip == 0) join(args.strips.value + uint(image), region);

  const uint column_strips = ceil_div(args.size.x, 4);
  const bool of_rows = strip >= column_strips;
  const int bins = of_rows ? args.bins.y : args.bins.x;
  const Span span = span_of(args.regions, region, uint(of_rows), args.sampling, bins,
                            of_rows ? args.size.y : args.size.x);
  const int first = 4 * int(of_rows ? strip - column_strips : strip);
  ivec2 range = ivec2(bins, 0);
  for (int bin = 0; bin < bins; ++bin) {
    const vec4 weights = weights_of(span, bin, first);
    if (weights != vec4(0.0)) range = ivec2(min(range.x, bin), bin + 1);
    if (range.y > 0) {
      STORE4(f32, args.weights, 4 * (pair * max(args.bins.x, args.bins.y) + bin), weights);
    }
  }
  if (range.y == 0) return;
  store_words2(ADVANCE(i64, args.ranges, pair), uvec2(range));
  join(strip, region);
}
