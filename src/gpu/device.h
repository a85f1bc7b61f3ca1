// An open device, without Vulkan's types. Any call may throw DeviceLost.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gpu/capabilities.h"
#include "gpu/faults.h"
#include "gpu/features.h"
#include "support/settings.h"

namespace keel::gpu {

struct Context;

// The devices that `settings` selects, in order. Throws Error, with the remedy, if there is none.
std::vector<Capabilities> list_devices(const Settings& settings);

enum class MemoryKind : uint8_t {
  Device,   // has an address, and on unified memory is mapped too
  Staging,  // mapped
  Shared,   // both; slow for kernels
  Landing,  // the device's own, for copies by a Batch and by SideCopies alike
};

// It must not be destroyed while work that uses it is queued.
class Buffer {
 public:
  // Throws OutOfMemory if the driver refuses. Above Device::largest_allocation() it is made of
  // several allocations, and is never mapped.
  Buffer(std::shared_ptr<Context> context, int64_t bytes, MemoryKind kind);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  int64_t size() const { return size_; }
  uint64_t address() const { return address_; }
  // Null unless it is mapped. What the host writes is seen by later submissions, and what a batch
  // wrote before a host_barrier() is seen once it has finished.
  std::byte* data() const { return data_; }
  // Whether reading data() is as quick as reading the host's own memory. Writing it always is.
  bool cached() const { return cached_; }

 private:
  friend class Batch;
  friend class SideCopies;
  void create(MemoryKind kind);
  void bind_whole(MemoryKind kind);
  void bind_pieces();
  void destroy() noexcept;

  std::shared_ptr<Context> context_;
  void* buffer_ = nullptr;
  std::vector<void*> allocations_;
  int64_t size_;
  uint64_t address_ = 0;
  std::byte* data_ = nullptr;
  bool cached_ = false;
};

// A place in a buffer.
struct Location {
  const Buffer* buffer = nullptr;
  int64_t offset = 0;

  uint64_t address() const { return buffer->address() + offset; }
  Location operator+(int64_t bytes) const { return {buffer, offset + bytes}; }
};

// What the driver says of a kernel that it has compiled.
struct KernelStatistics {
  int64_t registers = 0;      // in the driver's own unit, or 0 if it does not say
  int64_t spilled_bytes = 0;  // of slow memory, for what did not fit in them
};

class Pipeline {
 public:
  // `driver_data` is what an earlier pipeline left there, or empty. Any thread may make one.
  Pipeline(std::shared_ptr<Context> context, std::span<const uint32_t> spirv, bool full_subgroups,
           std::vector<std::byte>& driver_data, bool optimise = true);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  // Empty unless the device `reports_spills`.
  std::optional<KernelStatistics> statistics() const;

 private:
  friend class Batch;

  std::shared_ptr<Context> context_;
  void* pipeline_ = nullptr;
};

// How many more bytes of tensors the device can hold, with the host's share of unified memory and
// the driver's own needs counted.
struct Budget {
  int64_t advised = 0;   // with room to spare for everything else: the default limit
  int64_t possible = 0;  // at all, for a user who has raised the limit
};

class Device {
 public:
  Device(uint32_t index, const Settings& settings, std::shared_ptr<Faults> faults);

  const std::shared_ptr<Context>& context() const { return context_; }
  const Capabilities& capabilities() const;
  // Changes with the device and its driver.
  std::string identity() const;
  Budget budget() const;
  // Of the driver's. Capabilities::max_allocation_bytes is more where a buffer can have several.
  int64_t largest_allocation() const;
  // Whether it has queues for SideCopies.
  bool copies_beside_kernels() const;

  // Whether the submission with that ticket finished within `seconds`. That does not prove that
  // its work ran: a lost device may report success.
  bool wait(uint64_t ticket, double seconds) const;
  // Ignores errors, so that it is safe before teardown.
  void wait_until_idle() const noexcept;

  // Hides what the driver has got wrong from capabilities().
  void distrust(Features features) const;

  // Every later call throws DeviceLost.
  void lose() const;

 private:
  std::shared_ptr<Context> context_;
};

}  // namespace keel::gpu
