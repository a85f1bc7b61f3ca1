#include "runtime/recovery/journal.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "memory/copy_team.h"
#include "support/log.h"
#include "support/os/system.h"
#include "support/overrides.h"
#include "support/settings.h"

namespace keel::runtime {
namespace {

constexpr double kUsualShareOfTime = 0.02;
constexpr double kLargestShareOfTime = 0.04;
constexpr int64_t kSnapshotAfterBytes = 16 * kMiB;
constexpr double kSnapshotAfterSeconds = 10;
constexpr int64_t kEntryBytes = 512;  // on the heap, roughly
constexpr double kDiskBytesPerDay = 100e9;
constexpr double kDay = 24 * 3600;

int64_t bytes_in_memory(const auto& copies) {
  int64_t bytes = 0;
  for (const auto& [key, copy] : copies) bytes += copy->on_disk() ? 0 : copy->size();
  return bytes;
}

int64_t uploaded_bytes_of(const Window& window) {
  int64_t bytes = 0;
  for (const Entry& entry : window.entries) {
    if (holds_alternative<Upload>(entry.work)) bytes += entry.accesses[0].bytes;
  }
  return bytes;
}

int64_t bytes_of(const Window& window) {
  return uploaded_bytes_of(window) + (kEntryBytes * (std::ssize(window.entries) + 1));
}

}  // namespace

Journal::Journal(const gpu::Capabilities& device, Ledger& ledger)
    : ledger_(ledger),
      last_snapshot_(now_seconds()),
      bytes_per_second_(2e9 * std::sqrt(memory::CopyTeam::shared().threads())),
      disk_allowance_(kDiskBytesPerDay / 2),
      disk_allowance_at_(last_snapshot_) {
  // On unified memory these come out of what the tensors themselves could use.
  const int64_t host = available_host_bytes();
  bound_bytes_ =
      std::clamp(host / 16, 2 * kSnapshotAfterBytes, device.unified_memory ? kGiB : 4 * kGiB);
  snapshot_memory_bound_ = device.unified_memory ? host / 16 : host / 2;
}

void Journal::add(Window window) {
  if (!ledger_.settings.recovery) return;
  for (const Entry& entry : window.entries) {
    for (const Access& access : entry.accesses) {
      if (access.writes() && dirty_.emplace(access.block.key(), access.block.bytes).second) {
        dirty_bytes_ += access.block.bytes;
      }
    }
  }
  for (const memory::Block& block : window.freed) {
    if (dirty_.erase(block.key()) != 0) dirty_bytes_ -= block.bytes;
    if (suspended_) snapshot_.erase(block.key());
  }
  const int64_t bytes = bytes_of(window);
  drop_expired(2 * bytes);
  if (suspended_) return;
  bytes_ += bytes;
  uploaded_bytes_ += uploaded_bytes_of(window);
  windows_.push_back(std::move(window));
}

void Journal::drop_expired(int64_t bytes) {
  const int64_t kept = expired_bytes_ - bytes;
  for (; !expired_.empty() && expired_bytes_ > kept; expired_.pop_front()) {
    expired_bytes_ -= bytes_of(expired_.front());
  }
}

void Journal::release_spare() {
  drop_expired(expired_bytes_);
  spare_.clear();
}

double Journal::snapshot_seconds() const {
  return 300e-6 + (3e-6 * static_cast<double>(dirty_.size())) +
         (static_cast<double>(dirty_bytes_) / bytes_per_second_);
}

bool Journal::note_trough() {
  recent_dirty_bytes_.at(tended_++ % recent_dirty_bytes_.size()) = dirty_bytes_;
  const int64_t least = std::ranges::min(recent_dirty_bytes_);
  return dirty_bytes_ <= least + (least / 8) + kMiB;
}

// A snapshot is taken once it is wanted and affordable, where little is live. So snapshots fall
// between training steps without knowing about them, and their size does not follow the batch's.
void Journal::tend(Backend& backend) {
  if (!ledger_.settings.recovery) return;
  const double elapsed = now_seconds() - last_snapshot_;
  const bool wanted = suspended_ || bytes_ > kSnapshotAfterBytes || elapsed > kSnapshotAfterSeconds;
  const bool full = bytes_ > overridable("journal.bound_bytes", bound_bytes_);
  // As the journal goes from a quarter to half full, a snapshot may take more of the time.
  const double fullness = std::clamp(
      (4.0 * static_cast<double>(bytes_) / static_cast<double>(bound_bytes_)) - 1, 0.0, 1.0);
  const double share =
      std::lerp(kUsualShareOfTime, kLargestShareOfTime, suspended_ ? 1.0 : fullness);
  // While a model is being loaded, copying it back costs no more than uploading it did.
  const bool loading = full && dirty_bytes_ < std::max(2 * uploaded_bytes_, kSnapshotAfterBytes);
  const bool forced = std::ssize(windows_) >= overridable("snapshot.every_windows", INT64_MAX);
  const bool timely = note_trough() || fullness > 0 || full || suspended_;
  const bool due = (wanted && timely && snapshot_seconds() < share * elapsed) || loading || forced;
  if (due && take_snapshot(backend)) return;
  if (full) suspend(due ? refusal_ : "a snapshot now would take too long");
}

bool Journal::allows_disk(int64_t bytes, double now) {
  // Half a day's bytes to start with and half over the day keep any one day under the cap.
  const double earned = (now - disk_allowance_at_) / kDay * kDiskBytesPerDay / 2;
  disk_allowance_ = std::min(disk_allowance_ + earned, kDiskBytesPerDay / 2);
  disk_allowance_at_ = now;
  if (static_cast<double>(bytes) > disk_allowance_) return false;
  disk_allowance_ -= static_cast<double>(bytes);
  return true;
}

std::shared_ptr<memory::HostCopy> Journal::new_copy(int64_t bytes, int64_t& memory_left) {
  while (bytes > memory_left && !spare_.empty()) {
    memory_left += spare_.extract(std::prev(spare_.end())).key();
  }
  const bool on_disk = bytes > memory_left && bytes >= memory::HostCopy::kLarge;
  if (on_disk && !allows_disk(bytes, now_seconds())) {
    throw OutOfMemory("snapshots have used today's share of writes to disk");
  }
  if (!on_disk) memory_left -= bytes;
  return make_host_copy(bytes, on_disk, ledger_.settings);
}

HostCopies Journal::find_room(const Placer& placer) {
  const int64_t bound = overridable("snapshot.memory_bytes", snapshot_memory_bound_);
  int64_t memory_left = bound - bytes_in_memory(snapshot_) - bytes_in_memory(spare_);
  HostCopies copies;
  int64_t missing = 0;
  for (const auto& [key, bytes] : dirty_) {
    auto& copy = copies[key] = placer.off_device(key);
    if (copy) continue;
    if (const auto found = spare_.find(bytes); found != spare_.end()) {
      copy = std::move(spare_.extract(found).mapped());
    } else {
      missing += bytes;
    }
  }
  // Asking the system can take longer than a small snapshot does.
  if (missing > 4 * kSnapshotAfterBytes) {
    memory_left = std::min(memory_left, available_host_bytes() / 2);
  }
  for (auto& [key, copy] : copies) {
    if (!copy) copy = new_copy(dirty_.at(key), memory_left);
  }
  return copies;
}

bool Journal::take_snapshot(Backend& backend) {
  backend.submitter.drain();
  const double start = now_seconds();
  HostCopies fresh;
  const double allowance = disk_allowance_;
  try {
    fresh = find_room(backend.placer);
  } catch (const OutOfMemory& error) {
    refusal_ = error.what();
    disk_allowance_ = allowance;
    last_snapshot_ = now_seconds();
    return false;
  }
  trim_spare(dirty_bytes_ / 2);
  for (const auto& [key, copy] : fresh) {
    if (!backend.placer.off_device(key)) backend.placer.copy_out(key, *copy);
  }
  backend.submitter.confirm();

  // Only now may the previous snapshot go.
  for (auto& [key, copy] : fresh) {
    copy->page_out();
    keep_as_spare(std::exchange(snapshot_[key], std::move(copy)));
  }
  clear();
  trim_spare(2 * dirty_bytes_);
  last_snapshot_ = now_seconds();
  const double seconds = last_snapshot_ - start;
  if (dirty_bytes_ > 4 * kMiB) bytes_per_second_ = static_cast<double>(dirty_bytes_) / seconds;
  log(LogLevel::Events, "snapshot of {} blocks, {}, in {:.1f} ms", dirty_.size(),
      format_size(dirty_bytes_), seconds * 1e3);
  ++ledger_.counters.snapshots;
  ledger_.counters.snapshot_ms += seconds * 1e3;
  dirty_.clear();
  dirty_bytes_ = 0;
  suspended_ = false;
  return true;
}

void Journal::keep_as_spare(std::shared_ptr<memory::HostCopy> copy) {
  if (copy.use_count() != 1 || copy->on_disk()) return;
  const int64_t bytes = copy->size();
  spare_.emplace(bytes, std::move(copy));
}

void Journal::trim_spare(int64_t most_bytes) {
  for (int64_t bytes = bytes_in_memory(spare_); bytes > most_bytes;) {
    bytes -= spare_.extract(std::prev(spare_.end())).key();
  }
}

void Journal::clear() {
  for (Window& window : windows_) {
    for (const memory::Block& block : window.freed) {
      if (auto gone = snapshot_.extract(block.key())) keep_as_spare(std::move(gone.mapped()));
    }
    expired_.push_back(std::move(window));
  }
  windows_.clear();
  expired_bytes_ += bytes_;
  bytes_ = 0;
  uploaded_bytes_ = 0;
}

void Journal::suspend(const std::string& reason) {
  const std::string message = fmt::format(
      "keel: recovery from a GPU reset is suspended until the next snapshot: the journal is full, "
      "and {}",
      reason);
  log(LogLevel::Events, "{}", message);
  if (!std::exchange(warned_, true)) warn(message);
  suspended_ = true;
  clear();
  release_spare();
}

std::vector<Holding> Journal::holdings() const {
  int64_t all = 0;
  for (const auto& [key, copy] : snapshot_) all += copy->size();
  const int64_t in_memory = bytes_in_memory(snapshot_);
  return {{"journal", bytes_ + expired_bytes_, bound_bytes_},
          {"snapshot in memory", in_memory + bytes_in_memory(spare_), snapshot_memory_bound_},
          {"snapshot on disk", all - in_memory, 2 * ledger_.limit_bytes}};
}

}  // namespace keel::runtime
