// The forward pass of embedding_bag, which reduces rows of a table without first gathering them.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/stream.h"

namespace keel::ops {

// In the order of PyTorch's `mode`, and of bags.comp.
enum class BagMode : uint8_t { Sum, Mean, Max };

// All but the table are dense, and all the integers have one type.
struct Bags {
  View table;
  View indices;
  View offsets;  // where each bag starts, and optionally where the last ends
  std::optional<View> weights;
  int64_t padding_index = -1;
  BagMode mode = BagMode::Sum;
};

// `sizes` gets each bag's number of rows, without padding. `winners` is for Max: the row that each
// element of `output` came from.
void reduce_bags(runtime::Stream& stream, const Bags& bags, const View& output, const View& sizes,
                 const std::optional<View>& winners);

}  // namespace keel::ops
