// Inclusive scans along one dimension.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/stream.h"

namespace keel::ops {

// In the order of scan_states.glsl.
enum class Scan : uint8_t { Sum, Product, LogSumExp, Max, Min };

// Works on any strides, and `output` may be `input`. The input is first converted to the output's
// type; reals then accumulate in fp32. Max and Min also give int64 `indices`.
//
// Whatever the rounding, a sum of non-negative reals never falls, and stays as it is at a zero.
void scan(runtime::Stream& stream, Scan kind, const View& output, const View& input, size_t dim,
          const std::optional<View>& indices = std::nullopt);

}  // namespace keel::ops
