#include "runtime/submit/submitter.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "memory/copy_team.h"
#include "runtime/tape/cost.h"
#include "support/log.h"
#include "support/os/system.h"
#include "support/overrides.h"

namespace keel::runtime {
namespace {

// One being recorded, one running, and enough between them to ride out a pause of either side.
constexpr size_t kSlots = 4;
// Batches of this much keep the device busy while the host works through windows that give it
// little, as an optimizer's do.
constexpr double kFullSeconds = 0.008;
// Transfers go in pieces, so that the host copies one batch's while the device copies another's.
constexpr int64_t kStagingBytes = 8 * kMiB;
constexpr int64_t kPieceBytes = 2 * kMiB;
constexpr int64_t kStagingAlignment = 64;  // a cache line
// Less crosses the bus in the time that another submission takes.
constexpr int64_t kWorthFerrying = 256 * kKiB;
// For moves whose ranges overlap.
constexpr int64_t kBounceBytes = 8 * kMiB;
// A move is cut into copies that even a slow device ends well within a submission's budget.
constexpr int64_t kLongestCopy = 256 * kMiB;
constexpr size_t kMaxProfile = 1U << 20U;
constexpr double kWaitSlice = 0.05;
// A stall is a wait far beyond what the work should take. A software driver compiles as it runs, on
// cores that it may have to share.
constexpr int64_t kPatienceMs = 30'000;
constexpr int64_t kSoftwarePatienceMs = 600'000;
constexpr double kPatiencePerSecond = 100;
// A stopped process or a sleeping laptop is no stall, so it takes this many looks to find one.
constexpr double kFewestLooks = 10;

// What report_bad_index() writes. The first record of a batch holds its sequence number instead.
struct FaultRecord {
  int64_t faulted;
  int64_t index;
  int64_t size;
  int64_t unused;
};

Failure failure_for(const char* op, uint64_t kernel, const FaultRecord& record) {
  // A negative size marks a bad value that is not an index. `op` then says what is wrong.
  if (record.size < 0) return {.text = fmt::format("{}.", op), .kernel = kernel};
  return {.text = fmt::format("{}: index {} is out of bounds for a dimension with size {}.", op,
                              record.index, record.size),
          .index = Failure::Index{record.index, record.size},
          .kernel = kernel};
}

}  // namespace

struct Submitter::Slot {
  struct Read {
    const std::byte* source;
    int64_t bytes;
    Download download;
    uint64_t entry;
  };
  struct Check {
    const char* op;
    uint64_t entry;
    uint64_t kernel;
  };
  struct Launched {
    std::shared_ptr<const codegen::Kernel> kernel;
    std::shared_ptr<gpu::Pipeline> pipeline;
    uint64_t origin;
  };

  explicit Slot(const gpu::Device& device)
      : batch(device.context()),
        staging(device.context(), kTableBytes + kStagingBytes + kStagingAlignment,
                gpu::MemoryKind::Staging),
        table(device.context(), kTableBytes, gpu::MemoryKind::Device),
        status(device.context(), (kMaxChecks + 1) * sizeof(FaultRecord), gpu::MemoryKind::Shared) {}

  FaultRecord* records() const { return reinterpret_cast<FaultRecord*>(status.data()); }
  void check_signature() const {
    if (static_cast<uint32_t>(records()[0].faulted) != sequence) {
      throw DeviceLost("a submission was reported as finished, but its work did not run");
    }
    if (ferry) ferry->check_signatures();
  }
  // Some drivers copy with one thread unless both ends lie alike within a word.
  gpu::Location stage(int64_t bytes, gpu::Location other_end) {
    const int64_t skew = other_end.offset % 4;
    const gpu::Location location{&staging, kTableBytes + staged_bytes + skew};
    staged_bytes += round_up(bytes + skew, kStagingAlignment);
    return location;
  }

  void stage_writes() {
    memory::CopyTeam::shared().copy(writes);
    writes.clear();
    sources.clear();
  }

  // Neighbouring reads for one reader are copied together.
  void deliver_reads(const Failures& failures) {
    std::vector<memory::Copy> copies;
    for (auto read = reads.begin(); read != reads.end(); copies.clear()) {
      HostTarget& target = *read->download.target;
      const std::scoped_lock lock(target.mutex);
      if (!target.failure) target.failure = failures.failure_of(read->entry);
      for (; read != reads.end() && read->download.target.get() == &target; ++read) {
        if (target.base == nullptr || target.failure) continue;
        copies.push_back({target.base + read->download.offset, read->source, read->bytes});
      }
      memory::CopyTeam::shared().copy(copies);
    }
    reads.clear();
  }

  gpu::Batch batch;
  gpu::Buffer staging;  // the table's rows, then uploads and downloads
  gpu::Buffer table;
  gpu::Buffer status;
  std::unique_ptr<Ferry> ferry;  // made when it is first needed
  uint64_t ticket = 0;
  uint32_t sequence = 0;
  uint64_t last_entry = 0;  // of the windows that end in it
  double seconds = 0;
  int64_t staged_bytes = 0;
  int64_t table_bytes = 0;
  bool empty = true;
  bool timed = false;  // each dispatch is
  std::vector<memory::Copy> writes;
  std::vector<std::shared_ptr<const std::byte>> sources;  // of the writes
  std::vector<Read> reads;
  std::vector<Check> checks;
  std::vector<Launched> launched;
  std::vector<std::shared_ptr<Mark>> marks;
};

Submitter::Submitter(const gpu::Device& device, Pace& pace, Meter& meter, Failures& failures,
                     const std::atomic<bool>& closing, bool times_kernels)
    : device_(device),
      pace_(pace),
      meter_(meter),
      failures_(failures),
      closing_(closing),
      times_kernels_(times_kernels),
      bounce_(device.context(), kBounceBytes, gpu::MemoryKind::Device),
      ferries_(device.copies_beside_kernels()) {
  for (size_t i = 0; i < kSlots; ++i) slots_.push_back(std::make_unique<Slot>(device));
}

Submitter::~Submitter() { device_.wait_until_idle(); }

Submitter::Slot& Submitter::current() { return *slots_[next_]; }

Submitter::Slot& Submitter::oldest() { return *slots_[(next_ + kSlots - in_flight_) % kSlots]; }

Submitter::Slot* Submitter::newest() {
  if (open_) return &current();
  return in_flight_ > 0 ? slots_[(next_ + kSlots - 1) % kSlots].get() : nullptr;
}

void Submitter::open() {
  if (closing_) throw Error("keel: the device is being closed");
  while (in_flight_ == kSlots) retire(kWaitSlice);
  Slot& slot = current();
  slot.timed = times_kernels_ || meter_.profile.has_value();
  slot.sequence = ++sequence_;
  slot.seconds = 0;
  slot.staged_bytes = slot.table_bytes = 0;
  slot.empty = true;
  slot.records()[0] = {.faulted = ~int64_t{slot.sequence}};
  slot.batch.begin(slot.timed ? gpu::Batch::kMaxTimestamps : 2);
  slot.batch.timestamp();
  open_ = true;
}

void Submitter::reserve(const Needs& needs) {
  if (lent_) drain();
  if (open_) {
    const Slot& slot = current();
    const size_t timestamps = 2 * (slot.launched.size() + 2);
    if (!slot.empty && (slot.seconds + needs.seconds > budget_seconds() ||
                        slot.table_bytes + needs.table_bytes > kTableBytes ||
                        slot.staged_bytes + needs.staging_bytes > kStagingBytes ||
                        slot.checks.size() + needs.checks > kMaxChecks ||
                        (slot.timed && timestamps > gpu::Batch::kMaxTimestamps))) {
      submit();
    }
  }
  if (!open_) open();
  current().seconds += needs.seconds;
}

gpu::Batch& Submitter::command() {
  Slot& slot = current();
  // Every batch ends with a barrier, so none needs one first.
  if (barrier_due_ && !slot.empty) {
    slot.batch.barrier();
    ++meter_.counters.barriers;
  }
  barrier_due_ = false;
  slot.empty = false;
  return slot.batch;
}

Submitter::Table Submitter::take_table(int64_t bytes) {
  Slot& slot = current();
  const Table table{slot.staging.data() + slot.table_bytes,
                    slot.table.address() + slot.table_bytes};
  slot.table_bytes += round_up(bytes, 16);
  return table;
}

uint64_t Submitter::take_fault_record(const Dispatch& dispatch) {
  Slot& slot = current();
  slot.checks.push_back({dispatch.checked_op, dispatch.entry, dispatch.kernel->hash});
  slot.records()[slot.checks.size()] = {};
  return slot.status.address() + (slot.checks.size() * sizeof(FaultRecord));
}

void Submitter::dispatch(const std::shared_ptr<const codegen::Kernel>& kernel,
                         std::shared_ptr<gpu::Pipeline> pipeline, std::span<const std::byte> push,
                         uint32_t groups, uint64_t origin) {
  Slot& slot = current();
  if (slot.timed) barrier();
  gpu::Batch& batch = command();
  if (slot.timed) batch.timestamp();
  batch.dispatch(*pipeline, push, groups);
  if (slot.timed) batch.timestamp();
  slot.launched.push_back({kernel, std::move(pipeline), origin});
  ++meter_.counters.dispatches;
}

// Only while the device is idle is it known that nothing still uses the place. Otherwise staging
// costs less than waiting would.
bool Submitter::write_in_place(gpu::Location target, const std::byte* source, int64_t bytes) {
  if (target.buffer->data() == nullptr || (open_ && !current().empty)) return false;
  while (retire(0)) {
  }
  if (in_flight_ > 0 || lent_) return false;
  const memory::Copy copy{target.buffer->data() + target.offset, source, bytes};
  memory::CopyTeam::shared().copy({&copy, 1});
  return true;
}

bool Submitter::board(bool in_background, int64_t bytes) {
  if (!in_background || !ferries_ || bytes < kWorthFerrying) return false;
  if (open_ && current().ferry && !current().ferry->has_room(bytes)) submit();
  reserve({});
  if (current().ferry) return true;
  try {
    const int64_t wanted = kSlots * Ferry::capacity(device_.capabilities());
    if (device_.budget().possible >= wanted) current().ferry = std::make_unique<Ferry>(device_);
  } catch (const OutOfMemory& error) {
    log(LogLevel::Events, "no room to copy beside kernels: {}", error.what());
  }
  return ferries_ = current().ferry != nullptr;
}

void Submitter::write(gpu::Location target, const Upload& upload, int64_t bytes) {
  const std::byte* source = upload.bytes.get();
  if (!(upload.in_background && ferries_) && write_in_place(target, source, bytes)) return;
  if (gpu::Batch::can_write(target, bytes)) {
    reserve({});
    command().write(target, std::span(source, bytes));
    return;
  }
  for (int64_t done = 0; done < bytes; done += kPieceBytes) {
    const int64_t piece = std::min(bytes - done, kPieceBytes);
    const Ferry::Berth berth =
        find_berth(Ferry::Way::In, upload.in_background, piece, target + done);
    current().writes.push_back({berth.on_host, source + done, piece});
    current().sources.push_back(upload.bytes);
    command().copy(target + done, berth.on_device, piece);
  }
}

Ferry::Berth Submitter::find_berth(Ferry::Way way, bool in_background, int64_t bytes,
                                   gpu::Location block) {
  if (board(in_background, bytes)) return current().ferry->take(way, bytes, block);
  reserve({.staging_bytes = bytes});
  const gpu::Location staged = current().stage(bytes, block);
  return {staged.buffer->data() + staged.offset, staged};
}

bool Submitter::reads_in_place(gpu::Location source, const Download& download) {
  return download.awaited && source.buffer->data() != nullptr && source.buffer->cached();
}

void Submitter::read(gpu::Location source, int64_t bytes, const Download& download,
                     uint64_t entry) {
  if (reads_in_place(source, download)) {
    if (!open_) open();
    current().reads.push_back({source.buffer->data() + source.offset, bytes, download, entry});
    lent_ = true;
    return;
  }
  for (int64_t done = 0; done < bytes; done += kPieceBytes) {
    const int64_t piece = std::min(bytes - done, kPieceBytes);
    const Ferry::Berth berth =
        find_berth(Ferry::Way::Out, download.in_background, piece, source + done);
    command().copy(berth.on_device, source + done, piece);
    current().reads.push_back(
        {berth.on_host, piece, {download.target, download.offset + done}, entry});
  }
}

void Submitter::move(gpu::Location target, gpu::Location source, int64_t bytes) {
  const auto copy = [&](gpu::Location to, gpu::Location from, int64_t size) {
    reserve(
        {.seconds = estimate_seconds(device_.capabilities(), 0, 2.0 * static_cast<double>(size))});
    barrier();
    command().copy(to, from, size);
    barrier();
  };
  const int64_t gap = target.buffer == source.buffer ? source.offset - target.offset : bytes;
  const bool bounces = gap < std::min(bytes, kBounceBytes / 2);
  const int64_t step = bounces ? kBounceBytes : std::min(gap, kLongestCopy);
  for (int64_t done = 0; done < bytes; done += step) {
    const int64_t piece = std::min(bytes - done, step);
    if (bounces) copy({&bounce_, 0}, source + done, piece);
    copy(target + done, bounces ? gpu::Location{&bounce_, 0} : source + done, piece);
  }
}

void Submitter::poison(gpu::Location target, int64_t bytes) {
  reserve({});
  command().fill(target, bytes, 0xffffffffU);
}

void Submitter::attach(const std::shared_ptr<Mark>& mark) {
  if (mark->reached) return;
  if (mark->timed && !open_) open();
  if (Slot* slot = newest()) {
    slot->marks.push_back(mark);
  } else {
    mark->reached = true;
  }
}

void Submitter::settle_up_to(uint64_t last_entry) {
  if (Slot* slot = newest()) {
    slot->last_entry = std::max(slot->last_entry, last_entry);
  } else {
    failures_.settle(last_entry);
  }
}

void Submitter::submit() {
  if (!open_) return;
  Slot& slot = current();
  // A lost device may signal work that it never ran, so the batch's last act is to sign it.
  slot.batch.barrier();
  slot.batch.timestamp();
  slot.batch.write({&slot.status, 0}, std::as_bytes(std::span(&slot.sequence, 1)));
  slot.batch.host_barrier();
  if (slot.table_bytes > 0) {
    slot.batch.copy_first({&slot.table, 0}, {&slot.staging, 0}, slot.table_bytes);
  }
  slot.stage_writes();
  slot.ticket = slot.batch.submit(slot.ferry && slot.ferry->bring_in());
  if (slot.ferry) slot.ferry->take_out();
  open_ = false;
  next_ = (next_ + 1) % kSlots;
  ++in_flight_;
  ++meter_.counters.submits;
}

void Submitter::submit_if_due() {
  if (!open_) return;
  const Slot& slot = current();
  if (slot.seconds < kFullSeconds && slot.marks.empty() && !lent_) {
    while (in_flight_ > 1 && retire(0)) {
    }
    if (in_flight_ > 1) return;
  }
  submit();
}

bool Submitter::retire(double seconds) {
  if (in_flight_ == 0) return false;
  Slot& slot = oldest();
  if (!device_.wait(slot.ticket, seconds) || (slot.ferry && !slot.ferry->wait(seconds))) {
    check_deadline(slot, seconds);
    return false;
  }
  waited_seconds_ = looked_at_ = 0;
  slot.check_signature();
  const std::vector<double> times = slot.batch.read_timestamps();
  report_faults(slot);
  slot.deliver_reads(failures_);
  slot.check_signature();
  account(slot, times);
  failures_.settle(std::exchange(slot.last_entry, 0));
  for (const auto& mark : slot.marks) {
    if (mark->reached) continue;
    mark->gpu_seconds = times.back();
    mark->reached = true;
  }
  slot.marks.clear();
  slot.launched.clear();
  if (--in_flight_ == 0 && !open_) lent_ = false;
  return true;
}

void Submitter::report_faults(Slot& slot) {
  std::vector<std::pair<Slot::Check, FaultRecord>> faults;
  for (size_t i = 0; i < slot.checks.size(); ++i) {
    const FaultRecord& record = slot.records()[i + 1];
    if (record.faulted != 0) faults.emplace_back(slot.checks[i], record);
  }
  slot.checks.clear();
  slot.check_signature();
  for (const auto& [check, record] : faults) {
    failures_.report(check.entry,
                     std::make_shared<Failure>(failure_for(check.op, check.kernel, record)));
  }
}

void Submitter::account(Slot& slot, const std::vector<double>& times) {
  const double seconds = times.back() - times.front();
  Counters& counters = meter_.counters;
  counters.gpu_busy_ms += seconds * 1e3;
  counters.longest_submit_ms = std::max(counters.longest_submit_ms, seconds * 1e3);
  // A driver on the CPU has no watchdog, and its times include compiling and other programs' work.
  if (!device_.capabilities().on_cpu) pace_.observe(seconds, slot.seconds);
  log(LogLevel::Submissions, "submission {}: {} dispatches, {:.3f} ms (estimated {:.3f})",
      slot.sequence, slot.launched.size(), seconds * 1e3, slot.seconds * 1e3);
  if (!slot.timed) return;
  const auto limit = static_cast<size_t>(overridable("profile.kernels", kMaxProfile));
  for (size_t i = 0; i < slot.launched.size(); ++i) {
    const KernelTime time{slot.launched[i].kernel->name, times[(2 * i) + 1],
                          times[(2 * i) + 2] - times[(2 * i) + 1], slot.launched[i].origin};
    log(LogLevel::Kernels, "  {:9.1f} us  {}", time.seconds * 1e6, time.name);
    if (!meter_.profile || meter_.profile->size() >= limit) continue;
    meter_.profile->push_back(time);
    if (meter_.profile->size() == limit) {
      warn(fmt::format("keel: the profile is full, and keeps only its first {} kernels", limit));
    }
  }
}

void Submitter::check_deadline(const Slot& slot, double waited) {
  const int64_t patience_ms = overridable(
      "wait.patience_ms", device_.capabilities().on_cpu ? kSoftwarePatienceMs : kPatienceMs);
  const double deadline = (static_cast<double>(patience_ms) / 1e3) +
                          (kPatiencePerSecond * pace_.expected_seconds(slot.seconds));
  // The time between looks counts too, for a program that only polls.
  const double now = now_seconds();
  if (looked_at_ != 0) waited = std::max(waited, now - looked_at_);
  waited_seconds_ += std::min(waited, deadline / kFewestLooks);
  looked_at_ = now;
  if (waited_seconds_ < deadline) return;
  std::set<std::string_view> names;
  for (const Slot::Launched& launched : slot.launched) {
    if (names.size() < 8) names.insert(launched.kernel->name);
  }
  throw Stalled("the device stalled for {:.1f} s on work estimated at {:.1f} ms (kernels: {})",
                waited_seconds_, slot.seconds * 1e3, fmt::join(names, "; "));
}

void Submitter::drain() {
  submit();
  while (in_flight_ > 0) retire(kWaitSlice);
}

void Submitter::confirm() {
  drain();
  reserve({});
  drain();
}

Holding Submitter::holding() const {
  const int64_t bytes = (kSlots * (kStagingBytes + (2 * kTableBytes))) + kBounceBytes;
  const int64_t each = 2 * Ferry::capacity(device_.capabilities());
  const int64_t made =
      std::ranges::count_if(slots_, [](const auto& slot) { return !!slot->ferry; });
  const int64_t most = device_.copies_beside_kernels() ? std::ssize(slots_) : 0;
  return {"staging buffers", bytes + (made * each), bytes + (most * each)};
}

}  // namespace keel::runtime
