// Reads and writes the elements of a selection. An index out of range is skipped and reported.
#pragma once

#include <cstdint>

#include "ops/index/selection.h"
#include "runtime/stream.h"

namespace keel::ops {

// In the order of reduce_runs.comp.
enum class Combine : uint8_t { Sum, Mean, Product, Max, Min };

// `output` has the selection's sizes and the table's element size.
void gather(runtime::Stream& stream, const View& output, Selection selection);

// `values` broadcasts to the selection's sizes. Of several values for one element, the last wins.
void scatter(runtime::Stream& stream, Selection selection, const View& values);

// Each picked element becomes the combination of its values, and of itself if `include_self`.
// The table is taken to have the values' dtype. Reals are combined in fp32 and rounded once.
void scatter_reduce(runtime::Stream& stream, Selection selection, const View& values,
                    Combine combine, bool include_self);

}  // namespace keel::ops
