#include "ops/matmul/grouped.h"

#include <algorithm>

#include "ops/matmul/factor.h"
#include "ops/tile/plan.h"

namespace keel::ops {
namespace {

enum class Divided : uint8_t { Rows, Depth };

// Views have a leading dimension, of size 1 where the groups share them.
void multiply_groups(runtime::Stream& stream, Divided divided, const Factor& a, const Factor& b,
                     const View& ends, const View& target, Precision precision) {
  if (target.numel() == 0) return;
  const int64_t groups = ends.numel();
  const int64_t m = a.view.sizes[1];
  const int64_t n = b.view.sizes[1];
  const int64_t k = std::min(a.view.sizes[2], b.view.sizes[2]);
  const bool by_rows = divided == Divided::Rows;
  if (groups == 0 || k == 0) {
    stream.fill(target, 0);
    return;
  }
  // The tile is chosen as if the groups were equal.
  const TilePlan plan = plan_tiles({.dtype = a.view.dtype,
                                    .m = by_rows ? ceil_div(m, groups) : m,
                                    .n = n,
                                    .k = by_rows ? k : ceil_div(k, groups),
                                    .batch = groups,
                                    .a_along_k = a.along_k,
                                    .b_along_k = b.along_k,
                                    .may_pair = precision == Precision::Paired},
                                   stream.capabilities());
  // A group may start anywhere, so no wide piece can lie along the divided dimension.
  const bool a_wide = a.is_wide(plan.width) && a.along_k == by_rows;
  const bool b_wide = b.is_wide(plan.width) && (by_rows || !b.along_k);
  const ProductOutput output{.target = target};
  codegen::Variant variant = plan.variant("ops/matmul/grouped.comp", a_wide, b_wide);
  define_output(variant.define("BY_ROWS", by_rows), output, plan.unrolls_stores());
  runtime::Launch launch = stream.launch(variant);
  bind_output(launch, output);
  launch.reads(a.view).reads(b.view).reads(ends).checks_indices("_grouped_mm");
  bind_strides(launch, a.view);
  bind_strides(launch, b.view);
  launch.u32(m).u32(n).u32(k).u32(groups).cost(plan.flops());
  // Each group's last tile of rows may be partial.
  const int64_t tiles_m = ceil_div(m, plan.shape.m);
  launch.dispatch((by_rows ? tiles_m + groups : tiles_m * groups) * ceil_div(n, plan.shape.n));
}

}  // namespace

void matmul_by_rows(runtime::Stream& stream, const View& a, const View& b, const View& ends,
                    const View& target, Precision precision) {
  multiply_groups(stream, Divided::Rows, Factor(a.unsqueeze(0)), Factor(b.transpose(1, 2)), ends,
                  target.unsqueeze(0), precision);
}

void matmul_by_depth(runtime::Stream& stream, const View& a, const View& b, const View& ends,
                     const View& target, Precision precision) {
  multiply_groups(stream, Divided::Depth, Factor(a.unsqueeze(0)),
                  Factor(b.transpose(0, 1).unsqueeze(0)), ends, target, precision);
}

}  // namespace keel::ops
