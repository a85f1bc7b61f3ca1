#include "aten/device/pinned_memory.h"

#include <ATen/core/CachingHostAllocator.h>
#include <c10/core/impl/alloc_cpu.h>

#include <iterator>
#include <map>
#include <mutex>

#include "support/os/process.h"

namespace keel::aten {
namespace {

class PinnedAllocator final : public at::HostAllocator {
 public:
  static PinnedAllocator& instance() {
    static auto* const allocator = new PinnedAllocator;  // storages may outlive static destructors
    return *allocator;
  }

  c10::DataPtr allocate(size_t bytes) override {
    void* data = c10::alloc_cpu(bytes);
    if (data != nullptr) {
      const std::scoped_lock lock(mutex_);
      allocations_[reinterpret_cast<uintptr_t>(data)] = {{data, c10::free_cpu}, bytes};
      stats_.allocations.increase(1);
      stats_.allocated_bytes.increase(bytes);
    }
    return {data, data, [](void* freed) { instance().release(freed); }, c10::kCPU};
  }
  void copy_data(void* target, const void* source, size_t bytes) const override {
    default_copy_data(target, source, bytes);
  }

  // The allocation that holds that byte, or null.
  std::shared_ptr<void> find(const void* data) {
    const auto address = reinterpret_cast<uintptr_t>(data);
    const std::scoped_lock lock(mutex_);
    const auto after = allocations_.upper_bound(address);
    if (after == allocations_.begin()) return nullptr;
    const auto& [start, allocation] = *std::prev(after);
    return address < start + allocation.bytes ? allocation.memory : nullptr;
  }

  bool record_event(void* data, void* /*context*/, c10::Stream /*stream*/) override {
    return find(data) != nullptr;
  }
  void empty_cache() override {}
  at::HostStats get_stats() override {
    const std::scoped_lock lock(mutex_);
    return stats_;
  }
  void reset_accumulated_stats() override {
    const std::scoped_lock lock(mutex_);
    stats_.allocations.reset_accumulated();
    stats_.allocated_bytes.reset_accumulated();
  }
  void reset_peak_stats() override {
    const std::scoped_lock lock(mutex_);
    stats_.allocations.reset_peak();
    stats_.allocated_bytes.reset_peak();
  }

 private:
  // A DataLoader forks its workers while another loader's pinning thread may hold the lock.
  PinnedAllocator() {
    const auto unlock = [] { instance().mutex_.unlock(); };
    on_fork({.before = [] { instance().mutex_.lock(); }, .in_parent = unlock, .in_child = unlock});
  }

  struct Allocation {
    std::shared_ptr<void> memory;
    size_t bytes;
  };

  void release(void* data) {
    std::shared_ptr<void> freed_after_the_lock;
    const std::scoped_lock lock(mutex_);
    const auto node = allocations_.extract(reinterpret_cast<uintptr_t>(data));
    freed_after_the_lock = std::move(node.mapped().memory);
    stats_.allocations.decrease(1);
    stats_.allocated_bytes.decrease(node.mapped().bytes);
  }

  std::mutex mutex_;
  std::map<uintptr_t, Allocation> allocations_;
  at::HostStats stats_;
};

}  // namespace

REGISTER_HOST_ALLOCATOR(at::kPrivateUse1, &PinnedAllocator::instance())

c10::Allocator* pinned_allocator() { return &PinnedAllocator::instance(); }

bool is_pinned(const void* data) { return PinnedAllocator::instance().find(data) != nullptr; }

std::shared_ptr<void> hold_pinned(void* data) {
  const std::shared_ptr<void> allocation = PinnedAllocator::instance().find(data);
  return allocation ? std::shared_ptr<void>(allocation, data) : nullptr;
}

}  // namespace keel::aten
