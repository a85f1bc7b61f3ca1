#include "ops/matmul/matmul.h"

#include <algorithm>

#include "gpu/capabilities.h"
#include "ops/matmul/bytes.h"
#include "ops/matmul/dots.h"
#include "ops/matmul/factor.h"
#include "ops/matmul/few_rows.h"
#include "ops/matmul/halves.h"
#include "ops/tile/plan.h"
#include "support/overrides.h"

namespace keel::ops {
namespace {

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
  const bool a_wide = a.widen(stream, plan.width, problem.n);
  const bool b_wide = b.widen(stream, plan.width, problem.m);
  with_splits(stream, plan.splits, output, [&](const ProductOutput& part) {
    codegen::Variant variant = plan.variant("ops/matmul/matmul.comp", a_wide, b_wide);
    define_output(variant, part, plan.unrolls_stores());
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

bool suits_tiles(const View& a, const View& b) {
  return std::min({a.sizes[1], b.sizes[1], a.sizes[2]}) > kMostFewRows;
}

ProductOutput transposed(ProductOutput output) {
  output.target = output.target.transpose(1, 2);
  if (output.addend) output.addend = output.addend->transpose(1, 2);
  return output;
}

// On a software driver the Direct core is as good, and saves a compile.
bool has_few_rows(const View& a, const View& b, const gpu::Capabilities& capabilities) {
  // Smaller matrices would leave most of a workgroup idle.
  constexpr int64_t kFewestColumns = 32;
  constexpr int64_t kLeastDepth = 32;
  // Matrix cores multiply a tile's padding faster than FMA units do more rows than this.
  constexpr int64_t kMostBesideMatrixCores = 4;
  const int64_t usual =
      capabilities.matrix_shape(a.dtype) != nullptr ? kMostBesideMatrixCores : kMostFewRows;
  const int64_t most = overridable("matmul.most_few_rows", capabilities.software ? 0 : usual);
  return is_real(a.dtype) && a.sizes[1] <= std::min(most, kMostFewRows) &&
         b.sizes[1] >= kFewestColumns && a.sizes[2] >= kLeastDepth;
}

void multiply(runtime::Stream& stream, const View& a, const View& b, const ProductOutput& output,
              Precision precision) {
  if (has_few_rows(a, b, stream.capabilities())) {
    multiply_few_rows(stream, a, b, output);
  } else if (has_few_rows(b, a, stream.capabilities())) {
    multiply_few_rows(stream, b, a, transposed(output));
  } else if (a.dtype == DType::I8 && output.target.dtype == DType::I32 && suits_tiles(a, b)) {
    multiply_bytes(stream, a, b, output.target);
  } else if (suits_dots(a, b, stream.capabilities())) {
    multiply_by_dots(stream, a, b, output);
  } else {
    multiply_by_tiles(stream, Factor(a), Factor(b), output, precision);
  }
}

}  // namespace

void matmul(runtime::Stream& stream, const View& a, const View& b, const ProductOutput& output,
            Precision precision) {
  const View& target = output.target;
  if (target.numel() == 0 || multiplies_in_halves(stream, a, b, output, precision)) return;
  // Stores run along n, so a column-major result is computed as the transposed product.
  if (target.sizes[1] > 1 && target.strides[1] < target.strides[2]) {
    multiply(stream, b.transpose(1, 2), a, transposed(output), precision);
  } else {
    multiply(stream, a, b.transpose(1, 2), output, precision);
  }
}

}  // namespace keel::ops
