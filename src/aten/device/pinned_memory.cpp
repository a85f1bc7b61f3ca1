#include "aten/device/pinned_memory.h"

#include <ATen/Context.h>
#include <c10/core/RefcountedDeleter.h>
#include <c10/core/impl/alloc_cpu.h>

#include <algorithm>
#include <array>
#include <bit>
#include <iterator>
#include <list>
#include <map>
#include <mutex>
#include <utility>

#include "support/arithmetic.h"
#include "support/os/process.h"
#include "support/os/system.h"

namespace keel::aten {
namespace {

// The C library reuses smaller blocks by itself.
constexpr size_t kSmallestKept = 64 * kKiB;
constexpr size_t kSizesPerOctave = 8;
constexpr int64_t kHostPerCache = 8;

// Batches that differ a little in size then share their blocks.
size_t rounded(size_t bytes) {
  if (bytes < kSmallestKept) return bytes;
  const size_t step = std::bit_floor(bytes) / kSizesPerOctave;
  return std::max(bytes, (bytes + step - 1) / step * step);
}

struct Spare {
  std::unique_ptr<void, void (*)(void*)> memory;
  size_t bytes;
};

class PinnedAllocator final : public at::HostAllocator {
 public:
  static PinnedAllocator& instance() {
    static auto* const allocator = new PinnedAllocator;  // storages may outlive static destructors
    return *allocator;
  }

  c10::DataPtr allocate(size_t wanted) override {
    const size_t bytes = rounded(wanted);
    void* data = bytes == 0 ? nullptr : take(bytes);
    if (data != nullptr) {
      std::shared_ptr<void> memory(data, [bytes](void* unused) { instance().keep(unused, bytes); });
      const std::scoped_lock lock(mutex_);
      allocations_[reinterpret_cast<uintptr_t>(data)] = {std::move(memory), bytes};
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
  void empty_cache() override {
    std::list<Spare> freed_after_the_lock;
    const std::scoped_lock lock(mutex_);
    freed_after_the_lock = trim(0);
  }
  at::HostStats get_stats() override {
    const std::scoped_lock lock(mutex_);
    return stats_;
  }
  void reset_accumulated_stats() override {
    const std::scoped_lock lock(mutex_);
    for (c10::CachingAllocator::Stat* stat : all_stats()) stat->reset_accumulated();
  }
  void reset_peak_stats() override {
    const std::scoped_lock lock(mutex_);
    for (c10::CachingAllocator::Stat* stat : all_stats()) stat->reset_peak();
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

  std::array<c10::CachingAllocator::Stat*, 4> all_stats() {
    return {&stats_.allocations, &stats_.allocated_bytes, &stats_.active_requests,
            &stats_.active_bytes};
  }

  void* take(size_t bytes) {
    std::list<Spare> unwanted;
    std::unique_lock lock(mutex_);
    const auto found = std::ranges::find(spare_, bytes, &Spare::bytes);
    void* data = nullptr;
    if (found != spare_.end()) {
      data = found->memory.release();
      spare_.erase(found);
    } else {
      // Sizes that keep changing must not leave more behind than the program ever needed at once.
      unwanted = trim(most_active_bytes_);
      lock.unlock();
      unwanted.clear();
      data = c10::alloc_cpu(bytes);
      lock.lock();
      stats_.allocations.increase(1);
      stats_.allocated_bytes.increase(bytes);
    }
    stats_.active_requests.increase(1);
    stats_.active_bytes.increase(bytes);
    most_active_bytes_ = std::max(most_active_bytes_, stats_.active_bytes.current);
    return data;
  }

  // The tensor is gone. A copy that is under way may still hold the memory.
  void release(void* data) {
    std::shared_ptr<void> dropped_after_the_lock;
    const std::scoped_lock lock(mutex_);
    dropped_after_the_lock =
        std::move(allocations_.extract(reinterpret_cast<uintptr_t>(data)).mapped().memory);
  }

  void keep(void* data, size_t bytes) {
    std::list<Spare> freed_after_the_lock;
    const std::scoped_lock lock(mutex_);
    stats_.active_requests.decrease(1);
    stats_.active_bytes.decrease(bytes);
    const bool is_kept = bytes >= kSmallestKept && std::cmp_less_equal(bytes, bound_);
    spare_.insert(is_kept ? spare_.begin() : spare_.end(), {{data, c10::free_cpu}, bytes});
    freed_after_the_lock = trim(is_kept ? bound_ : spare_bytes() - static_cast<int64_t>(bytes));
  }

  int64_t spare_bytes() const {
    return stats_.allocated_bytes.current - stats_.active_bytes.current;
  }

  // Returns the blocks that have lain unused for longest, so that at most that many bytes are left.
  std::list<Spare> trim(int64_t most_bytes) {
    std::list<Spare> unwanted;
    while (spare_bytes() > most_bytes) {
      stats_.allocations.decrease(1);
      stats_.allocated_bytes.decrease(spare_.back().bytes);
      unwanted.splice(unwanted.end(), spare_, std::prev(spare_.end()));
    }
    return unwanted;
  }

  const int64_t bound_ = pinned_cache_bound();
  std::mutex mutex_;
  std::map<uintptr_t, Allocation> allocations_;
  std::list<Spare> spare_;  // the latest first
  int64_t most_active_bytes_ = 0;
  at::HostStats stats_;
};

}  // namespace

REGISTER_HOST_ALLOCATOR(at::kPrivateUse1, &PinnedAllocator::instance())

at::HostAllocator* pinned_allocator() { return &PinnedAllocator::instance(); }

int64_t pinned_cache_bound() { return physical_host_bytes() / kHostPerCache; }

bool is_pinned(const void* data) { return PinnedAllocator::instance().find(data) != nullptr; }

std::shared_ptr<void> hold_pinned(const at::TensorBase& tensor) {
  void* data = tensor.mutable_data_ptr();
  if (auto allocation = PinnedAllocator::instance().find(data))
    return {std::move(allocation), data};
  if (!at::globalContext().isPinnedPtr(data, at::kCUDA)) return nullptr;
  // The storage itself would let the memory go if it were resized.
  return {
      std::make_shared<c10::Storage>(c10::newStorageImplFromRefcountedDataPtr(tensor.storage())),
      data};
}

}  // namespace keel::aten
