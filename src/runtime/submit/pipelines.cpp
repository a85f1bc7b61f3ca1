#include "runtime/submit/pipelines.h"

#include <algorithm>
#include <thread>

#include "support/log.h"

namespace keel::runtime {

using codegen::Passing;

Pipelines::Pipelines(const gpu::Device& device, codegen::DiskCache& disk, Counters& counters)
    : device_(device),
      disk_(disk),
      counters_(counters),
      cores_(std::clamp(std::thread::hardware_concurrency(), 1U, 16U)) {}

void Pipelines::stop() {
  closing_ = true;
  slots_.clear();
}

Passing Pipelines::passing_of(const Dispatch& dispatch) const {
  const size_t bytes = sizeof(PushHeader) + dispatch.arguments.size();
  return bytes <= device_.capabilities().max_push_bytes ? Passing::Push : Passing::Table;
}

Pipelines::Slot& Pipelines::slot_of(const Dispatch& dispatch, Passing passing) {
  const size_t bytes = dispatch.arguments.size();
  const uint64_t key = dispatch.kernel->hash + (bytes * 2) + static_cast<uint64_t>(passing);
  if (Slot* slot = slots_.find(key)) return *slot;
  ++counters_.kernels_compiled;
  const auto compile = [this, kernel = dispatch.kernel, passing, bytes] {
    cores_.acquire();
    const std::unique_ptr<Pipelines, void (*)(Pipelines*)> turn(
        this, [](Pipelines* self) { self->cores_.release(); });
    return closing_ ? nullptr : codegen::compile(*kernel, passing, bytes, device_, disk_);
  };
  return slots_.insert(key, {.future = std::async(std::launch::async, compile).share()});
}

bool Pipelines::prepare(const Dispatch& dispatch, Passing passing) {
  Slot& slot = slot_of(dispatch, passing);
  if (slot.ready || slot.failed ||
      slot.future.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    return slot.ready != nullptr;
  }
  try {
    slot.ready = slot.future.get();
  } catch (const Error& error) {
    slot.failed = true;
    log(LogLevel::Events, "{}", error.what());
  }
  return slot.ready != nullptr;
}

std::shared_ptr<gpu::Pipeline> Pipelines::get(const Dispatch& dispatch, Passing passing) {
  Slot& slot = slot_of(dispatch, passing);
  if (!slot.ready) slot.ready = slot.future.get();
  return slot.ready;
}

Holding Pipelines::holding() const {
  return {"pipelines", static_cast<int64_t>(slots_.size()), static_cast<int64_t>(slots_.capacity()),
          false};
}

}  // namespace keel::runtime
