// The block Jacobi method, for eigenvalues and singular values.
#include <algorithm>
#include <cmath>
#include <vector>

#include "ops/linalg/blocks.h"

namespace keel::ops {
namespace {

// Two squares of this side fit in shared memory.
constexpr int64_t kLargestPair = 32;
// Most matrices need about ten, and badly conditioned ones up to forty.
constexpr int kMostSweeps = 100;
// A matrix of one pair is finished inside its workgroup. Otherwise other pairs soon undo a pair's
// polish, so it is not worth the time.
constexpr int64_t kInnerSweepsAlone = 30;
constexpr int64_t kInnerSweeps = 2;

class Tournament {
 public:
  Tournament(runtime::Stream& stream, Goal goal, const View& a, const View& info)
      : stream_(&stream),
        goal_(goal),
        a_(a),
        info_(info),
        size_(columns_of(a)),
        side_(std::min(side_for(a.dtype, size_), kLargestPair)),
        games_(ceil_div(size_, side_)),
        rotations_(stream.scratch(a.dtype, {batch_of(a), games_, side_, side_})) {
    to_u32(rotations_.view().numel());
  }

  // Returns whether every matrix had nearly met the goal already.
  bool sweep() const {
    stream_->fill(info_, 0);
    for (int64_t round = 0; round < (2 * games_) - 1; ++round) {
      find_rotations(round);
      rotate(a_, round, false);
      if (goal_ == Goal::Diagonal) rotate(first_rows(a_, size_).transpose(1, 2), round, true);
    }
    std::vector<int32_t> unfinished(info_.numel());
    stream_->download(unfinished.data(), info_.data, info_.numel() * size_of(info_.dtype));
    return std::ranges::count(unfinished, 1) == 0;
  }

 private:
  codegen::Variant variant(const char* shader) const {
    return square_variant(*stream_, shader, a_.dtype, side_);
  }

  void find_rotations(int64_t round) const {
    const bool gram = goal_ == Goal::OrthogonalColumns;
    const double epsilon = part_type(a_.dtype) == DType::F64 ? 0x1p-53 : 0x1p-24;
    // Columns this short, and elements this small, are far below the error of the largest.
    const double floor = gram ? epsilon * epsilon / 1024 : 1.0 / 1024;
    const int64_t sweeps = games_ == 1 ? kInnerSweepsAlone : kInnerSweeps;
    const int64_t pairs = batch_of(a_) * games_;
    const int64_t depth = (gram ? size_ : 0) + (4 * side_ * std::min<int64_t>(sweeps, 8));
    runtime::Launch launch =
        stream_->launch(variant("ops/linalg/jacobi.comp").define("GRAM", gram));
    bind_input(launch, first_rows(a_, size_));
    launch.writes(rotations_.view()).updates(info_).u32(size_).divisor(games_).u32(round);
    launch.u32(sweeps).f32(epsilon * std::sqrt(static_cast<double>(size_))).f32(floor);
    launch.cost(cost_of(pairs * side_ * side_ * depth, a_.dtype)).dispatch(pairs);
  }

  void rotate(const View& matrix, int64_t round, bool conjugates) const {
    const int64_t strips = ceil_div(rows_of(matrix), side_);
    runtime::Launch launch = stream_->launch(variant("ops/linalg/rotate.comp"));
    bind_in_place(launch, matrix);
    launch.reads(rotations_.view()).u32(rows_of(matrix)).u32(size_);
    launch.divisor(strips).divisor(games_).u32(round).u32(conjugates);
    launch.cost(cost_of(matrix.numel() * side_, matrix.dtype));
    launch.dispatch(batch_of(matrix) * games_ * strips);
  }

  runtime::Stream* stream_;
  Goal goal_;
  View a_;
  View info_;
  int64_t size_;
  int64_t side_;
  int64_t games_;  // in each round
  runtime::Scratch rotations_;
};

}  // namespace

void rotate_until(runtime::Stream& stream, Goal goal, const View& a, const View& info) {
  if (a.numel() == 0) return stream.fill(info, 0);
  const Tournament tournament(stream, goal, a, info);
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    if (tournament.sweep()) return;
  }
}

}  // namespace keel::ops
