// Records commands into a few batches in turn, submits them, and confirms that they ran.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "gpu/batch.h"
#include "runtime/submit/ferry.h"
#include "runtime/submit/meter.h"
#include "runtime/submit/pace.h"
#include "runtime/tape/failures.h"
#include "support/errors.h"

namespace keel::runtime {

// A wait that passed its deadline.
class Stalled : public DeviceLost {
  using DeviceLost::DeviceLost;
};

class Submitter {
 public:
  static constexpr int64_t kTableBytes = 256 * kKiB;
  static constexpr size_t kMaxChecks = 255;

  // What a dispatch will take from its batch.
  struct Needs {
    double seconds = 0;
    int64_t table_bytes = 0;
    size_t checks = 0;
    int64_t staging_bytes = 0;
  };
  struct Table {
    std::byte* data;
    uint64_t address;
  };

  // With `times_kernels` each is timed alone, as it is during a profile.
  Submitter(const gpu::Device& device, Pace& pace, Meter& meter, Failures& failures,
            const std::atomic<bool>& closing, bool times_kernels);
  Submitter(const Submitter&) = delete;
  Submitter& operator=(const Submitter&) = delete;
  ~Submitter();

  // The most estimated time that one submission should hold.
  double budget_seconds() const { return pace_.budget_seconds(); }

  // Makes sure that the open batch has that much room, by submitting it if need be. Call it before
  // the three that follow.
  void reserve(const Needs& needs);
  Table take_table(int64_t bytes);
  // The address at which the dispatch reports a bad index.
  uint64_t take_fault_record(const Dispatch& dispatch);
  void dispatch(const std::shared_ptr<const codegen::Kernel>& kernel,
                std::shared_ptr<gpu::Pipeline> pipeline, std::span<const std::byte> push,
                uint32_t groups, uint64_t origin);

  void barrier() { barrier_due_ = true; }
  // The bytes are read when the batch is submitted.
  void write(gpu::Location target, const Upload& upload, int64_t bytes);
  // The bytes arrive when the batch retires, unless the tape's `entry` fails.
  void read(gpu::Location source, int64_t bytes, const Download& download, uint64_t entry = 0);
  // Whether they come straight from the block. Later commands then wait until they have.
  static bool reads_in_place(gpu::Location source, const Download& download);
  // Between barriers. The ranges may overlap if the target is the lower.
  void move(gpu::Location target, gpu::Location source, int64_t bytes);
  // Every byte becomes 0xff: NaN, or -1.
  void poison(gpu::Location target, int64_t bytes);
  // Sets the mark when everything recorded so far has run.
  void attach(const std::shared_ptr<Mark>& mark);
  // Tells the failures, at the same moment, that they know all about the entries up to this one.
  void settle_up_to(uint64_t last_entry);

  void submit();
  // Submits, unless the device has work in hand and the open batch is short enough to take more.
  void submit_if_due();
  // Retires the oldest batch in flight if it finishes within `seconds`, and says whether it did.
  bool retire(double seconds);
  // Submits, and retires everything.
  void drain();
  // Proves that the device was still alive after all that has been read back.
  void confirm();
  bool has_spare_batch() const { return !lent_ && in_flight_ + 1 < slots_.size(); }

  Holding holding() const;

 private:
  struct Slot;

  Slot& current();
  Slot& oldest();
  // The one with the latest commands, or null if all have run.
  Slot* newest();
  // The open batch, after any barrier that is due.
  gpu::Batch& command();
  void open();
  bool write_in_place(gpu::Location target, const std::byte* source, int64_t bytes);
  // Makes sure that the open batch has a ferry with that much room, if the transfer should take
  // one.
  bool board(bool in_background, int64_t bytes);
  // Where a piece of a transfer passes between the host and `block`: on a ferry, or else in
  // staging.
  Ferry::Berth find_berth(Ferry::Way way, bool in_background, int64_t bytes, gpu::Location block);
  void report_faults(Slot& slot);
  void account(Slot& slot, const std::vector<double>& times);
  void check_deadline(const Slot& slot, double waited);

  const gpu::Device& device_;
  Pace& pace_;
  Meter& meter_;
  Failures& failures_;
  const std::atomic<bool>& closing_;
  bool times_kernels_;
  std::vector<std::unique_ptr<Slot>> slots_;
  gpu::Buffer bounce_;
  size_t next_ = 0;  // the slot that is open, or opens next
  size_t in_flight_ = 0;
  uint32_t sequence_ = 0;
  double waited_seconds_ = 0;  // for the oldest batch
  double looked_at_ = 0;       // when it was last found unfinished, or 0
  bool open_ = false;
  bool lent_ = false;  // a read in place is still to be made
  bool barrier_due_ = false;
  bool ferries_;  // the device has queues for them, and has not refused their memory
};

}  // namespace keel::runtime
