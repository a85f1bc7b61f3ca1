// LU factorization with partial pivoting, by halves.
#include <algorithm>

#include "ops/linalg/blocks.h"

namespace keel::ops {
namespace {

constexpr int64_t kSwapThreads = 64;

// `pivots` are those of the rows from `first` on.
void swap_from(runtime::Stream& stream, const View& a, const View& pivots, int64_t first,
               bool undo) {
  if (a.numel() == 0 || pivots.numel() == 0) return;
  const int64_t threads = batch_of(a) * columns_of(a);
  runtime::Launch launch = stream.launch(codegen::Variant("ops/linalg/swaps.comp", kSwapThreads));
  bind_in_place(launch, a);
  launch.reads(pivots)
      .checks_indices("the pivots of an LU factorization must be between 1 and its number of rows")
      .u32(pivots.strides[0])
      .u32(size_of(a.dtype))
      .u32(rows_of(a))
      .u32(threads)
      .divisor(columns_of(a))
      .u32(first)
      .u32(pivots.sizes[1])
      .u32(undo)
      .cost(0, cost_of(threads * pivots.sizes[1], DType::F32))
      .dispatch(ceil_div(threads, kSwapThreads));
}

class Elimination {
 public:
  Elimination(runtime::Stream& stream, const View& a, const View& pivots, const View& info,
              bool pivoting)
      : stream_(&stream), a_(a), pivots_(pivots), info_(info), pivoting_(pivoting) {}

  // Factors those columns, from the diagonal down.
  void factor(int64_t first, int64_t count) const {
    const View block = first_columns(corner_from(a_, first), count);
    const Panel panel(*stream_, block);
    if (count <= panel.width) return factor_panel(panel, block, first);

    const int64_t half = std::min(half_of(count, panel.width), rows_of(block));
    factor(first, half);
    const View left = first_columns(block, half);
    const View top = first_rows(columns_from(block, half), half);
    solve_triangular(*stream_, {.matrix = first_rows(left, half), .unit = true}, top);
    if (half == rows_of(block)) return;
    subtract_product(*stream_, rows_from(left, half), top, corner_from(block, half));
    factor(first + half, count - half);
  }

 private:
  // Its swaps reach all other columns at once: they commute with the updates that are still due.
  void factor_panel(const Panel& panel, const View& block, int64_t first) const {
    const int64_t count = columns_of(block);
    const View pivots = pivots_.narrow(1, first, std::min(count, rows_of(block)));
    runtime::Launch launch = stream_->launch(panel.variant("ops/linalg/lu.comp"));
    bind_in_place(launch, block);
    launch.writes(pivots);
    (first == 0 ? launch.writes(info_) : launch.updates(info_)).u32(pivots.strides[0]);
    launch.u32(rows_of(block)).u32(count).u32(first).u32(pivoting_);
    launch.cost(cost_of(block.numel() * count, block.dtype)).dispatch(batch_of(block));
    if (!pivoting_) return;
    swap_from(*stream_, first_columns(a_, first), pivots, first, false);
    swap_from(*stream_, columns_from(a_, first + count), pivots, first, false);
  }

  runtime::Stream* stream_;
  View a_;
  View pivots_;
  View info_;
  bool pivoting_;
};

}  // namespace

void factor_lu(runtime::Stream& stream, const View& a, const View& pivots, const View& info,
               bool pivoting) {
  if (a.numel() == 0) return stream.fill(info, 0);
  Elimination(stream, a, pivots, info, pivoting).factor(0, columns_of(a));
}

void swap_rows(runtime::Stream& stream, const View& a, const View& pivots, bool undo) {
  swap_from(stream, a, pivots, 0, undo);
}

}  // namespace keel::ops
