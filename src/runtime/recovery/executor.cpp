#include "runtime/recovery/executor.h"

#include <algorithm>
#include <iterator>
#include <thread>
#include <utility>

#include "support/log.h"
#include "support/os/system.h"

namespace keel::runtime {
namespace {

constexpr int kRetries = 3;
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

Executor::Executor(uint32_t index, Ledger& ledger, memory::UploadPool& uploads)
    : index_(index),
      ledger_(ledger),
      uploads_(uploads),
      faults_(schedule_faults(ledger.settings)),
      disk_(ledger.settings.cache_dir, kDiskCacheBytes),
      backend_(open_backend({})),
      capabilities_(backend_->device.capabilities()),
      default_limit_(find_default_limit(backend_->device)),
      fuser_(capabilities_, ledger),
      journal_(capabilities_, ledger) {}

std::unique_ptr<Backend> Executor::open_backend(HostCopies contents) {
  auto backend = std::make_unique<Backend>(index_, ledger_, faults_, disk_, std::move(contents));
  if (!defects_) {
    defects_ = find_defects(index_, backend->device, ledger_.settings, *faults_, disk_);
    if (defects_->arithmetic) ledger_.settings.fuse = false;
  }
  backend->device.distrust(defects_->subgroups, defects_->matrices);
  return backend;
}

void Executor::run(Window window) {
  survive([&] { fuser_.run(window, backend_->pipelines); });
  if (blocked_) {
    // Tensors freed since may have made the entry that was refused needless, or made room for it.
    append(blocked_->entries, window.entries);
    append(blocked_->freed, window.freed);
    append(blocked_->marks, window.marks);
    window = *std::exchange(blocked_, std::nullopt);
    drop_dead_entries(window);
  }
  std::optional<Backend::Remainder> remainder;
  survive([&] { remainder = backend_->run(window); });
  if (!backend_) return;
  journal_.add(std::move(window));
  if (remainder) {
    blocked_ = std::move(remainder->window);
    ledger_.mailbox.post(Mailbox::Kind::Blocked, remainder->reason);
    return;
  }
  ledger_.mailbox.withdraw(Mailbox::Kind::Blocked);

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

void Executor::shrink() {
  survive([&] {
    try {
      backend_->placer.shrink();
    } catch (const NoRoom& error) {
      warn(error.what());
    }
  });
  journal_.release_spare();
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
    } catch (const DeviceLost& error) {
      cause = error.what();
    } catch (const OutOfMemory& error) {
      cause = error.what();  // in the middle of a batch, which only a replay can make whole
    } catch (const std::exception& error) {
      if (losses == 0) return give_up(std::current_exception());
      cause = error.what();  // a driver may be missing for a moment after a reset
    }
    log(LogLevel::Events, "device lost: {}", cause);
    discard_backend(stalled);
    if (!journal_.can_replay() || losses == kRetries || ledger_.closing) {
      const char* why = !ledger_.settings.recovery ? "KEEL_RECOVERY=0"
                        : journal_.can_replay()    ? "it was lost again on every retry"
                                                   : "recovery was suspended";
      return give_up(std::make_exception_ptr(DeviceLost(
          "keel:{} is lost, with its tensors, and was not recovered because {}: {}. Restart the "
          "process from a checkpoint.{}",
          index_, why, cause,
          cause.find("nteractivity") == std::string::npos
              ? ""
              : " On some Macs AGX_RELAX_CDM_CTXSTORE_TIMEOUT=1 prevents this.")));
    }
    if (losses == 0 && ledger_.counters.recoveries == 0) {
      warn(
          fmt::format("keel:{} was lost ({}). Keel restores it and repeats the work since its last "
                      "snapshot; results are unaffected.",
                      index_, cause));
    }
    // If a watchdog was the cause, shorter submissions may satisfy it.
    ledger_.submission_seconds = std::max(ledger_.submission_seconds / 2, 0.005);
    std::this_thread::sleep_for(std::chrono::milliseconds(250 * losses * losses));
  }
}

void Executor::discard_backend(bool stalled) {
  ledger_.reserved_bytes.remove(ledger_.reserved_bytes.current);
  ledger_.slabs.remove(ledger_.slabs.current);
  if (stalled) {
    backend_->pipelines.stop();
    abandon(std::move(backend_));
  }
  backend_.reset();
}

void Executor::replay() {
  backend_ = open_backend(journal_.snapshot());
  ledger_.replaying = true;
  for (Window& window : journal_.windows()) {
    Window copy = window;  // a refusal would cut the journal's own
    if (const auto remainder = backend_->run(copy)) std::rethrow_exception(remainder->reason);
  }
  backend_->submitter.confirm();
  ledger_.replaying = false;
  ++ledger_.counters.recoveries;
  log(LogLevel::Events, "recovered by replaying {} windows", journal_.windows().size());
}

void Executor::give_up(std::exception_ptr error) {
  discard_backend(false);
  ledger_.mailbox.post(Mailbox::Kind::Fatal, std::move(error));
}

void Executor::close() {
  ledger_.mailbox.withdraw(Mailbox::Kind::Fatal);
  give_up(
      std::make_exception_ptr(Error("keel:{} has been closed, as the process is exiting", index_)));
}

std::vector<Holding> Executor::holdings() const {
  std::vector<Holding> all = journal_.holdings();
  all.push_back({"upload buffers", uploads_.held_bytes(), 2 * journal_.bound_bytes() + kGiB / 4});
  std::ranges::copy(fuser_.holdings(), std::back_inserter(all));
  all.push_back({"kernel cache on disk", disk_.trim(), disk_.bound()});
  if (!backend_) return all;
  all.push_back(backend_->pipelines.holding());
  all.push_back(backend_->submitter.holding());
  all.push_back(backend_->placer.holding());
  return all;
}

}  // namespace keel::runtime
