// Attention for a few queries, as in decoding. Tiles of queries would be nearly empty and too few
// to fill the device, so threads and workgroups share out the keys instead.
#pragma once

#include "ops/attention/attention.h"

namespace keel::ops {

bool suits_decoding(const Attention& attention);

void attend_by_keys(runtime::Stream& stream, const Attention& attention,
                    const AttentionResult& result);

}  // namespace keel::ops
