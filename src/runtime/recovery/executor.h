// Runs windows, and sees them through a lost device. One thread uses it at a time.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "memory/upload_pool.h"
#include "runtime/fusion/fuser.h"
#include "runtime/recovery/journal.h"
#include "runtime/recovery/mailbox.h"

namespace keel::runtime {

// Once the device is open, errors go to the mailbox or follow the data. Only salvage() and
// inject_faults() throw.
class Executor {
 public:
  Executor(uint32_t index, Settings settings, memory::UploadPool& uploads);

  // Any thread may call these five at any time.
  const gpu::Capabilities& capabilities() const { return capabilities_; }
  Mailbox& mailbox() { return mailbox_; }
  Failures& failures() { return failures_; }
  bool is_closing() const { return closing_; }
  // Makes the work in hand end soon. False if that was asked before.
  bool begin_closing() { return !closing_.exchange(true); }

  Meter& meter() { return meter_; }
  // No value means the default. Returns the limit that now holds.
  int64_t set_limit(std::optional<int64_t> bytes);

  // `more_follow` promises that another window comes at once.
  void run(Window window, bool more_follow);
  // Whether run() would find a batch free, and so not wait for the device.
  bool has_spare_batch() const { return !backend_ || backend_->submitter.has_spare_batch(); }
  // Retires what has finished, after waiting up to `seconds` for the oldest batch.
  void retire(double seconds);
  void shrink();
  void salvage(std::byte* target, const Access& range) const {
    journal_.snapshot().read(target, range);
  }

  void lose_device();
  void inject_faults(const std::string& schedule) { faults_->schedule(schedule); }
  void close();
  std::vector<Holding> holdings() const;

 private:
  std::unique_ptr<Backend> open_backend(HostCopies contents);
  void submit(Window window, bool more_follow);
  void shrink_heap();
  // Calls `work` until it succeeds, rebuilding the device after each loss.
  void survive(const std::function<void()>& work);
  void discard_backend(bool stalled);
  void replay();
  std::string describe_loss(const char* why, const std::string& cause) const;
  void give_up(std::exception_ptr error);

  uint32_t index_;
  Settings settings_;
  Mailbox mailbox_;
  Failures failures_;
  Meter meter_;
  Pace pace_;
  std::atomic<bool> closing_ = false;
  memory::UploadPool& uploads_;
  std::shared_ptr<gpu::Faults> faults_;
  codegen::DiskCache disk_;
  std::optional<gpu::Features> defects_;
  std::unique_ptr<Backend> backend_;  // null once the device is gone for good
  gpu::Capabilities capabilities_;
  int64_t default_limit_ = 0;
  int64_t limit_ = 0;
  Fuser fuser_;
  Journal journal_;
  std::optional<Window> blocked_;
  double last_trim_ = 0;
};

}  // namespace keel::runtime
