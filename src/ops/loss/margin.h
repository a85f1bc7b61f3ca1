// The multi-label margin loss. All views are contiguous [samples, classes], and the real ones fp32.
#pragma once

#include "runtime/stream.h"

namespace keel::ops {

// A row of `labels` lists classes up to its first -1; one out of range raises BadIndex at the next
// synchronisation. `terms` takes each class's share of the sample's sum of hinges.
void multilabel_margin(runtime::Stream& stream, const View& scores, const View& labels,
                       const View& terms, const View& is_label);

// The derivative of each sample's sum of hinges.
void multilabel_margin_slopes(runtime::Stream& stream, const View& scores, const View& labels,
                              const View& is_label, const View& slopes);

}  // namespace keel::ops
