// Where RoIAlign samples a region. A region is (image, left, top, right, bottom).
#include "codegen/glsl/math.glsl"

// The twin of RoiSampling in roi_align.h.
struct Sampling {
  float scale;
  int samples;
  uint aligned;
};

// A region along one axis.
struct Span {
  float start;
  float bin;
  int samples;  // in each bin
  int size;     // of the map
};

Span span_of(Address regions, uint region, uint axis, Sampling sampling, int bins, int size) {
  const float offset = sampling.aligned != 0 ? 0.5 : 0.0;
  const float start = LOAD(f32, regions, region * 5 + 1 + axis) * sampling.scale - offset;
  float extent = LOAD(f32, regions, region * 5 + 3 + axis) * sampling.scale - offset - start;
  if (sampling.aligned == 0) extent = max(extent, 1.0);
  const float bin = m_div(extent, float(bins));
  const int adaptive = bin > 0.0 ? int(ceil(min(bin, 1073741824.0))) : 0;
  return Span(start, bin, sampling.samples > 0 ? sampling.samples : adaptive, size);
}

// The samples of a bin that may fall between `low` and `high`. However large the region, that
// leaves few more than fit in between.
ivec2 samples_between(Span span, int bin, float low, float high) {
  if (span.samples <= 4 || span.bin < 0.5 * float(span.samples)) return ivec2(0, span.samples);
  const vec2 ends =
      (vec2(low, high) - (span.start + float(bin) * span.bin)) * (float(span.samples) / span.bin);
  const int first = ends.x > 1.0 ? int(min(ends.x, float(span.samples))) - 1 : 0;
  return ivec2(first, min(first + 2 * int(high - low) + 4, span.samples));
}

struct Sample {
  ivec2 at;
  vec2 weights;
  bool inside;
};

Sample sample_of(Span span, int bin, int i) {
  const float position =
      span.start + float(bin) * span.bin + (float(i) + 0.5) * span.bin / float(span.samples);
  const bool inside = position >= -1.0 && position <= float(span.size);
  const float kept = inside ? clamp(position, 0.0, float(span.size - 1)) : 0.0;
  const ivec2 at = min(int(kept) + ivec2(0, 1), span.size - 1);
  return Sample(at, vec2(1.0 - fract(kept), fract(kept)), inside);
}

// The region's image, or -1 after reporting one that does not exist.
int image_of(Address regions, uint region, uint images, Address fault) {
  const float image = LOAD(f32, regions, region * 5);
  if (image > -1.0 && image < float(images)) return int(image);
  report_bad_index(fault, int64_t(image), int64_t(images));
  return -1;
}
