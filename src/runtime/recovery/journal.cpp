#include "runtime/recovery/journal.h"

#include <algorithm>
#include <utility>

#include "support/log.h"
#include "support/os/system.h"
#include "support/overrides.h"
#include "support/settings.h"

namespace keel::runtime {
namespace {

// With less than either since the last snapshot, a replay would be over in moments anyway.
constexpr int64_t kWantedAfterBytes = 16 * kMiB;
constexpr double kWantedAfterSeconds = 10;
// What recovery may cost a run whose journal has room.
constexpr double kShareOfTime = 0.02;
// The last part of the journal is kept for the wait for a trough.
constexpr double kNearlyFull = 0.75;
// A sixteenth of the host's free memory. On unified memory the tensors themselves could use it.
constexpr int64_t kHostPerJournal = 16;
constexpr int64_t kMostBytes = 4 * kGiB;
constexpr int64_t kMostUnifiedBytes = kGiB;
// A trough may exceed the lowest by an eighth and this, since batches vary.
constexpr int64_t kLowestPerMargin = 8;
constexpr int64_t kFixedMargin = kMiB;

}  // namespace

Journal::Journal(const gpu::Capabilities& device, const Settings& settings,
                 const Failures& failures, Counters& counters)
    : enabled_(settings.recovery),
      failures_(failures),
      counters_(counters),
      snapshot_(device, settings),
      usual_bound_bytes_(std::clamp(available_host_bytes() / kHostPerJournal, 2 * kWantedAfterBytes,
                                    device.unified_memory ? kMostUnifiedBytes : kMostBytes)) {}

int64_t Journal::bound_bytes() const {
  return overridable("journal.bound_bytes", usual_bound_bytes_) + stretched_bytes_;
}

void Journal::add(Window window, int64_t limit_bytes) {
  if (!enabled_) return;
  snapshot_.note(window);
  if (suspended_) {
    snapshot_.drop_freed();
    snapshot_.let_go_of_arrivals();
    snapshot_.release_spare();
    return;
  }
  const int64_t bytes = window.host_bytes();
  drop_expired(2 * bytes);
  bytes_ += bytes;
  limit_bytes_ = std::max(limit_bytes_, limit_bytes);
  windows_.push_back(std::move(window));
}

// A snapshot is taken when it is wanted and affordable, or, whatever it costs, when the journal is
// nearly full. Until the journal is quite full it waits for a trough, where little is live. So
// snapshots fall between training steps without knowing about them.
void Journal::tend(Backend& backend) {
  if (!enabled_) return;
  const bool in_trough = note_trough();
  const bool full = own_bytes() > bound_bytes();
  const bool forced = std::ssize(windows_) >= overridable("snapshot.every_windows", INT64_MAX);
  const bool pressed =
      full || forced || suspended_ ||
      static_cast<double>(own_bytes()) > kNearlyFull * static_cast<double>(bound_bytes());
  const bool wanted = bytes_ > kWantedAfterBytes || snapshot_.age_seconds() > kWantedAfterSeconds;
  const bool timely =
      in_trough && !snapshot_.arrivals().is_receiving() && now_seconds() >= retry_at_;
  const bool due = full || forced || (timely && (pressed || (wanted && is_affordable())));
  if (due && !renew(backend, pressed) && full) stretch_or_suspend();
}

bool Journal::is_affordable() const {
  return snapshot_.seconds_to_renew() < kShareOfTime * snapshot_.age_seconds();
}

bool Journal::note_trough() {
  recent_dirty_bytes_.at(tended_++ % kRecentWindows) = snapshot_.dirty_bytes();
  const int64_t lowest = std::ranges::min(recent_dirty_bytes_);
  return snapshot_.dirty_bytes() <= lowest + (lowest / kLowestPerMargin) + kFixedMargin;
}

bool Journal::renew(Backend& backend, bool pressed) {
  const bool is_loading = own_bytes() < bytes_ / 2;
  try {
    snapshot_.renew(backend, pressed, failures_, counters_);
  } catch (const NoRoom& error) {
    refusal_ = error.what();
    retry_at_ = now_seconds() + kWantedAfterSeconds;
    log(LogLevel::Events, "no snapshot: {}", refusal_);
    return false;
  }
  clear();
  // Those windows are cheap to drop, and would keep the bytes after the snapshot has let them go.
  if (is_loading) drop_expired(expired_bytes_);
  suspended_ = false;
  return true;
}

void Journal::stretch_or_suspend() {
  const int64_t step = usual_bound_bytes_ / 4;
  if (step <= spare_host_bytes()) {
    stretched_bytes_ += step;
    return;
  }
  if (!std::exchange(warned_, true)) {
    warn(fmt::format(
        "keel: recovery from a GPU reset is suspended until there is room for a snapshot: {}",
        refusal_));
  }
  suspended_ = true;
  snapshot_.let_go_of_arrivals();
  clear();
  drop_expired(expired_bytes_);
}

void Journal::shrink(Backend& backend) {
  // A replay may read freed tensors, so they go only with the journal. A loop that asks at every
  // step frees little beside what it changes, and must not pay for a snapshot each time.
  const int64_t gain = snapshot_.freed_bytes() + own_bytes();
  const bool pays = gain > kWantedAfterBytes && gain > snapshot_.dirty_bytes();
  if (can_replay() && (pays || (snapshot_.freed_bytes() > 0 && is_affordable()))) {
    renew(backend, false);
  }
  drop_expired(expired_bytes_);
  snapshot_.release_spare();
}

void Journal::drop_expired(int64_t bytes) {
  const int64_t kept = expired_bytes_ - bytes;
  for (; !expired_.empty() && expired_bytes_ > kept; expired_.pop_front()) {
    expired_bytes_ -= expired_.front().host_bytes();
  }
}

void Journal::clear() {
  drop_expired(expired_bytes_);
  expired_.swap(windows_);
  expired_bytes_ = std::exchange(bytes_, 0);
  limit_bytes_ = 0;
  stretched_bytes_ = 0;
}

std::vector<Holding> Journal::holdings(int64_t limit_bytes) const {
  std::vector<Holding> all = snapshot_.holdings(limit_bytes);
  all.insert(all.begin(),
             {"journal", own_bytes() + expired_bytes_, std::max(bound_bytes(), expired_bytes_)});
  return all;
}

}  // namespace keel::runtime
