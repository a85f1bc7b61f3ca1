#include "ops/matmul/halves.h"

#include <algorithm>
#include <array>
#include <optional>

#include "runtime/reach.h"

namespace keel::ops {
namespace {

using runtime::Half;

enum class Axis : uint8_t { Batch, M, N, K };
using Axes = std::array<Axis, 3>;

constexpr Axes kOfA{Axis::Batch, Axis::M, Axis::K};
constexpr Axes kOfB{Axis::Batch, Axis::K, Axis::N};
constexpr Axes kOfOutput{Axis::Batch, Axis::M, Axis::N};

constexpr codegen::Formula kScale{.name = "scale_product", .arity = 2, .real = "a * b"};
constexpr codegen::Formula kScaleAndAdd{
    .name = "scale_product_and_add", .arity = 4, .real = "fma(a, b, c * d)"};

struct Cut {
  Axis axis;
  int64_t size;

  View take(Half half, const View& view, const Axes& axes) const {
    const auto* found = std::ranges::find(axes, axis);
    return found == axes.end() ? view : half.of(view, found - axes.begin());
  }
};

std::optional<Cut> cut_for(const std::optional<View>& view, const Axes& axes) {
  if (!view || runtime::in_reach(*view)) return std::nullopt;
  const size_t dim = runtime::widest_dim(*view);
  return Cut{axes.at(dim), view->sizes[dim]};
}

// The halves are added up in fp32, and rounded once.
void add_up_halves(runtime::Stream& stream, const View& a, const View& b,
                   const ProductOutput& output, Precision precision) {
  const runtime::Scratch sum = stream.scratch(DType::F32, output.target.sizes);
  ProductOutput partial{.target = sum.view()};
  for (const Half half : runtime::halves(a.sizes[2])) {
    matmul(stream, half.of(a, 2), half.of(b, 1), partial, precision);
    partial.addend = sum.view();
  }
  if (output.addend) {
    stream.map(kScaleAndAdd, DType::F32, output.target,
               {sum.view(), output.alpha, *output.addend, output.beta});
  } else {
    stream.map(kScale, DType::F32, output.target, {sum.view(), output.alpha});
  }
}

}  // namespace

bool multiplies_in_halves(runtime::Stream& stream, const View& a, const View& b,
                          const ProductOutput& output, Precision precision) {
  std::optional<Cut> cut = cut_for(output.target, kOfOutput);
  if (!cut) cut = cut_for(output.addend, kOfOutput);
  if (!cut) cut = cut_for(a, kOfA);
  if (!cut) cut = cut_for(b, kOfB);
  if (!cut || (cut->axis == Axis::K && !is_real(a.dtype))) return false;
  if (cut->axis == Axis::K) {
    add_up_halves(stream, a, b, output, precision);
    return true;
  }
  for (const Half half : runtime::halves(cut->size)) {
    ProductOutput part = output;
    part.target = cut->take(half, output.target, kOfOutput);
    if (output.addend) part.addend = cut->take(half, *output.addend, kOfOutput);
    matmul(stream, cut->take(half, a, kOfA), cut->take(half, b, kOfB), part, precision);
  }
  return true;
}

}  // namespace keel::ops
