#include "ops/matmul/bytes.h"

#include <algorithm>

#include "ops/matmul/factor.h"
#include "ops/tile/output.h"
#include "ops/tile/plan.h"

namespace keel::ops {
namespace {

// fp32 holds any sum of this many products of two bytes exactly.
constexpr int64_t kExactTerms = 1024;

}  // namespace

void multiply_bytes(runtime::Stream& stream, const View& a, const View& b, const View& target) {
  const int64_t k = a.sizes[2];
  Factor left(a);
  Factor right(b);
  TilePlan plan = plan_tiles({.family = "bytes",
                              .dtype = DType::F16,
                              .m = a.sizes[1],
                              .n = b.sizes[1],
                              .k = std::min(k, kExactTerms),
                              .batch = a.sizes[0],
                              .a_along_k = left.along_k,
                              .b_along_k = right.along_k},
                             stream.capabilities());
  const bool a_wide = left.widen(stream, plan.width, b.sizes[1]);
  const bool b_wide = right.widen(stream, plan.width, a.sizes[1]);
  ProductOutput output{.target = target};
  for (int64_t first = 0; first < k; first += kExactTerms) {
    plan.problem.k = std::min(k - first, kExactTerms);
    const auto part_of = [&](const View& view) {
      return view.narrow(2, first, std::min(view.sizes[2] - first, kExactTerms));
    };
    codegen::Variant variant = plan.variant("ops/matmul/bytes.comp", a_wide, b_wide);
    define_output(variant, output, true);
    runtime::Launch launch = stream.launch(variant);
    bind_output(launch, output);
    launch.reads(part_of(left.view)).reads(part_of(right.view));
    bind_strides(launch, left.view);
    bind_strides(launch, right.view);
    launch.arg(plan.grid()).u32(a.sizes[0]).cost(plan.flops()).dispatch(plan.groups());
    output.addend = target;
  }
}

}  // namespace keel::ops
