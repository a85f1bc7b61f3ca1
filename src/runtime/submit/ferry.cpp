#include "runtime/submit/ferry.h"

#include <algorithm>

#include "support/arithmetic.h"
#include "support/overrides.h"

namespace keel::runtime {
namespace {

// Landings lie outside the memory limit, in the share that is left to the driver.
constexpr int64_t kMemoryPerFerry = 256;
constexpr int64_t kAlignment = 256;

}  // namespace

int64_t Ferry::capacity(const gpu::Capabilities& device) {
  const int64_t share = device.memory_bytes / kMemoryPerFerry / kMiB * kMiB;
  return overridable("ferry.bytes", std::clamp(share, 8 * kMiB, 64 * kMiB));
}

Ferry::Ferry(const gpu::Device& device)
    : staging_(device.context(), capacity(device.capabilities()) + kAlignment,
               gpu::MemoryKind::Staging),
      landing_(device.context(), staging_.size(), gpu::MemoryKind::Landing),
      inbound_(device.context(), Way::In, landing_, staging_),
      outbound_(device.context(), Way::Out, staging_, landing_) {}

bool Ferry::has_room(int64_t bytes) const { return used_ + bytes + kAlignment <= staging_.size(); }

Ferry::Berth Ferry::take(Way way, int64_t bytes, gpu::Location block) {
  // Some drivers copy with one thread unless both ends lie alike within a word.
  const int64_t skew = block.offset % 4;
  const int64_t start = used_;
  used_ += round_up(skew + bytes, kAlignment);
  (way == Way::In ? inbound_ : outbound_).add(start, used_ - start);
  return {staging_.data() + start + skew, {&landing_, start + skew}};
}

void Ferry::take_out() {
  outbound_.submit();
  used_ = 0;
}

void Ferry::check_signatures() const {
  inbound_.check_signature();
  outbound_.check_signature();
}

}  // namespace keel::runtime
