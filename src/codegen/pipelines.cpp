#include "codegen/pipelines.h"

#include <algorithm>
#include <thread>

#include "codegen/spills.h"
#include "support/errors.h"
#include "support/log.h"

namespace keel::codegen {
namespace {

// A model's first step seldom needs more new kernels at once, and each thread holds a compiler.
constexpr unsigned kMostThreads = 16;

bool is_lasting(const std::exception& error) {
  return dynamic_cast<const Error*>(&error) != nullptr &&
         dynamic_cast<const OutOfMemory*>(&error) == nullptr &&
         dynamic_cast<const DeviceLost*>(&error) == nullptr;
}

}  // namespace

Pipelines::Pipelines(const gpu::Device& device, DiskCache& disk, int64_t& compiled)
    : device_(device),
      disk_(disk),
      compiled_(compiled),
      pool_(std::clamp(std::thread::hardware_concurrency(), 1U, kMostThreads)) {}

Pipelines::Request Pipelines::alone(const std::shared_ptr<const Kernel>& kernel,
                                    size_t argument_bytes) const {
  const bool fits = sizeof(PushHeader) + argument_bytes <= device_.capabilities().max_push_bytes;
  return {kernel, argument_bytes, fits ? Passing::Push : Passing::Table};
}

Pipelines::Slot Pipelines::start(const Request& request, Urgency urgency) {
  ++compiled_;
  const auto outcome = std::make_shared<Outcome>();
  const auto task = std::make_shared<CompilePool::Task>([this, outcome, kernel = request.kernel,
                                                         passing = request.passing,
                                                         bytes = request.argument_bytes] {
    try {
      outcome->pipeline = compile(*kernel, passing, bytes, device_, disk_);
      note_statistics(device_.capabilities(), kernel->name, *outcome->pipeline);
    } catch (const std::exception& error) {
      outcome->error = std::current_exception();
      outcome->may_pass = !is_lasting(error);
      log(LogLevel::Events, "{}", error.what());
    }
  });
  pool_.add(task, urgency);
  return {task, outcome, urgency == Urgency::Needed};
}

Pipelines::Slot& Pipelines::slot_of(const Request& request, Urgency urgency) {
  const uint64_t key =
      request.kernel->hash + (request.argument_bytes * 2) + static_cast<uint64_t>(request.passing);
  Slot* slot = slots_.find(key);
  if (slot == nullptr) return slots_.insert(key, start(request, urgency));
  if (slot->task->is_done()) {
    if (slot->outcome->may_pass) *slot = start(request, urgency);
  } else if (urgency == Urgency::Needed && !std::exchange(slot->needed, true)) {
    pool_.add(slot->task, urgency);
  }
  return *slot;
}

bool Pipelines::prepare(const Request& request, Urgency urgency) {
  const Slot& slot = slot_of(request, urgency);
  return slot.task->is_done() && slot.outcome->pipeline != nullptr;
}

std::shared_ptr<gpu::Pipeline> Pipelines::get(const Request& request) {
  const Slot& slot = slot_of(request, Urgency::Needed);
  if (!slot.task->is_done()) slot.task->finish();
  if (slot.outcome->error) std::rethrow_exception(slot.outcome->error);
  return slot.outcome->pipeline;
}

Holding Pipelines::holding() const {
  return {"pipelines", static_cast<int64_t>(slots_.size()), kMostPipelines, false};
}

}  // namespace keel::codegen
