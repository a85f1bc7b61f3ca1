#include "runtime/recovery/executor.h"

#include <algorithm>
#include <iterator>
#include <thread>
#include <utility>

#include "codegen/vetting/self_test.h"
#include "support/log.h"
#include "support/os/system.h"

namespace keel::runtime {
namespace {

constexpr int kRetries = 3;
// Times the square of the retry, since a driver takes a moment to come back.
constexpr std::chrono::milliseconds kPause(250);
// Longer than the journal usually takes to fill, so that its buffers are not freed and faulted in
// again between snapshots.
constexpr double kSecondsPerTrim = 60;
constexpr int64_t kDiskCacheBytes = 512 * kMiB;

std::shared_ptr<gpu::Faults> schedule_faults(const Settings& settings) {
  auto faults = std::make_shared<gpu::Faults>();
  faults->schedule(settings.fault);
  return faults;
}

int64_t find_default_limit(const gpu::Device& device) {
  return std::max(device.budget().advised, kMiB) / kMiB * kMiB;
}

// Teardown waits for the queue, which after a stall may never drain. So the device stays open.
void abandon(std::unique_ptr<Backend> backend) {
  static std::mutex mutex;
  static auto* const abandoned = new std::vector<std::unique_ptr<Backend>>;
  const std::scoped_lock lock(mutex);
  abandoned->push_back(std::move(backend));
}

template <class T>
void append(std::vector<T>& items, std::vector<T>& more) {
  items.insert(items.end(), std::make_move_iterator(more.begin()),
               std::make_move_iterator(more.end()));
}

}  // namespace

Executor::Executor(uint32_t index, Settings settings, memory::UploadPool& uploads)
    : index_(index),
      settings_(std::move(settings)),
      uploads_(uploads),
      faults_(schedule_faults(settings_)),
      disk_(settings_.cache_dir, kDiskCacheBytes),
      backend_(open_backend({})),
      capabilities_(backend_->device.capabilities()),
      default_limit_(find_default_limit(backend_->device)),
      fuser_(capabilities_, settings_.fuse && !defects_->has(gpu::Feature::ExactArithmetic)),
      journal_(capabilities_, settings_, failures_, meter_.counters) {}

std::unique_ptr<Backend> Executor::open_backend(HostCopies contents) {
  auto backend = std::make_unique<Backend>(
      index_, Backend::Owner{settings_, faults_, disk_, pace_, meter_, failures_, closing_},
      std::move(contents));
  if (!defects_) {
    defects_ = codegen::find_defects(index_, backend->device, settings_, *faults_, disk_);
  }
  backend->device.distrust(*defects_);
  return backend;
}

int64_t Executor::set_limit(std::optional<int64_t> bytes) {
  limit_ = std::min(bytes.value_or(default_limit_), capabilities_.memory_bytes);
  if (backend_) backend_->placer.set_limit(limit_);
  if (meter_.reserved_bytes.current > limit_) survive([&] { shrink_heap(); });
  return limit_;
}

void Executor::run(Window window, bool more_follow) {
  if (!backend_) return;
  try {
    submit(std::move(window), more_follow);
  } catch (const std::exception& error) {
    // The window is in neither the queue nor the journal, so no replay could make up for it.
    give_up(
        std::make_exception_ptr(DeviceLost("{}", describe_loss("the host failed", error.what()))));
  }
}

void Executor::submit(Window window, bool more_follow) {
  failures_.follow(window);
  survive(
      [&] { fuser_.run(window, {limit_, backend_->placer.live_bytes()}, backend_->pipelines); });
  if (blocked_) {
    // Tensors freed since may have made the entry that was refused needless, or made room for it.
    append(blocked_->entries, window.entries);
    append(blocked_->freed, window.freed);
    append(blocked_->marks, window.marks);
    blocked_->last_entry = window.last_entry;
    window = *std::exchange(blocked_, std::nullopt);
    drop_dead_entries(window);
  }
  std::optional<Backend::Remainder> remainder;
  survive([&] { remainder = backend_->run(window, more_follow); });
  if (!backend_) return;
  journal_.add(std::move(window), limit_);
  if (remainder) {
    blocked_ = std::move(remainder->window);
    mailbox_.post(Mailbox::Kind::Blocked, remainder->reason);
    return;
  }
  mailbox_.withdraw(Mailbox::Kind::Blocked);

  survive([&] { journal_.tend(*backend_); });
  if (const double now = now_seconds(); now - last_trim_ > kSecondsPerTrim) {
    uploads_.trim();
    last_trim_ = now;
  }
}

void Executor::retire(double seconds) {
  survive([&] {
    bool retired = backend_->submitter.retire(seconds);
    while (retired) retired = backend_->submitter.retire(0);
  });
}

void Executor::shrink_heap() {
  try {
    backend_->placer.shrink();
  } catch (const NoRoom& error) {
    warn(error.what());
  }
}

void Executor::shrink() {
  survive([&] {
    shrink_heap();
    // Part of a blocked window has run, and its failures are not settled.
    if (!blocked_) journal_.shrink(*backend_);
  });
  uploads_.release_spare();
}

void Executor::lose_device() {
  if (!backend_) return;
  backend_->device.lose();
  survive([&] { backend_->submitter.confirm(); });
}

void Executor::survive(const std::function<void()>& work) {
  if (!backend_) return;
  for (int losses = 0;; ++losses) {
    std::string cause;
    bool stalled = false;
    try {
      if (!backend_) replay();
      work();
      return;
    } catch (const Stalled& error) {
      cause = error.what();
      stalled = true;
    } catch (const std::exception& error) {
      // Whatever it was, it left a batch half made, which only a replay can make whole. The host's
      // own failures often pass, and a driver may be missing for a moment after a reset.
      cause = error.what();
    }
    log(LogLevel::Events, "device lost: {}", cause);
    discard_backend(stalled);
    if (!journal_.can_replay() || losses == kRetries || closing_) {
      const char* why = !settings_.recovery     ? "KEEL_RECOVERY=0"
                        : journal_.can_replay() ? "it was lost again on every retry"
                                                : "recovery was suspended";
      return give_up(std::make_exception_ptr(DeviceLost("{}", describe_loss(why, cause))));
    }
    if (losses == 0 && meter_.counters.recoveries == 0) {
      warn(
          fmt::format("keel:{} was lost ({}). Keel restores it and repeats the work since its last "
                      "snapshot; results are unaffected.",
                      index_, cause));
    }
    pace_.shorten();
    std::this_thread::sleep_for(kPause * losses * losses);
  }
}

std::string Executor::describe_loss(const char* why, const std::string& cause) const {
  std::string text = fmt::format(
      "keel:{} is lost, with its tensors, and was not recovered because {}: {}. Restart the "
      "process from a checkpoint.",
      index_, why, cause);
  if (journal_.snapshot().exists()) {
    text += fmt::format(
        " torch.keel.last_snapshot(model.state_dict()) still gives the tensors as they were {:.0f} "
        "s before the loss.",
        journal_.snapshot().age_seconds());
  }
  if (cause.find("nteractivity") != std::string::npos) {
    text += " On some Macs AGX_RELAX_CDM_CTXSTORE_TIMEOUT=1 prevents this.";
  }
  return text;
}

void Executor::discard_backend(bool stalled) {
  meter_.reserved_bytes.remove(meter_.reserved_bytes.current);
  meter_.slabs.remove(meter_.slabs.current);
  if (stalled && backend_) {
    backend_->pipelines.stop();
    abandon(std::move(backend_));
  }
  backend_.reset();
}

void Executor::replay() {
  backend_ = open_backend(journal_.snapshot().copies());
  backend_->placer.set_limit(std::max(journal_.limit_bytes(), limit_));
  for (const Window& window : journal_.windows()) {
    Window copy = window;  // a refusal would cut the journal's own
    if (const auto remainder = backend_->run(copy, true)) std::rethrow_exception(remainder->reason);
  }
  backend_->placer.set_limit(limit_);
  if (meter_.reserved_bytes.current > limit_) shrink_heap();
  backend_->submitter.confirm();
  ++meter_.counters.recoveries;
  log(LogLevel::Events, "recovered by replaying {} windows", journal_.windows().size());
}

void Executor::give_up(std::exception_ptr error) {
  discard_backend(false);
  mailbox_.post(Mailbox::Kind::Fatal, std::move(error));
}

void Executor::close() {
  mailbox_.withdraw(Mailbox::Kind::Fatal);
  give_up(
      std::make_exception_ptr(Error("keel:{} has been closed, as the process is exiting", index_)));
}

std::vector<Holding> Executor::holdings() const {
  std::vector<Holding> all = journal_.holdings(limit_);
  const int64_t in_the_pool = uploads_.held_bytes() - journal_.snapshot().uploaded_bytes();
  all.push_back(
      {"upload buffers", std::max<int64_t>(in_the_pool, 0), 2 * journal_.bound_bytes() + kGiB / 4});
  std::ranges::copy(fuser_.holdings(), std::back_inserter(all));
  all.push_back({"kernel cache on disk", disk_.trim(), disk_.bound()});
  if (!backend_) return all;
  all.push_back(backend_->pipelines.holding());
  all.push_back(backend_->submitter.holding());
  all.push_back(backend_->placer.holding());
  return all;
}

}  // namespace keel::runtime
