// Running short of memory, and losing the device.
#include <array>
#include <deque>
#include <random>
#include <thread>

#include "harness.h"
#include "memory/packer.h"
#include "support/log.h"

namespace keel::test {
namespace {

// Tensors of random sizes come and go, each holding its own serial number.
void churn(Stream& stream, int64_t live_bytes, int steps, int64_t largest = 3 * kMiB) {
  std::minstd_rand random(7);
  std::deque<std::pair<Scratch, float>> live;
  int64_t bytes = 0;
  const auto drop_one = [&] {
    std::swap(live[random() % live.size()], live.back());
    const auto& [tensor, serial] = live.back();
    EXPECT_TRUE(get(stream, tensor) == iota(tensor.view().numel(), serial));
    bytes -= round_up(tensor.view().numel() * 4, 256);
    live.pop_back();
  };
  for (int step = 0; step < steps; ++step) {
    const int64_t size = 256 * (1 + static_cast<int64_t>(random() % (largest / 256)));
    while (bytes + size > live_bytes) drop_one();
    live.emplace_back(put(stream, iota(size / 4, static_cast<float>(step))), step);
    bytes += size;
  }
  while (!live.empty()) drop_one();
}

Settings limited(int64_t bytes) {
  Settings chosen = plain();
  chosen.memory_limit = bytes;
  return chosen;
}

TEST(Memory, FragmentationNeverCausesAnError) {
  Stream stream(0, limited(20 * kMiB));
  churn(stream, 20 * kMiB, 80);
  EXPECT_GT(stream.counters().compactions, 0);
  EXPECT_LE(stream.memory_stats().reserved_bytes.peak, 20 * kMiB);
  const Scratch whole = put(stream, Floats(5 * kMiB, 1));
  EXPECT_EQ(get(stream, whole).back(), 1);
}

TEST(Memory, TheLimitIsRaisedWhereMemoryIsAskedFor) {
  Stream stream(0, limited(kMiB));
  const Scratch kept = put(stream, iota(200'000));
  EXPECT_MENTIONS(message_of<OutOfMemory>([&] { stream.allocate(kMiB / 2); }), "limit is 1.00 MiB");
  EXPECT_EQ(get(stream, kept), iota(200'000));
}

TEST(Memory, EmptySlabsGoBack) {
  Stream stream(0, plain());
  churn(stream, 30 * kMiB, 20);
  stream.empty_cache();
  EXPECT_EQ(stream.memory_stats().reserved_bytes.current, 0);
}

Scratch filled(Stream& stream, int64_t mebibytes) {
  Scratch tensor = stream.scratch(DType::F32, {mebibytes * kMiB / 4});
  stream.fill(tensor.view().narrow(0, 0, 1), 1);
  stream.synchronize();
  return tensor;
}

// The small tensor lands in the slab that the next large one needs.
void leave_a_small_tensor_in_the_way(Stream& stream) {
  const Scratch first = filled(stream, 100);
  std::optional<Scratch> crowd = filled(stream, 16);
  const Scratch small = filled(stream, 9);
  crowd.reset();
  filled(stream, 100);
}

void make_two_large_slabs(Stream& stream) {
  const std::array tensors{filled(stream, 16), filled(stream, 100), filled(stream, 100)};
}

TEST(Memory, ALoopSoonStopsCompacting) {
  Stream stream(0, plain());
  make_two_large_slabs(stream);
  for (int step = 0; step < 3; ++step) leave_a_small_tensor_in_the_way(stream);
  const int64_t compactions = stream.counters().compactions;
  EXPECT_GT(compactions, 0);
  for (int step = 0; step < 3; ++step) leave_a_small_tensor_in_the_way(stream);
  EXPECT_EQ(stream.counters().compactions, compactions);
}

TEST(Memory, ABlockThatMovesToANewSlabIsNotPoisoned) {
  Settings chosen = plain();
  chosen.check_access = true;
  Stream stream(0, chosen);
  make_two_large_slabs(stream);
  const std::array tensors{filled(stream, 100), filled(stream, 10), put(stream, iota(3 * kMiB)),
                           filled(stream, 95)};
  EXPECT_GT(stream.counters().compactions, 0);
  EXPECT_TRUE(get(stream, tensors[2]) == iota(3 * kMiB));
}

TEST(Memory, ASettledHeapKeepsItsSize) {
  Stream stream(0, plain());
  make_two_large_slabs(stream);
  for (uint64_t i = 0; i < memory::Packer::kEntriesToSettle; ++i) put(stream, iota(1));
  const int64_t settled = stream.memory_stats().reserved_bytes.current;
  {
    const std::array tensors{filled(stream, 100), filled(stream, 10), filled(stream, 10),
                             filled(stream, 95)};
    EXPECT_EQ(stream.memory_stats().reserved_bytes.current, settled);
  }
  EXPECT_EQ(stream.memory_stats().reserved_bytes.current, settled);
}

TEST(Memory, SpillHoldsMoreThanTheLimitAndSurvivesALoss) {
  Settings chosen = limited(8 * kMiB);
  chosen.spill = true;
  chosen.fault = "submit@40";
  Stream stream(0, chosen);
  churn(stream, 24 * kMiB, 40);
  EXPECT_GT(stream.counters().spills, 0);
  EXPECT_EQ(stream.counters().recoveries, 1);
  EXPECT_LE(stream.memory_stats().reserved_bytes.peak, 8 * kMiB);
}

TEST(Memory, ARefusedSlabKeepsTheTape) {
  Stream stream(0, plain());
  const Scratch small = put(stream, iota(4));
  stream.synchronize();
  stream.inject_faults("memory@1+");
  {
    const Scratch large = stream.scratch(DType::F32, {8 * kMiB});
    stream.fill(large.view(), 1);
    stream.map(kAdd, DType::F32, small.view(), {small.view(), 1.0});
    EXPECT_MENTIONS(message_of<OutOfMemory>([&] { stream.synchronize(); }), "driver has no room");
  }
  EXPECT_EQ(get(stream, small), iota(4, 1));

  const Scratch large = stream.scratch(DType::F32, {8 * kMiB});
  stream.fill(large.view(), 2);
  EXPECT_THROW(stream.synchronize(), OutOfMemory);
  stream.inject_faults("");
  EXPECT_EQ(get(stream, large).back(), 2);
}

// In-place updates make a replay that ran anything twice, or not at all, show.
void accumulate(Stream& stream, int steps) {
  const Scratch total = put(stream, Floats(300'000));
  for (int step = 1; step <= steps; ++step) {
    const Scratch batch = put(stream, Floats(300'000, static_cast<float>(step)));
    stream.map(kAdd, DType::F32, total.view(), {total.view(), batch.view()});
    if (step % 2 == 0) {
      ASSERT_TRUE(get(stream, total) == Floats(300'000, static_cast<float>(step * (step + 1)) / 2));
    }
  }
}

class Loss : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(Faults, Loss,
                         testing::Values("submit@1", "submit@6", "wait@1", "wait@5", "silent@3",
                                         "submit@2,create@1", "stall@4", "submit@5,submit@6",
                                         "wait@4,create@2", "submit@5,memory@3"));

TEST_P(Loss, IsSurvived) {
  const Overridden journal("journal.bound_bytes", 3 * kMiB);
  Stream stream(0, plain());
  accumulate(stream, 2);
  const bool stalls = std::string(GetParam()).starts_with("stall");
  const Overridden patience("wait.patience_ms", stalls ? 1000 : 600'000);
  stream.inject_faults(GetParam());
  accumulate(stream, 8);
  EXPECT_GE(stream.counters().recoveries, 1);
  EXPECT_GT(stream.counters().snapshots, 0);
}

TEST(Recovery, SurvivesALossAtEverySubmission) {
  const Overridden journal("journal.bound_bytes", 3 * kMiB);
  const Overridden on_disk("snapshot.memory_bytes", 0);
  Stream stream(0, plain());
  for (int submission = 1; submission <= 8; ++submission) {
    stream.inject_faults("silent@" + std::to_string(submission));
    accumulate(stream, 8);
    EXPECT_EQ(stream.counters().recoveries, submission);
  }
}

TEST(Recovery, ReportsABadIndexOnce) {
  Stream stream(0, plain());
  kernel(stream, "Address fault;", "report_bad_index(args.fault, 9l, 4l);")
      .checks_indices("aten::index")
      .dispatch(1);
  EXPECT_THROW(stream.synchronize(), BadIndex);
  stream.lose_device();
  EXPECT_NO_THROW(stream.synchronize());
}

TEST(Recovery, GivesUpRatherThanReturnGarbage) {
  for (const bool enabled : {false, true}) {
    Settings chosen = plain();
    chosen.recovery = enabled;
    Stream stream(0, chosen);
    const Scratch x = put(stream, iota(4));
    stream.inject_faults("silent@1+");
    const std::string message = message_of<DeviceLost>([&] { get(stream, x); });
    EXPECT_MENTIONS(message, enabled ? "every retry" : "KEEL_RECOVERY=0");
    EXPECT_THROW(get(stream, x), DeviceLost);
    EXPECT_THROW(stream.allocate(4), DeviceLost);
  }
}

TEST(Recovery, IsSuspendedOnlyIfTheHostHasNeitherDiskNorMemory) {
  const Overridden journal("journal.bound_bytes", kMiB);
  const Overridden on_disk("snapshot.memory_bytes", 0);
  Settings chosen = plain();
  chosen.cache_dir = "/dev/null/no-folder";
  Stream stream(0, chosen);
  accumulate(stream, 4);
  stream.lose_device();
  EXPECT_EQ(stream.counters().recoveries, 1);

  const Overridden no_memory("host.spare_bytes", 0);
  stream.empty_cache();
  take_warnings();
  accumulate(stream, 4);
  EXPECT_MENTIONS(take_warnings().at(0), "suspended");
}

TEST(Recovery, PaysForASnapshotWhenTheJournalIsFull) {
  const Overridden journal("journal.bound_bytes", 3 * kMiB);
  Stream stream(0, plain());
  const Scratch state = stream.scratch(DType::F32, {16 * kMiB});
  const View first = state.view().narrow(0, 0, 1);
  for (int step = 0; step < 8; ++step) {
    stream.copy(first, put(stream, iota(300'000, static_cast<float>(step))).view().narrow(0, 0, 1));
    stream.synchronize();
  }
  stream.lose_device();
  EXPECT_EQ(get(stream, state)[0], 7);
}

TEST(Recovery, ReplaysUnderTheLimitThatTheWorkHad) {
  Stream stream(0, plain());
  const Scratch kept = stream.scratch(DType::F32, {1});
  stream.copy(kept.view(), filled(stream, 8).view().narrow(0, 0, 1));
  stream.set_memory_limit(4 * kMiB);
  stream.lose_device();
  EXPECT_EQ(get(stream, kept), Floats{1});
  EXPECT_LE(stream.memory_stats().reserved_bytes.current, 4 * kMiB);
}

TEST(Recovery, KeepsTheLastSnapshotWhenItFails) {
  Stream stream(0, plain());
  const Scratch x = put(stream, iota(4));
  {
    const Overridden at_once("snapshot.every_windows", 1);
    stream.counters();
  }
  stream.fill(x.view(), 0);
  const Scratch later = put(stream, iota(4));
  stream.inject_faults("silent@1+");
  EXPECT_MENTIONS(message_of<DeviceLost>([&] { get(stream, x); }), "last_snapshot");
  Floats found(3);
  stream.salvage(found.data(), x.view().data + 4, 12);
  EXPECT_EQ(found, iota(3, 1));
  EXPECT_THROW(stream.salvage(found.data(), later.view().data, 12), Error);
}

int64_t held(Stream& stream, const std::string& name) {
  const std::vector<Holding> all = stream.holdings();
  return std::ranges::find(all, name, &Holding::name)->used;
}

TEST(Recovery, EmptyingTheCacheDropsFreedTensorsFromTheSnapshot) {
  Stream stream(0, plain());
  const Scratch kept = stream.scratch(DType::F32, {1});
  {
    std::optional<Overridden> at_once(std::in_place, "snapshot.every_windows", 1);
    const Scratch large = filled(stream, 32);
    EXPECT_GE(held(stream, "snapshot in memory"), 32 * kMiB);
    at_once.reset();
    stream.copy(kept.view(), large.view().narrow(0, 0, 1));
  }
  stream.empty_cache();
  EXPECT_LT(held(stream, "snapshot in memory"), kMiB);
  stream.lose_device();
  EXPECT_EQ(get(stream, kept), Floats{1});
}

TEST(Recovery, PollingNoticesAStall) {
  Stream stream(0, plain());
  const Scratch x = put(stream, iota(4));
  stream.fill(x.view(), 1);
  stream.synchronize();
  const Overridden patience("wait.patience_ms", 1000);
  stream.inject_faults("stall@1");
  stream.fill(x.view(), 2);
  const auto mark = stream.mark();
  for (int look = 0; look < 1000 && !stream.reached(*mark); ++look) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  EXPECT_TRUE(stream.reached(*mark));
  EXPECT_EQ(get(stream, x), Floats(4, 2));
}

TEST(Recovery, FailedDataStaysUnreadableThroughSnapshotsAndLosses) {
  for (const int64_t windows : {1, 1000}) {
    const Overridden snapshots("snapshot.every_windows", windows);
    Stream stream(0, plain());
    const Scratch x = put(stream, iota(4));
    const Scratch result = stream.scratch(DType::F32, {4});
    kernel(stream, "Address y;", "nonsense;").writes(result.view()).dispatch(1);
    const Scratch derived = apply(stream, kAdd, x.view(), result.view());
    stream.lose_device();
    EXPECT_EQ(get(stream, x), iota(4));
    EXPECT_MENTIONS(message_of<Error>([&] { get(stream, derived); }), "does not compile");
    stream.lose_device();
    EXPECT_MENTIONS(message_of<Error>([&] { get(stream, result); }), "cannot be read");
    EXPECT_NO_THROW(stream.synchronize());
  }
}

TEST(Recovery, DoesNotDeliverAFinishedDownloadAgain) {
  Stream stream(0, plain());
  const auto target = std::make_shared<float>();
  stream.start_download(target, put(stream, {3}).view().data, 4);
  stream.synchronize();
  EXPECT_EQ(std::exchange(*target, 5), 3);
  stream.lose_device();
  EXPECT_EQ(*target, 5);
}

}  // namespace
}  // namespace keel::test
