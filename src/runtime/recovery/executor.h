// Runs windows, and sees them through a lost device. One thread uses it at a time.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "memory/upload_pool.h"
#include "runtime/fusion/fuser.h"
#include "runtime/recovery/journal.h"
#include "runtime/submit/self_test.h"

namespace keel::runtime {

// Nothing here throws once the device is open: errors go to the ledger's mailbox.
class Executor {
 public:
  Executor(uint32_t index, Ledger& ledger, memory::UploadPool& uploads);

  const gpu::Capabilities& capabilities() const { return capabilities_; }
  int64_t default_limit() const { return default_limit_; }

  void run(Window window);
  // Whether run() would find a batch free, and so not wait for the device.
  bool has_spare_batch() const { return !backend_ || backend_->submitter.has_spare_batch(); }
  // Retires what has finished, after waiting up to `seconds` for the oldest batch.
  void retire(double seconds);
  void shrink();

  void lose_device();
  void inject_faults(const std::string& schedule) { faults_->schedule(schedule); }
  void close();
  std::vector<Holding> holdings() const;

 private:
  std::unique_ptr<Backend> open_backend(HostCopies contents);
  // Calls `work` until it succeeds, rebuilding the device after each loss.
  void survive(const std::function<void()>& work);
  void discard_backend(bool stalled);
  void replay();
  void give_up(std::exception_ptr error);

  uint32_t index_;
  Ledger& ledger_;
  memory::UploadPool& uploads_;
  std::shared_ptr<gpu::Faults> faults_;
  codegen::DiskCache disk_;
  std::optional<Defects> defects_;
  std::unique_ptr<Backend> backend_;  // null once the device is gone for good
  gpu::Capabilities capabilities_;
  int64_t default_limit_ = 0;
  Fuser fuser_;
  Journal journal_;
  std::optional<Window> blocked_;
  double last_trim_ = 0;
};

}  // namespace keel::runtime
