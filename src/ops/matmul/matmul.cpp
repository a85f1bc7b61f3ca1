#include "ops/matmul/matmul.h"

#include <optional>
#include <utility>

#include "gpu/capabilities.h"
#include "ops/matmul/dots.h"
#include "ops/tile/plan.h"
#include "support/overrides.h"

namespace keel::ops {
namespace {

// One side of a product, as [batch, lines, k].
struct Factor {
  View view;
  bool along_k = true;
  std::optional<runtime::Scratch> copy;

  explicit Factor(const View& lines)
      : view(lines),
        along_k(lines.sizes[1] == 1 ||
                (lines.sizes[2] > 1 && lines.strides[2] <= lines.strides[1])) {}

  size_t inner() const { return along_k ? 2 : 1; }
  size_t outer() const { return along_k ? 1 : 2; }

  bool is_wide(int64_t width) const {
    const auto steps_evenly = [&](size_t dim) {
      return view.sizes[dim] == 1 || view.strides[dim] % width == 0;
    };
    return view.strides[inner()] == 1 && view.sizes[inner()] % width == 0 && steps_evenly(0) &&
           steps_evenly(outer()) && view.is_aligned(width * size_of(view.dtype));
  }

  // Replaces the view by an aligned copy whose rows are padded to a multiple of `width`.
  void widen(runtime::Stream& stream, int64_t width) {
    const View source = view.narrow(0, 0, view.strides[0] == 0 ? 1 : view.sizes[0]);
    const int64_t length = view.sizes[inner()];
    const int64_t padded = round_up(length, width);
    copy = stream.scratch(view.dtype, {source.sizes[0], view.sizes[outer()], padded});
    const View whole = along_k ? copy->view() : copy->view().transpose(1, 2);
    stream.copy(whole.narrow(inner(), 0, length), source);
    if (padded > length) stream.fill(whole.narrow(inner(), length, padded - length), 0);
    view = whole.expand({view.sizes[0], whole.sizes[1], whole.sizes[2]});
  }
};

// A copy pays when every element is then fetched by many tiles.
bool prepare(runtime::Stream& stream, Factor& factor, int64_t width, int64_t other_lines) {
  constexpr int64_t kLeastReuse = 256;
  constexpr int64_t kLeastElements = 64 * kKiB;
  constexpr int64_t kMostElements = 512 * kMiB;
  const int64_t elements = factor.view.numel();
  if (!factor.is_wide(width) && other_lines >= kLeastReuse && elements >= kLeastElements &&
      elements <= kMostElements) {
    factor.widen(stream, width);
  }
  return factor.is_wide(width);
}

void multiply_by_tiles(runtime::Stream& stream, Factor a, Factor b, const ProductOutput& output,
                       Precision precision) {
  const TileProblem problem{.dtype = a.view.dtype,
                            .m = a.view.sizes[1],
                            .n = b.view.sizes[1],
                            .k = a.view.sizes[2],
                            .batch = a.view.sizes[0],
                            .a_along_k = a.along_k,
                            .b_along_k = b.along_k,
                            .may_split = true,
                            .may_pair = precision == Precision::Paired};
  const TilePlan plan = plan_tiles(problem, stream.capabilities());
  const bool a_wide = prepare(stream, a, plan.width, problem.n);
  const bool b_wide = prepare(stream, b, plan.width, problem.m);
  with_splits(stream, plan.splits, output, [&](const ProductOutput& part) {
    codegen::Variant variant = plan.variant("ops/matmul/matmul.comp", a_wide, b_wide);
    define_output(variant, part);
    runtime::Launch launch = stream.launch(variant);
    bind_output(launch, part);
    launch.reads(a.view).reads(b.view);
    bind_strides(launch, a.view);
    bind_strides(launch, b.view);
    launch.arg(plan.grid()).u32(problem.batch).cost(plan.flops()).dispatch(plan.groups());
  });
}

bool suits_dots(const View& a, const View& b, const gpu::Capabilities& capabilities) {
  const int64_t m = a.sizes[1];
  const int64_t n = b.sizes[1];
  if (!is_real(a.dtype) || m == 1 || n == 1 || a.sizes[2] == 0 || m * n <= 64) return true;
  // A software driver takes longer to compile a tiled kernel than to run a small product.
  return capabilities.software && a.numel() * n <= overridable("matmul.most_dot_terms", 128 * kKiB);
}

ProductOutput transposed(ProductOutput output) {
  output.target = output.target.transpose(1, 2);
  if (output.addend) output.addend = output.addend->transpose(1, 2);
  return output;
}

void multiply(runtime::Stream& stream, const View& a, const View& b, const ProductOutput& output,
              Precision precision) {
  if (suits_dots(a, b, stream.capabilities())) {
    multiply_by_dots(stream, a, b, output);
  } else {
    multiply_by_tiles(stream, Factor(a), Factor(b), output, precision);
  }
}

}  // namespace

void matmul(runtime::Stream& stream, const View& a, const View& b, const ProductOutput& output,
            Precision precision) {
  const View& target = output.target;
  if (target.numel() == 0) return;
  // Stores run along n, so a column-major result is computed as the transposed product.
  if (target.sizes[1] > 1 && target.strides[1] < target.strides[2]) {
    multiply(stream, b.transpose(1, 2), a, transposed(output), precision);
  } else {
    multiply(stream, a, b.transpose(1, 2), output, precision);
  }
}

}  // namespace keel::ops
