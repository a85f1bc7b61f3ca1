#include "ops/matmul/few_rows.h"

#include <algorithm>

#include "gpu/capabilities.h"
#include "ops/matmul/factor.h"
#include "support/overrides.h"

namespace keel::ops {
namespace {

constexpr int64_t kThreads = 256;
constexpr int64_t kPieceBytes = 16;
// Enough loads in flight to keep a compute unit's memory busy.
constexpr int64_t kThreadsPerUnit = 512;
// Eight pieces are a whole cache line, and a team has a thread for each row's store.
constexpr int64_t kSmallestTeam = 8;
// A split costs a second dispatch, so each thread keeps at least this many loads.
constexpr int64_t kFewestLoadsInASplit = 32;

struct FewRowsPlan {
  int64_t threads = kThreads;
  int64_t team = 0;     // threads along the matrix's contiguous dimension
  int64_t width = 0;    // the elements that one loads at once
  int64_t columns = 0;  // of a workgroup
  int64_t stride = 0;   // the k that a workgroup covers with one load of each thread
  int64_t ahead = 1;    // the loads of each column that a thread has in flight
};

// A team takes two columns, and grows until the device is full.
FewRowsPlan plan_along_k(const View& b, int64_t wanted_threads) {
  FewRowsPlan plan{.threads = overridable("matmul.few_threads", kThreads),
                   .width = kPieceBytes / size_of(b.dtype)};
  const int64_t pieces = ceil_div(b.sizes[2], plan.width);
  const int64_t to_fill = ceil_div(wanted_threads, b.sizes[0] * ceil_div(b.sizes[1], 2));
  constexpr int64_t kUsualTeam = 32;  // the widest that adds up without shared memory on most GPUs
  const int64_t wanted = std::min(std::max(to_fill, std::min(pieces / 4, kUsualTeam)), pieces);
  plan.team = overridable("matmul.few_team",
                          std::clamp(next_power_of_two(wanted), kSmallestTeam, plan.threads));
  plan.columns = 2 * plan.threads / plan.team;
  plan.stride = plan.team * plan.width;
  plan.ahead = pieces > 2 * plan.team ? 2 : 1;
  return plan;
}

// A team takes neighbouring quads of columns, and narrows until the device is full.
FewRowsPlan plan_along_n(const View& b, int64_t rows, int64_t wanted_threads) {
  // Every sum passes through shared memory, of which 16 KiB leave room for other workgroups.
  FewRowsPlan plan{.threads = rows > 4 ? kThreads / 2 : kThreads, .width = 4};
  const int64_t quads = ceil_div(b.sizes[1], plan.width);
  const int64_t filling = b.sizes[0] * quads * plan.threads / wanted_threads;
  constexpr int64_t kNarrowest = 4;  // a sector of memory, in half precision
  const int64_t widest = std::min<int64_t>(plan.threads / rows, 32);
  plan.team = overridable("matmul.few_team", std::clamp(next_power_of_two(std::min(filling, quads)),
                                                        kNarrowest, widest));
  plan.columns = plan.team * plan.width;
  plan.stride = plan.threads / plan.team;
  plan.ahead = rows > 2 ? 4 : 8;
  return plan;
}

}  // namespace

void multiply_few_rows(runtime::Stream& stream, const View& a, const View& b,
                       const ProductOutput& output) {
  const Factor matrix(b);
  const int64_t rows = next_power_of_two(a.sizes[1]);
  const int64_t k = a.sizes[2];
  const int64_t wanted_threads = stream.capabilities().compute_units * kThreadsPerUnit;
  const FewRowsPlan plan =
      matrix.along_k ? plan_along_k(b, wanted_threads) : plan_along_n(b, rows, wanted_threads);
  const int64_t groups_in_row = ceil_div(b.sizes[1], plan.columns);
  const int64_t groups = b.sizes[0] * groups_in_row;
  const int64_t wanted_splits = overridable(
      "matmul.few_splits",
      std::min(wanted_threads / (groups * plan.threads), k / (plan.stride * kFewestLoadsInASplit)));
  const int64_t k_per_split =
      round_up(ceil_div(k, std::max<int64_t>(wanted_splits, 1)), plan.stride);
  const int64_t splits = ceil_div(k, k_per_split);

  with_splits(stream, splits, output, [&](const ProductOutput& part) {
    codegen::Variant variant(
        matrix.along_k ? "ops/matmul/few_rows_along_k.comp" : "ops/matmul/few_rows_along_n.comp",
        plan.threads);
    const Factor few(a);
    variant.dtype("IN", a.dtype)
        .dtype("OUT", part.target.dtype)
        .define("ROWS", rows)
        .define("AHEAD", overridable("matmul.few_ahead", plan.ahead))
        .define("A_WIDE", matrix.along_k && few.along_k && few.is_wide(plan.width))
        .define("B_WIDE", matrix.is_wide(plan.width));
    runtime::Launch launch = stream.launch(variant);
    bind_output(launch, part);
    launch.fuses_output(part.target, 1);
    launch.reads(a).reads(b);
    bind_strides(launch, a);
    bind_strides(launch, b);
    launch.u32(a.sizes[1]).u32(b.sizes[1]).u32(k).u32(k_per_split).u32(plan.team);
    launch.u32(groups_in_row).u32(a.sizes[0]);
    launch.cost(2.0 * static_cast<double>(rows * b.numel())).dispatch(splits * groups);
  });
}

}  // namespace keel::ops
