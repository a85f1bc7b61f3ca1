// What gpu/ decides for hardware that is not here, from what its drivers report.
#include <gtest/gtest.h>

#include <string>
#include <string_view>

#include "gpu/barriers.h"
#include "gpu/clock.h"
#include "gpu/heaps.h"
#include "gpu/queue_plan.h"
#include "gpu/selection.h"
#include "support/arithmetic.h"

namespace keel::gpu {
namespace {

constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags kMapped =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
constexpr VkMemoryPropertyFlags kCached = kMapped | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
constexpr VkMemoryPropertyFlags kLazy = VK_MEMORY_PROPERTY_LAZILY_ALLOCATED_BIT;

Heaps heaps_of(std::initializer_list<int64_t> sizes, std::initializer_list<VkMemoryType> types,
               bool unified) {
  VkPhysicalDeviceMemoryProperties memory{};
  for (const int64_t size : sizes) memory.memoryHeaps[memory.memoryHeapCount++].size = size;
  for (const VkMemoryType& type : types) memory.memoryTypes[memory.memoryTypeCount++] = type;
  return {memory, unified};
}

MemoryType first_choice(const Heaps& heaps, MemoryKind kind, const HeapUsage& usage = {}) {
  return heaps.types_for(kind, ~0U, kGiB, usage).at(0);
}

TEST(Heaps, ADiscreteCardLeavesItsWindowAlone) {
  const Heaps card =
      heaps_of({8 * kGiB, 16 * kGiB, kGiB / 4},
               {{kLocal, 0}, {kMapped, 1}, {kLocal | kMapped, 2}, {kCached, 1}}, false);
  EXPECT_EQ(card.total_bytes(), 8 * kGiB);
  EXPECT_EQ(card.types_for(MemoryKind::Device, ~0U, kGiB, {}).size(), 1);
  EXPECT_EQ(first_choice(card, MemoryKind::Staging).index, 3);
  const Budget budget = card.budget({{7 * kGiB, 16 * kGiB}, {2 * kGiB}}, {}, false);
  EXPECT_EQ(budget.possible, 5 * kGiB);
  EXPECT_EQ(budget.advised, 5 * kGiB / 20 * 19);

  const Heaps resizable =
      heaps_of({8 * kGiB, 16 * kGiB}, {{kLocal | kMapped, 0}, {kCached, 1}}, false);
  EXPECT_FALSE(first_choice(resizable, MemoryKind::Device).mapped);
}

TEST(Heaps, AMacIsMappedAndMayPassItsBudget) {
  const Heaps mac =
      heaps_of({16 * kGiB}, {{kLocal, 0}, {kLocal | kCached, 0}, {kLocal | kLazy, 0}}, true);
  const MemoryType type = first_choice(mac, MemoryKind::Device);
  EXPECT_TRUE(type.index == 1 && type.mapped && type.cached);
  const Budget fresh = mac.budget({{10 * kGiB}}, {16 * kGiB, 6 * kGiB}, true);
  EXPECT_EQ(fresh.advised, 10 * kGiB / 20 * 19);
  EXPECT_EQ(fresh.possible, 10 * kGiB);
  const Budget full = mac.budget({{10 * kGiB}, {10 * kGiB}}, {16 * kGiB, 3 * kGiB}, true);
  EXPECT_EQ(full.advised, 0);
  EXPECT_EQ(full.possible, (3 * kGiB) - (256 * kMiB));
}

TEST(Heaps, AnApuGoesOnBeyondItsCarveOut) {
  const Heaps apu = heaps_of(
      {2 * kGiB, 8 * kGiB}, {{kLocal, 0}, {kMapped, 1}, {kLocal | kMapped, 0}, {kCached, 1}}, true);
  EXPECT_EQ(apu.total_bytes(), 10 * kGiB);
  const MemoryType first = first_choice(apu, MemoryKind::Device, {{2 * kGiB, 8 * kGiB}});
  EXPECT_TRUE(first.index == 2 && first.mapped && !first.cached);
  EXPECT_EQ(first_choice(apu, MemoryKind::Device, {{2 * kGiB, 8 * kGiB}, {2 * kGiB}}).index, 1);
  EXPECT_EQ(apu.budget({{2 * kGiB, 8 * kGiB}}, {14 * kGiB, 8 * kGiB}, false).advised, 6 * kGiB);
  EXPECT_EQ(apu.budget({{2 * kGiB, 8 * kGiB}}, {14 * kGiB, kMiB}, false).possible, 0);
}

TEST(Heaps, ALargeCarveOutIsNotTheHosts) {
  const Heaps apu = heaps_of({96 * kGiB, 16 * kGiB}, {{kLocal | kMapped, 0}, {kCached, 1}}, true);
  EXPECT_EQ(apu.budget({{96 * kGiB, 16 * kGiB}}, {32 * kGiB, 20 * kGiB}, false).advised, 95 * kGiB);
}

TEST(Clock, CountsOnWhenThirtySixBitsWrap) {
  constexpr uint64_t kTurn = uint64_t{1} << 36U;
  constexpr double kTick = 80e-9;
  Clock clock(36, kTick);
  const double start = clock.seconds_at(kTurn - 1000, 50);
  EXPECT_EQ(start, 50);
  EXPECT_NEAR(clock.seconds_at(250, 50) - start, 1250 * kTick, 1e-12);
  EXPECT_NEAR(clock.seconds_at(kTurn - 10, 50.3) - start, 990 * kTick, 1e-12);
  const double idle = 2.75 * kTurn * kTick;
  EXPECT_NEAR(clock.seconds_at((kTurn / 4 * 3) - 1000, 51 + idle) - start, idle, 1e-9);
}

TEST(Clock, ResolvesNanosecondsSince1970) {
  Clock clock(64, 1e-9);
  const double start = clock.seconds_at(1'800'000'000'000'000'000, 7);
  EXPECT_NEAR(clock.seconds_at(1'800'000'000'000'000'003, 7) - start, 3e-9, 1e-14);
}

// D is a dispatch, T a transfer, S a timestamp and | a barrier.
std::string recorded(std::string_view asked, bool orders_dispatches) {
  using enum Barriers::Next;
  Barriers barriers(orders_dispatches);
  std::string commands;
  for (const char command : asked) {
    if (command == '|') {
      barriers.request();
      continue;
    }
    const auto other = command == 'T' ? Transfer : Other;
    if (barriers.needed_before(command == 'D' ? Dispatch : other)) commands += '|';
    commands += command;
  }
  return commands;
}

TEST(Barriers, AreLeftOutOnlyBetweenOrderedDispatches) {
  EXPECT_EQ(recorded("D|DD|TD|D|S", false), "D|DD|TD|D|S");
  EXPECT_EQ(recorded("D|D|D|S", true), "DDD|S");
  EXPECT_EQ(recorded("T|D|D", true), "T|DD");
  EXPECT_EQ(recorded("TD|D", true), "TD|D");
  EXPECT_EQ(recorded("D|DT", true), "DD|T");
}

TEST(Selection, KnowsOneGpuUnderTwoDrivers) {
  const Listing radv{
      VK_DRIVER_ID_MESA_RADV, 0x1002, VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, {1}, {{0, 3, 0, 0}}};
  const auto but = [](Listing listing, auto change) {
    change(listing);
    return listing;
  };
  EXPECT_TRUE(is_same_gpu(radv, radv));
  const Listing other_driver = but(radv, [](Listing& listing) {
    listing.driver = VK_DRIVER_ID_AMD_OPEN_SOURCE;
    listing.uuid = {2};
  });
  EXPECT_TRUE(is_same_gpu(radv, other_driver));
  const auto in_next_slot = [](Listing& listing) { listing.pci = {{0, 4, 0, 0}}; };
  EXPECT_FALSE(is_same_gpu(radv, but(radv, in_next_slot)));
  EXPECT_FALSE(is_same_gpu(radv, but(other_driver, in_next_slot)));
  EXPECT_FALSE(is_same_gpu(radv, but(radv, [](Listing& part) { part.uuid = {2}; })));

  const Listing mac{VK_DRIVER_ID_MOLTENVK, 0x106b, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, {1}};
  EXPECT_TRUE(is_same_gpu(mac, {VK_DRIVER_ID_MESA_RADV, 0x106b, mac.type, {2}}));
}

// How many queues a device with those families is asked for, of each.
std::vector<uint32_t> queues_taken(const std::vector<VkQueueFamilyProperties>& families) {
  QueuePlan plan = QueuePlan::for_kernels(families).value_or(QueuePlan{});
  plan.add_copying(families);
  plan.add_binding(families);
  std::vector<uint32_t> counts(families.size());
  for (const auto& request : plan.requests())
    counts.at(request.queueFamilyIndex) = request.queueCount;
  return counts;
}

TEST(QueuePlan, CopiesGoToAnEngineOrElseToSpareQueues) {
  constexpr VkQueueFlags kBinds = VK_QUEUE_SPARSE_BINDING_BIT;
  constexpr VkQueueFlags kCopies = VK_QUEUE_TRANSFER_BIT;
  constexpr VkQueueFlags kComputes = kCopies | VK_QUEUE_COMPUTE_BIT;
  constexpr VkQueueFlags kDraws = kComputes | VK_QUEUE_GRAPHICS_BIT;
  constexpr VkQueueFlags kDecodes = kCopies | VK_QUEUE_VIDEO_DECODE_BIT_KHR;
  using Counts = std::vector<uint32_t>;
  EXPECT_EQ(queues_taken({{kDraws | kBinds, 16, 64},
                          {kDecodes, 1, 64},
                          {kCopies | kBinds, 2, 64},
                          {kComputes | kBinds, 8, 64}}),
            (Counts{0, 0, 2, 1}));
  EXPECT_EQ(queues_taken({{kDraws, 1, 64}, {kComputes, 4, 64}, {kBinds, 1, 64}}),
            (Counts{0, 3, 1}));
  EXPECT_EQ(queues_taken({{kDraws, 1, 64}, {kCopies, 1, 64}}), (Counts{1, 1}));
  EXPECT_EQ(queues_taken({{kDraws, 1, 64}}), Counts{1});
}

}  // namespace
}  // namespace keel::gpu
