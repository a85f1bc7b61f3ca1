#include "runtime/tape/tape.h"

#include <algorithm>
#include <iterator>

namespace keel::runtime {
namespace {

// One batch's staging, so that the device copies one window's uploads while the next are made.
constexpr int64_t kMaxUploaded = 8 * kMiB;
// Uploads in the background need no staging, and must leave room in the queue for kernels.
constexpr int64_t kBackgroundDiscount = 4;
// Even a chain of maps ends after this many of the longest windows, lest the device idle for it.
constexpr double kMostWindowsInAChain = 100;
// Slow enough that the device still works on one window while the next is recorded.
constexpr double kGrowth = 1.5;
// A cut waits for this many more entries. They show what would fuse across it, and by then the
// temporaries before it have been freed.
constexpr size_t kLookahead = 12;
// Heavy work reaches the bound on time in a few entries, and every cut costs a submission.
constexpr size_t kUsualEntries = 128;

// The bytes that could pass from `writer` to `reader` without going through memory.
int64_t fusible_bytes(const Entry& writer, const Entry& reader) {
  const auto* producer = std::get_if<Dispatch>(&writer.work);
  const auto* consumer = std::get_if<Dispatch>(&reader.work);
  const Access* written = nullptr;
  if (writer.is_map() && (reader.is_map() || (consumer != nullptr && consumer->input))) {
    written = writer.accesses.data();
  } else if (producer != nullptr && producer->output && reader.is_map()) {
    written = &writer.accesses[producer->output->access];
  }
  const bool read =
      written != nullptr && std::ranges::any_of(reader.accesses, [&](const Access& a) {
        return a.reads() && a.block.key() == written->block.key();
      });
  return read ? written->bytes : 0;
}

}  // namespace

bool Tape::is_overfull() const {
  return size() >= kMaxEntries || uploaded_ >= kMaxUploaded ||
         seconds_ > kMostWindowsInAChain * longest_;
}

bool Tape::append(Entry&& entry) {
  if (const auto* upload = std::get_if<Upload>(&entry.work)) {
    uploaded_ += entry.accesses[0].bytes / (upload->in_background ? kBackgroundDiscount : 1);
  }
  const auto* dispatch = std::get_if<Dispatch>(&entry.work);
  if (dispatch != nullptr && dispatch->checked_op != nullptr) ++checks_;
  seconds_ += entry.seconds;
  // The foreach operators of an optimizer make chains that span hundreds of maps.
  const bool may_end = !entry.is_map();
  window_.entries.push_back(std::move(entry));
  if (!due_ && may_end && seconds_ >= bound_ && size() >= fewest_entries_) due_ = size();
  return is_overfull() || (due_ && size() >= *due_ + kLookahead);
}

Window Tape::cut(bool before_wait) {
  bound_ = before_wait ? shortest_ : std::min(bound_ * kGrowth, longest_);
  fewest_entries_ =
      before_wait ? 1 : std::min(fewest_entries_ + (fewest_entries_ / 2) + 4, kUsualEntries);
  seconds_ = 0;
  uploaded_ = 0;
  due_.reset();
  Window window = std::exchange(window_, {});
  if (!before_wait) window_.entries.reserve(std::min(window.entries.size(), 2 * kUsualEntries));
  return window;
}

// How many entries to take: a number near `due`, next to an entry that is not a map.
size_t Tape::find_cheapest_cut(size_t due) const {
  const std::vector<Entry>& entries = window_.entries;
  const size_t first = due > kLookahead ? due - kLookahead : 1;
  const size_t last = std::min(due + (kLookahead / 2), size() - 1);
  std::array<int64_t, 2 * kLookahead> costs{};
  for (size_t reader = first; reader < size(); ++reader) {
    for (size_t writer = reader - std::min(reader, kLookahead); writer < reader; ++writer) {
      const int64_t bytes = fusible_bytes(entries[writer], entries[reader]);
      for (size_t at = std::max(writer + 1, first); bytes != 0 && at <= std::min(reader, last);
           ++at) {
        costs.at(at - first) += bytes;
      }
    }
  }
  size_t best = due;
  for (size_t at = last; at >= first; --at) {
    const bool among_maps = entries[at - 1].is_map() && entries[at].is_map();
    if (!among_maps && costs.at(at - first) < costs.at(best - first)) best = at;
  }
  return best;
}

Window Tape::cut_at_bound() {
  if (!due_ || is_overfull()) return cut(false);
  const auto taken = static_cast<ptrdiff_t>(find_cheapest_cut(*due_));
  Window window = cut(false);
  const auto rest = window.entries.begin() + taken;
  window_.entries.assign(std::make_move_iterator(rest),
                         std::make_move_iterator(window.entries.end()));
  window.entries.erase(rest, window.entries.end());

  std::vector<uint64_t> still_used;
  for (const Entry& entry : window_.entries) {
    seconds_ += entry.seconds;
    for (const Access& access : entry.accesses) still_used.push_back(access.block.key());
  }
  std::ranges::sort(still_used);
  std::erase_if(window.freed, [&](const memory::Block& block) {
    const bool used = std::ranges::binary_search(still_used, block.key());
    if (used) free(block);
    return used;
  });
  return window;
}

}  // namespace keel::runtime
