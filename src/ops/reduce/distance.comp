// Distances between rows, with a thread for each pair. With BACKWARD, their gradient, with a thread
// for each element of the first matrix. NORM names one of the sets of functions below.
#include "codegen/glsl/math.glsl"

struct Args {
  Address first;
  Address second;
  uint threads;
  uint rows;
  uint others;
  uint features;
  float order;
  uint condensed;
  Address distances;
#if BACKWARD
  Address grad_distances;
  Address grad_first;
#endif
};
#include "codegen/glsl/arguments.glsl"

// add_ takes in the magnitude of one difference, end_ gives the distance, and slope_ the derivative
// of a distance that is not zero by a magnitude that is not zero.
float add_count(float total, float gap) { return total + (isnan(gap) ? gap : float(gap != 0.0)); }
float end_count(float total) { return total; }
float slope_count(float gap, float whole) { return 0.0; }

float add_taxicab(float total, float gap) { return total + gap; }
float end_taxicab(float total) { return total; }
float slope_taxicab(float gap, float whole) { return 1.0; }

float add_euclidean(float total, float gap) { return fma(gap, gap, total); }
float end_euclidean(float total) { return m_sqrt(total); }
float slope_euclidean(float gap, float whole) { return m_div(gap, whole); }

float add_largest(float total, float gap) { return m_max(total, gap); }
float end_largest(float total) { return total; }
float slope_largest(float gap, float whole) { return float(gap == whole); }

float add_general(float total, float gap) { return total + m_pow(gap, args.order); }
float end_general(float total) { return m_pow(total, m_div(1.0, args.order)); }
float slope_general(float gap, float whole) { return m_pow(m_div(gap, whole), args.order - 1.0); }

// `row` counts through the whole batch.
uint place_of(uint row, uint other) {
  if (args.condensed == 0) return row * args.others + other;
  const uint low = min(row, other);
  return low * args.rows - low * (low + 1) / 2 + max(row, other) - low - 1;
}

float difference(uint row, uint other, uint feature) {
  const uint other_row = row / args.rows * args.others + other;
  return load_f32(args.first, row * args.features + feature) -
         load_f32(args.second, other_row * args.features + feature);
}

void run(uint group) {
  const uint index = group * WORKGROUP_SIZE + THREAD;
  if (index >= args.threads) return;
  float total = 0.0;
#if BACKWARD
  const uint row = index / args.features;
  for (uint other = 0; other < args.others; ++other) {
    if (args.condensed != 0 && other == row) continue;
    const float gap = difference(row, other, index % args.features);
    const float whole = load_f32(args.distances, place_of(row, other));
    const float slope = gap == 0.0 || whole == 0.0 ? 0.0 : PASTE(slope_, NORM)(abs(gap), whole);
    total =
        fma(gap < 0.0 ? -slope : slope, load_f32(args.grad_distances, place_of(row, other)), total);
  }
  store_f32(args.grad_first, index, total);
#else
  const uint row = index / args.others;
  const uint other = index % args.others;
  if (args.condensed != 0 && other <= row) return;
  for (uint feature = 0; feature < args.features; ++feature) {
    total = PASTE(add_, NORM)(total, abs(difference(row, other, feature)));
  }
  store_f32(args.distances, place_of(row, other), PASTE(end_, NORM)(total));
#endif
}
