#include "ops/matmul/factor.h"

namespace keel::ops {
namespace {

// With fewer lines on the other side, a tile or two fetch each element, and a copy costs more.
constexpr int64_t kLeastReuse = 256;
// A smaller factor's product is all latency, to which a copy adds a dispatch.
constexpr int64_t kLeastCopiedElements = 64 * kKiB;
// A larger copy might not fit in one allocation.
constexpr int64_t kMostCopiedElements = 512 * kMiB;

}  // namespace

Factor::Factor(const View& lines)
    : view(lines),
      along_k(lines.sizes[1] == 1 || (lines.sizes[2] > 1 && lines.strides[2] <= lines.strides[1])) {
}

bool Factor::is_wide(int64_t width) const {
  const auto steps_evenly = [&](size_t dim) {
    return view.sizes[dim] == 1 || view.strides[dim] % width == 0;
  };
  return view.strides[inner()] == 1 && view.sizes[inner()] % width == 0 && steps_evenly(0) &&
         steps_evenly(outer()) && view.is_aligned(width * size_of(view.dtype));
}

bool Factor::widen(runtime::Stream& stream, int64_t width, int64_t other_lines) {
  if (is_wide(width)) return true;
  const int64_t elements = view.numel();
  if (other_lines < kLeastReuse || elements < kLeastCopiedElements ||
      elements > kMostCopiedElements) {
    return false;
  }
  const View source = view.narrow(0, 0, view.strides[0] == 0 ? 1 : view.sizes[0]);
  const int64_t length = view.sizes[inner()];
  const int64_t padded = round_up(length, width);
  copy_ = stream.scratch(view.dtype, {source.sizes[0], view.sizes[outer()], padded});
  const View whole = along_k ? copy_->view() : copy_->view().transpose(1, 2);
  stream.copy(whole.narrow(inner(), 0, length), source);
  if (padded > length) stream.fill(whole.narrow(inner(), length, padded - length), 0);
  view = whole.expand({view.sizes[0], whole.sizes[1], whole.sizes[2]});
  return true;
}

}  // namespace keel::ops
