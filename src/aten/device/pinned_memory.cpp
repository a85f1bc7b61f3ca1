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
      sizes_.emplace(reinterpret_cast<uintptr_t>(data), bytes);
      stats_.allocations.increase(1);
      stats_.allocated_bytes.increase(bytes);
    }
    return {data, data, [](void* freed) { instance().release(freed); }, c10::kCPU};
  }
  void copy_data(void* target, const void* source, size_t bytes) const override {
    default_copy_data(target, source, bytes);
  }

  bool owns(const void* data) {
    const auto address = reinterpret_cast<uintptr_t>(data);
    const std::scoped_lock lock(mutex_);
    const auto after = sizes_.upper_bound(address);
    if (after == sizes_.begin()) return false;
    const auto& [start, bytes] = *std::prev(after);
    return address < start + bytes;
  }

  bool record_event(void* data, void* /*context*/, c10::Stream /*stream*/) override {
    return owns(data);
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

  void release(void* data) {
    {
      const std::scoped_lock lock(mutex_);
      const auto node = sizes_.extract(reinterpret_cast<uintptr_t>(data));
      stats_.allocations.decrease(1);
      stats_.allocated_bytes.decrease(node.mapped());
    }
    c10::free_cpu(data);
  }

  std::mutex mutex_;
  std::map<uintptr_t, size_t> sizes_;
  at::HostStats stats_;
};

}  // namespace

REGISTER_HOST_ALLOCATOR(at::kPrivateUse1, &PinnedAllocator::instance())

c10::Allocator* pinned_allocator() { return &PinnedAllocator::instance(); }

bool is_pinned(const void* data) { return PinnedAllocator::instance().owns(data); }

}  // namespace keel::aten
