// Attention over sequences of different lengths, which lie end to end in a batch of one.
#pragma once

#include <cstdint>
#include <optional>

#include "memory/view.h"
#include "runtime/stream.h"

namespace keel::ops {

// The views are dense I32. A row outside every sequence gives zeros, and gets a gradient of zeros.
struct Ragged {
  View query_offsets;  // where each sequence starts, and where the last one ends
  View key_offsets;
  std::optional<View> key_counts;  // how many of each sequence's keys to use; forward pass only
  int64_t longest = 0;             // the most keys in a sequence, which only estimates the time
  // How many keys a query sees on either side of its own, where the last query's is the last key.
  std::optional<int64_t> left;
  std::optional<int64_t> right;
  double cap = 0;  // unless it is zero, a scaled score s becomes cap * tanh(s / cap)
};

// Tells the kernels where the sequences lie, and appends ragged.glsl's arguments.
class Segments {
 public:
  Segments(runtime::Stream& stream, const Ragged& ragged, int64_t queries, int64_t keys);

  runtime::Launch launch(runtime::Stream& stream, codegen::Variant variant, double scale) const;
  // The workgroups for one head's `rows`.
  int64_t tiles(int64_t rows, int64_t tile_rows) const;
  double keys_per_query() const;

 private:
  const Ragged* ragged_;
  runtime::Scratch table_;
};

}  // namespace keel::ops
