#include "ops/attention/ragged.h"

#include <algorithm>

namespace keel::ops {
namespace {

constexpr int64_t kThreads = 64;
// Positions and their differences are 32-bit integers with a sign.
constexpr int64_t kMostRows = int64_t{1} << 29U;

int64_t bound_of(std::optional<int64_t> side) {
  return std::min(side.value_or(kMostRows), kMostRows);
}

}  // namespace

Segments::Segments(runtime::Stream& stream, const Ragged& ragged, int64_t queries, int64_t keys)
    : ragged_(&ragged), table_(stream, DType::I32, Dims{ragged.query_offsets.numel() + 1, 4}) {
  if (std::max(queries, keys) > kMostRows) {
    throw BadValue("packed sequences may have at most {} rows", kMostRows);
  }
  const int64_t count = table_.view().sizes[0];
  stream.launch(codegen::Variant("ops/attention/segments.comp", kThreads))
      .writes(table_.view())
      .reads(ragged.query_offsets)
      .reads(ragged.key_offsets)
      .reads(ragged.key_counts)
      .checks_indices(
          "attention: the offsets of packed sequences must not fall or lie outside their tensor, "
          "and a sequence cannot use more keys than it has")
      .u32(count - 2)
      .u32(queries)
      .u32(keys)
      .dispatch(ceil_div(count, kThreads));
}

runtime::Launch Segments::launch(runtime::Stream& stream, codegen::Variant variant,
                                 double scale) const {
  const double cap = ragged_->cap;
  variant.define("RAGGED", 1);
  if (cap != 0) variant.define("CAPPED", 1);
  runtime::Launch launch = stream.launch(variant);
  launch.reads(table_.view())
      .u32(table_.view().sizes[0])
      .u32(bound_of(ragged_->left))
      .u32(bound_of(ragged_->right))
      .f32(cap)
      .f32(cap != 0 ? scale / cap : 0)
      .u32(0);  // to a multiple of 8 bytes
  return launch;
}

int64_t Segments::tiles(int64_t rows, int64_t tile_rows) const {
  return (rows / tile_rows) + table_.view().sizes[0];
}

double Segments::keys_per_query() const {
  const int64_t half = ragged_->longest / 2;
  return static_cast<double>(1 + std::min(bound_of(ragged_->left), half) +
                             std::min(bound_of(ragged_->right), half));
}

}  // namespace keel::ops
