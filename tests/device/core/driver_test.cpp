// Drivers' habits that the plain lavapipe does not show.
#include <cstring>

#include "gpu/batch.h"
#include "harness.h"
#include "support/os/environment.h"

namespace keel::test {
namespace {

gpu::Device open_device(const Settings& chosen) {
  return {0, chosen, std::make_shared<gpu::Faults>()};
}

void finish(const gpu::Device& device, gpu::Batch& batch) {
  batch.host_barrier();
  const uint64_t ticket = batch.submit();
  while (!device.wait(ticket, 1)) {
  }
}

TEST(Driver, AWaitThatWakesEarlyIsNoLoss) {
  Settings chosen = plain();
  chosen.fault = "wake@1+";
  chosen.recovery = false;
  Stream stream(0, chosen);
  const Scratch x = put(stream, iota(1'000'000));
  for (int i = 0; i < 5; ++i) {
    stream.map(kAdd, DType::F32, x.view(), {x.view(), 1.0});
    stream.synchronize();
  }
  EXPECT_TRUE(get(stream, x) == iota(1'000'000, 5));
}

TEST(Driver, UnifiedMemoryIsMapped) {
  const gpu::Device device = open_device(plain());
  const gpu::Buffer slab(device.context(), kKiB, gpu::MemoryKind::Device);
  ASSERT_EQ(slab.data() != nullptr, device.capabilities().unified_memory);
  if (slab.data() == nullptr) return;
  gpu::Batch batch(device.context());
  batch.begin(1);
  batch.fill({&slab, 0}, kKiB, 0x07070707);
  finish(device, batch);
  EXPECT_EQ(slab.data()[kKiB - 1], std::byte{7});
}

TEST(Driver, CopiesHaveAnyOffsetAndSize) {
  const gpu::Device device = open_device(plain());
  const gpu::Buffer source(device.context(), 32, gpu::MemoryKind::Staging);
  const gpu::Buffer target(device.context(), 4 * kKiB, gpu::MemoryKind::Staging);
  std::iota(reinterpret_cast<char*>(source.data()), reinterpret_cast<char*>(source.data()) + 32, 1);
  std::vector<std::byte> expected(target.size());
  std::memset(target.data(), 0, target.size());
  gpu::Batch batch(device.context());
  batch.begin(1);
  int64_t row = 0;
  for (int64_t shift = 0; shift < 4; ++shift) {
    for (int64_t bytes = 1; bytes < 14; ++bytes, row += 32) {
      batch.copy({&target, row + shift}, {&source, bytes % 4}, bytes);
      std::memcpy(&expected[row + shift], source.data() + (bytes % 4), bytes);
    }
  }
  finish(device, batch);
  EXPECT_EQ(std::memcmp(target.data(), expected.data(), expected.size()), 0);
}

TEST(Driver, TheSearchPathIsPutBack) {
  const auto before = environment_variable("XDG_DATA_DIRS");
  for (const auto& path :
       {std::optional<std::string>(), std::optional<std::string>("/usr/share")}) {
    set_environment_variable("XDG_DATA_DIRS", path);
    open_device(plain());
    EXPECT_EQ(environment_variable("XDG_DATA_DIRS"), path);
  }
  set_environment_variable("XDG_DATA_DIRS", before);
}

TEST(Driver, TheEmulatedMacHasAMacsCapabilities) {
  Settings apple = plain();
  apple.emulate_apple = true;
  const gpu::Capabilities can = open_device(apple).capabilities();
  EXPECT_TRUE(can.unified_memory && can.fence_arithmetic && can.translates_to_cpp);
  EXPECT_FALSE(can.software || can.preserves_denormals || can.preserves_half_denormals);
  EXPECT_TRUE(can.matrix_shapes.empty());
  EXPECT_EQ(can.compute_units, 8);
  EXPECT_EQ(can.registers, 128);
  EXPECT_EQ(can.max_shared_bytes, 32 * kKiB);
  EXPECT_EQ(can.name, open_device(plain()).capabilities().name);
}

}  // namespace
}  // namespace keel::test
