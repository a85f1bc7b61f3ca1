#include "runtime/recovery/snapshot.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <utility>

#include "memory/copy_team.h"
#include "support/log.h"
#include "support/os/system.h"
#include "support/overrides.h"
#include "support/settings.h"

namespace keel::runtime {
namespace {

// On unified memory a snapshot takes what the tensors themselves could use.
constexpr int64_t kHostPerUnifiedSnapshot = 16;
// Asking the system for its free memory can take longer than copying less than this does.
constexpr int64_t kWorthAsking = 64 * kMiB;
// The estimate: two submissions, a command for each block, and the copy. Its rate starts at that
// of fresh pages, and is then measured on copies that are long enough to time.
constexpr double kFixedSeconds = 300e-6;
// After one among large uploads, the device also waits for the next of them to be staged.
constexpr double kRefillSeconds = 2e-3;
constexpr double kSecondsPerBlock = 3e-6;
constexpr double kFreshBytesPerSecond = 2e9;
constexpr int64_t kWorthTiming = 4 * kMiB;

int64_t bytes_in_memory(const auto& copies) {
  int64_t bytes = 0;
  for (const auto& [key, copy] : copies) bytes += copy->on_disk() ? 0 : copy->size();
  return bytes;
}

double calendar_seconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

int64_t spare_host_bytes() { return overridable("host.spare_bytes", available_host_bytes() / 2); }

Snapshot::Snapshot(const gpu::Capabilities& device, const Settings& settings)
    : folder_(folder_for_copies(settings)),
      quota_(folder_),
      memory_bound_(available_host_bytes() / (device.unified_memory ? kHostPerUnifiedSnapshot : 2)),
      bytes_per_second_(kFreshBytesPerSecond * std::sqrt(memory::CopyTeam::shared().threads())),
      renewed_at_(now_seconds()) {}

void Snapshot::mark_dirty(const memory::Block& block) {
  if (dirty_.add(block.key(), block.bytes).second) dirty_bytes_ += block.bytes;
}

void Snapshot::mark_clean(const memory::Block& block) {
  if (dirty_.erase(block.key())) dirty_bytes_ -= block.bytes;
}

void Snapshot::let_go_of_arrivals(bool only_unfinished) {
  for (const memory::Block& block : arrivals_.abandon(only_unfinished)) mark_dirty(block);
}

void Snapshot::note(const Window& window) {
  const int64_t room = overridable("snapshot.memory_bytes", memory_bound_) - bytes_in_memory_;
  for (const Entry& entry : window.entries) {
    for (const Access& access : entry.accesses) {
      if (!access.writes()) continue;
      arrivals_.note_write(entry, access, room) ? mark_clean(access.block)
                                                : mark_dirty(access.block);
    }
  }
  for (const memory::Block& block : window.freed) {
    mark_clean(block);
    arrivals_.forget(block.key());
    if (!copies_.contains(block.key())) continue;
    freed_.push_back(block.key());
    freed_bytes_ += block.bytes;
  }
}

double Snapshot::seconds_to_renew() const {
  return kFixedSeconds + (arrivals_.bytes() > 0 ? kRefillSeconds : 0) +
         (kSecondsPerBlock * static_cast<double>(dirty_.size())) +
         (static_cast<double>(dirty_bytes_) / bytes_per_second_);
}

double Snapshot::age_seconds() const { return now_seconds() - renewed_at_; }

HostCopies Snapshot::find_room(const Placer& placer, bool pressed) {
  HostCopies copies = arrivals_.copies();
  std::vector<uint64_t> missing;
  int64_t missing_bytes = 0;
  for (const auto& [key, bytes] : dirty_.rows()) {
    if (auto own = placer.off_device(key)) {
      copies[key] = std::move(own);
    } else if (const auto found = spare_.find(bytes); found != spare_.end()) {
      copies[key] = std::move(spare_.extract(found).mapped());
    } else {
      missing.push_back(key);
      missing_bytes += bytes;
    }
  }
  int64_t left = overridable("snapshot.memory_bytes", memory_bound_) - bytes_in_memory(copies_) -
                 bytes_in_memory(copies);
  trim_spare(left - missing_bytes);
  if (missing_bytes > kWorthAsking) left = std::min(left, spare_host_bytes());

  std::vector<uint64_t> excess;
  int64_t excess_bytes = 0;
  for (const uint64_t key : missing) {
    const int64_t bytes = *dirty_.find(key);
    if (bytes > left && bytes >= memory::HostCopy::kLarge) {
      excess.push_back(key);
      excess_bytes += bytes;
    } else {
      left -= bytes;
    }
  }
  const bool is_paced =
      static_cast<double>(excess_bytes) <= DiskQuota::kAccruedPerSecond * age_seconds();
  if (!excess.empty() &&
      !((is_paced || pressed) && find_room_on_disk(excess, excess_bytes, copies))) {
    if (!pressed || missing_bytes > spare_host_bytes()) {
      throw NoRoom("{} fit neither the host's memory nor what may be written to {} today",
                   format_size(excess_bytes), folder_);
    }
    memory_bound_ += excess_bytes;
  }
  for (const uint64_t key : missing) {
    if (!copies.contains(key)) copies[key] = std::make_shared<memory::HostCopy>(*dirty_.find(key));
  }
  return copies;
}

bool Snapshot::find_room_on_disk(const std::vector<uint64_t>& keys, int64_t bytes,
                                 HostCopies& copies) {
  if (!quota_.take(bytes, calendar_seconds())) return false;
  HostCopies files;
  try {
    for (const uint64_t key : keys) {
      files[key] = std::make_shared<memory::HostCopy>(*dirty_.find(key), folder_);
    }
  } catch (const OutOfMemory& error) {
    log(LogLevel::Events, "{}", error.what());
    quota_.give_back(bytes, calendar_seconds());
    return false;
  }
  copies.merge(files);
  return true;
}

void Snapshot::renew(Backend& backend, bool pressed, const Failures& failures, Counters& counters) {
  let_go_of_arrivals(true);
  HostCopies fresh;
  try {
    fresh = find_room(backend.placer, pressed);
  } catch (const OutOfMemory& error) {
    throw NoRoom("{}", error.what());
  }
  trim_spare(dirty_bytes_ / 2);
  backend.submitter.drain();
  const double start = now_seconds();
  for (const auto& [key, copy] : fresh) {
    if (dirty_.find(key) != nullptr && !backend.placer.off_device(key)) {
      backend.placer.copy_out(key, *copy);
    }
  }
  backend.submitter.confirm();

  // Only now may the earlier copies go, and nothing may fail halfway.
  stains_ = failures.stains();
  copies_.reserve(copies_.size() + fresh.size());
  for (auto& [key, copy] : fresh) {
    copy->page_out();
    if (const auto earlier = copies_.find(key); earlier != copies_.end())
      earlier->second.swap(copy);
  }
  copies_.merge(fresh);
  for (auto& [key, earlier] : fresh) keep_as_spare(std::move(earlier));
  drop_freed();
  trim_spare(2 * dirty_bytes_);
  bytes_in_memory_ = bytes_in_memory(copies_);

  renewed_at_ = now_seconds();
  const double seconds = renewed_at_ - start;
  if (dirty_bytes_ > kWorthTiming) bytes_per_second_ = static_cast<double>(dirty_bytes_) / seconds;
  log(LogLevel::Events, "snapshot of {} blocks, {}, and {} as uploaded, in {:.1f} ms",
      dirty_.size(), format_size(dirty_bytes_), format_size(arrivals_.bytes()), seconds * 1e3);
  ++renewals_;
  ++counters.snapshots;
  counters.snapshot_ms += seconds * 1e3;
  arrivals_ = {};
  dirty_ = KeyTable<int64_t>(dirty_.size());
  dirty_bytes_ = 0;
}

void Snapshot::drop_freed() {
  for (const uint64_t key : freed_) keep_as_spare(std::move(copies_.extract(key).mapped()));
  freed_.clear();
  freed_bytes_ = 0;
}

void Snapshot::release_spare() { spare_.clear(); }

void Snapshot::keep_as_spare(std::shared_ptr<memory::HostCopy> copy) {
  if (copy.use_count() != 1 || copy->on_disk() || copy->data() == nullptr) return;
  const int64_t bytes = copy->size();
  try {
    spare_.emplace(bytes, std::move(copy));
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): then it is not kept
  }
}

void Snapshot::trim_spare(int64_t most_bytes) {
  for (int64_t bytes = bytes_in_memory(spare_); bytes > most_bytes && !spare_.empty();) {
    bytes -= spare_.extract(std::prev(spare_.end())).key();
  }
}

void Snapshot::read(std::byte* target, const Access& range) const {
  const auto found = copies_.find(range.block.key());
  if (found == copies_.end()) {
    throw Error("keel: {}", exists() ? "this tensor was first written after the last snapshot"
                                     : "no snapshot has been taken");
  }
  if (const auto failure =
          stains_.find({range.block.key(), range.offset, range.offset + range.bytes})) {
    throw Error("keel: at the last snapshot this tensor came from an operator that failed:\n{}",
                failure->text);
  }
  int64_t start = 0;
  for (const memory::HostCopy::Piece& piece : memory::HostCopy::pieces_of(found->second)) {
    const int64_t first = std::max(start, range.offset);
    const int64_t end = std::min(start + piece.bytes, range.offset + range.bytes);
    if (first < end) {
      std::memcpy(target + (first - range.offset), piece.data.get() + (first - start), end - first);
    }
    start += piece.bytes;
  }
}

int64_t Snapshot::uploaded_bytes() const {
  int64_t bytes = arrivals_.bytes();
  for (const auto& [key, copy] : copies_) bytes += copy->data() == nullptr ? copy->size() : 0;
  return bytes;
}

std::vector<Holding> Snapshot::holdings(int64_t limit_bytes) const {
  int64_t all = 0;
  for (const auto& [key, copy] : copies_) all += copy->size();
  const int64_t in_memory = bytes_in_memory(copies_);
  return {{"snapshot in memory", in_memory + bytes_in_memory(spare_) + arrivals_.bytes(),
           memory_bound_},
          {"snapshot on disk", all - in_memory, 2 * limit_bytes}};
}

}  // namespace keel::runtime
