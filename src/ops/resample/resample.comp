// A separable linear filter, or with BACKWARD its transpose. Both gather.
#include "codegen/glsl/math.glsl"
#include "ops/resample/planes.glsl"

struct Args {
  Address from;
  Address to;
  Steps from_steps;
  Steps to_steps;
  PlaneWalk walk;
  Axis axes[3];
  uint counts_padding;
  int divisor;  // 0: each window's own total
};
#include "codegen/glsl/arguments.glsl"
#include "ops/resample/filters.glsl"

// What a thread reads along one axis.
Taps span_of(Axis axis, int own) {
#if BACKWARD
  return Taps(targets_of(axis, own), 0.0, 1.0);
#else
  return taps_of(axis, own);
#endif
}

// The weight of `other`, and the total that only the backward pass applies tap by tap.
vec2 factor_of(Axis axis, Taps span, int own, int other) {
#if BACKWARD
  const Taps taps = taps_of(axis, other);
  return vec2(weight_of(axis, taps, own), taps.total);
#else
  return vec2(weight_of(axis, span, other), 1.0);
#endif
}

float divisor_for(float total) { return args.divisor != 0 ? float(args.divisor) : total; }

#if IS_WIDE(X)
#define Sum i64vec4
Sum add_tap(Sum sum, i64vec4 values, vec2 factor) { return sum + values; }
Sum normalise(Sum sum, float total) { return sum / int64_t(divisor_for(total)); }
#else
#define Sum vec4
Sum add_tap(Sum sum, vec4 values, vec2 factor) {
#if BACKWARD && IS_NORMALISED
  factor.x = m_div(factor.x, divisor_for(factor.y));
#endif
  return fma(values, vec4(factor.x), sum);
}

Sum normalise(Sum sum, float total) {
#if !BACKWARD && IS_NORMALISED
  [[unroll]] for (uint k = 0; k < 4; ++k)
    sum[k] = m_div(sum[k], divisor_for(total));
#endif
  return sum;
}
#endif

void run(uint group) {
  Site site;
  if (!locate(group, args.walk, site)) return;
  const Taps columns = span_of(args.axes[0], site.at.x);
  const Taps rows = span_of(args.axes[1], site.at.y);
  const Taps layers =
      HAS_DEPTH != 0 ? span_of(args.axes[2], site.at.z) : Taps(ivec2(0, 1), 0.0, 1.0);
  const uvec4 planes = four_planes(args.from_steps, args.walk, site);

  // Adding to -0 changes nothing, so a copied element keeps its sign.
  Sum sum = Sum(FILTER == NEAREST && BACKWARD == 0 ? uintBitsToFloat(0x80000000u) : 0.0);
  for (int z = layers.range.x; z < layers.range.y; ++z) {
    const vec2 layer = HAS_DEPTH != 0 ? factor_of(args.axes[2], layers, site.at.z, z) : vec2(1.0);
    for (int y = rows.range.x; y < rows.range.y; ++y) {
      const vec2 row = layer * factor_of(args.axes[1], rows, site.at.y, y);
      for (int x = columns.range.x; x < columns.range.y; ++x) {
        const uvec4 i = planes + offset_of(args.from_steps, ivec3(x, y, z));
        sum = add_tap(sum, Sum(GATHER4(X, args.from, i)),
                      row * factor_of(args.axes[0], columns, site.at.x, x));
      }
    }
  }
  sum = normalise(sum, columns.total * rows.total * layers.total);
  const uvec4 i = four_planes(args.to_steps, args.walk, site) + offset_of(args.to_steps, site.at);
  SCATTER4(X, args.to, i, sum)
}
