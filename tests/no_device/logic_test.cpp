// The parts that need no device.
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <thread>

#include "codegen/compile_pool.h"
#include "codegen/disk_cache.h"
#include "gpu/faults.h"
#include "harness.h"
#include "memory/copy_team.h"
#include "memory/host_copy.h"
#include "memory/upload_pool.h"
#include "ops/tuning/tuning.h"
#include "runtime/fusion/space.h"
#include "runtime/recovery/disk_quota.h"
#include "runtime/submit/hazards.h"
#include "support/log.h"
#include "support/lru_cache.h"
#include "support/os/environment.h"

namespace keel::test {
namespace {

namespace fs = std::filesystem;

TEST(Sizes, ParseAsPeopleTypeThem) {
  EXPECT_EQ(parse_size("4GiB"), 4 * kGiB);
  EXPECT_EQ(parse_size(" 4 gb "), 4'000'000'000);
  EXPECT_EQ(parse_size("512M"), 512 * kMiB);
  EXPECT_EQ(parse_size("1.5G"), 1536 * kMiB);
  EXPECT_EQ(parse_size("1000"), 1000);
  for (const char* bad : {"", "G", "-1G", "0", "4 gigs", "1,5G", "1.2.3", "1e99", "1 2"}) {
    EXPECT_THROW(parse_size(bad), BadValue) << bad;
  }
}

TEST(Settings, TakeWhatPeopleType) {
  const auto with = [](const char* name, const char* value) {
    const std::optional<std::string> before = environment_variable(name);
    set_environment_variable(name, value);
    const Settings read = Settings::from_environment();
    set_environment_variable(name, before);
    return read;
  };
  for (const char* on : {"1", "true", " On ", "YES\n"}) EXPECT_TRUE(with("KEEL_SPILL", on).spill);
  for (const char* off : {"0", "False", " off ", "no"}) EXPECT_FALSE(with("KEEL_FUSE", off).fuse);
  EXPECT_TRUE(with("KEEL_FUSE", " ").fuse);
  EXPECT_TRUE(with("KEEL_FALLBACK", "Error ").fallback_is_error);
  EXPECT_FALSE(with("KEEL_EMULATE", "off").emulate_apple);
  EXPECT_EQ(with("KEEL_LOG", "true").log_level, 1);
  EXPECT_EQ(with("KEEL_FAULT", "Submit@2, wait@3+").fault, "submit@2,wait@3+");
  EXPECT_EQ(with("KEEL_CACHE_DIR", " ~/Cache").cache_dir,
            environment_variable("HOME").value_or("") + "/Cache");
}

TEST(Settings, NameTheValidValues) {
  setenv("KEEL_RNG", "gpu", 1);
  EXPECT_MENTIONS(message_of<BadValue>(Settings::from_environment), "device, cpu");
  unsetenv("KEEL_RNG");
  for (const char* bad : {"submit", "submit@", "submit@0", "melt@1", "wait@1x", "@", "wait@+"}) {
    EXPECT_THROW(gpu::Faults().schedule(bad), BadValue) << bad;
  }
}

TEST(LruCache, ForgetsTheLeastRecentlyUsed) {
  LruCache<int, int> cache(2);
  cache.insert(1, 10);
  cache.insert(2, 20);
  cache.find(1);
  cache.insert(3, 30);
  EXPECT_EQ(cache.size(), 2U);
  EXPECT_EQ(cache.find(2), nullptr);
  EXPECT_EQ(*cache.find(1), 10);
}

TEST(Space, RefinesOnlyShapesThatSplitAlike) {
  EXPECT_EQ(runtime::refine({6, 4}, {2, 12}), (runtime::Extents{2, 3, 4}));
  EXPECT_FALSE(runtime::refine({6, 4}, {4, 6}));
  EXPECT_FALSE(runtime::refine({6}, {6, 2}));
}

TEST(Hazards, GiveTheLevelsThatComparingEveryPairGives) {
  std::minstd_rand random(1);
  for (int round = 0; round < 200; ++round) {
    runtime::Hazards hazards;
    std::vector<std::pair<runtime::AddressRange, uint32_t>> earlier;
    for (int step = 0; step < 30; ++step) {
      std::vector<runtime::AddressRange> ranges(1 + (random() % 3));
      uint32_t expected = 1;
      for (runtime::AddressRange& range : ranges) {
        range.begin = random() % 200;
        range.end = range.begin + 1 + (random() % 30);
        range.writes = random() % 3 == 0;
        for (const auto& [other, level] : earlier) {
          if ((range.writes || other.writes) && range.begin < other.end &&
              other.begin < range.end) {
            expected = std::max(expected, level + 1);
          }
        }
      }
      ASSERT_EQ(hazards.add(ranges), expected);
      for (const runtime::AddressRange& range : ranges) earlier.emplace_back(range, expected);
    }
  }
}

TEST(CompilePool, RunsNeededWorkFirstAndNeedsNoThread) {
  using Task = codegen::CompilePool::Task;
  std::atomic<bool> may_go = false;
  std::vector<int> order;
  const auto noting = [&](int number) {
    return std::make_shared<Task>([&, number] {
      may_go.wait(false);
      order.push_back(number);
    });
  };
  const std::array tasks{noting(0), noting(1), noting(2), noting(3)};
  codegen::CompilePool pool(1);
  pool.add(tasks[0], codegen::Urgency::Needed);
  pool.add(tasks[2], codegen::Urgency::Speculative);
  pool.add(tasks[1], codegen::Urgency::Needed);
  may_go = true;
  may_go.notify_all();
  while (!tasks[2]->is_done()) std::this_thread::yield();

  codegen::CompilePool(0).add(tasks[3], codegen::Urgency::Needed);
  tasks[3]->finish();
  EXPECT_EQ(order, (std::vector{0, 1, 2, 3}));
}

TEST(CopyTeam, CopiesExactlyTheRangesForTwoCallersAtOnce) {
  memory::CopyTeam team(3);
  const auto copy_some = [&](float first) {
    const Floats source = iota(kMiB + 77, first);
    const auto bytes = std::as_bytes(std::span(source));
    for (const int64_t gap : {int64_t{0}, int64_t{1000}, kMiB}) {
      Floats target(source.size());
      auto* const to = reinterpret_cast<std::byte*>(target.data());
      const int64_t rest = 4 * (gap + 1);
      const std::vector<memory::Copy> copies{{to, bytes.data(), 4 * gap},
                                             {to + rest, &bytes[rest], std::ssize(bytes) - rest}};
      team.copy(copies);
      Floats expected = source;
      expected[gap] = 0;
      EXPECT_TRUE(target == expected);
    }
  };
  std::thread other(copy_some, 5);
  copy_some(9);
  other.join();
}

TEST(UploadPool, ReleasesOnlyWhatIsSpare) {
  memory::UploadPool pool;
  const std::vector<std::byte> source(2 * memory::UploadPool::kChunkBytes, std::byte{7});
  const auto kept = pool.copy(source.data(), std::ssize(source)).back();
  EXPECT_EQ(pool.held_bytes(), std::ssize(source));
  pool.release_spare();
  EXPECT_EQ(pool.held_bytes(), kept.bytes);
  EXPECT_EQ(kept.data.get()[kept.bytes - 1], std::byte{7});
}

class Folder : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = fs::temp_directory_path() / "keel-test-XXXXXX";
    path = mkdtemp(name.data());
  }
  void TearDown() override { fs::remove_all(path); }

  fs::path path;
};

TEST_F(Folder, TuningBelongsToOneDeviceAndDriver) {
  const gpu::Capabilities device{.name = "A GPU", .driver = "driver 1"};
  const ops::Tuning::Values values{{"a.tile", 1281280080080082}, {"b.units", 0}};
  ops::Tuning first(device, path);
  first.use(values);
  first.save();
  EXPECT_EQ(ops::Tuning(device, path).values(), values);
  EXPECT_FALSE(ops::Tuning({.name = "A GPU", .driver = "driver 2"}, path).in_use());
  EXPECT_FALSE(ops::Tuning({.name = "Another", .driver = "driver 1"}, path).in_use());

  ops::Tuning below_a_file(device, first.path());
  below_a_file.use(values);
  EXPECT_THROW(below_a_file.save(), Error);
}

TEST_F(Folder, TuningThatIsDamagedAnywhereIsIgnored) {
  const gpu::Capabilities device{.name = "A GPU", .driver = "driver 1"};
  ops::Tuning sound(device, path);
  sound.use({{"a.tile", 12}, {"b.units", 200}});
  sound.save();
  std::ifstream file(sound.path());
  const std::string text(std::istreambuf_iterator<char>(file), {});
  take_warnings();
  for (size_t at = 0; at < text.size(); ++at) {
    std::string flipped = text;
    flipped[at] ^= 1;
    for (const std::string& damaged : {flipped, text.substr(0, at), text + text[at]}) {
      std::ofstream(sound.path()) << damaged;
      EXPECT_FALSE(ops::Tuning(device, path).in_use()) << damaged;
      EXPECT_EQ(take_warnings().size(), 1U);
    }
  }
}

// As Keel 0.1.0 wrote it, in its cache folder.
constexpr const char* kReleasedName = "tuning/727c8f644d99db7d.txt";
constexpr const char* kReleasedText = R"(Keel tuning, version 1
llvmpipe (LLVM 23.1.1, 256 bits)
llvmpipe Mesa 26.2.3 (LLVM 23.1.1)
units 4, threads 1024, shared 32768, subgroup 8, matrix shapes 1
matmul.f32.NN.MMS.tile 160640040160041
matmul.f32.NT.MMS.tile 0
matmul.f32.TN.MMS.tile 0
checksum: 5dd66eba20e53367
)";

TEST_F(Folder, TheFirstReleasesTuningOutlivesTheCacheFolder) {
  // Its limits are not those in the file, as happens when a release judges a device anew.
  const gpu::Capabilities device{.name = "llvmpipe (LLVM 23.1.1, 256 bits)",
                                 .driver = "llvmpipe Mesa 26.2.3 (LLVM 23.1.1)"};
  const ops::Tuning::Values values{{"matmul.f32.NN.MMS.tile", 160640040160041},
                                   {"matmul.f32.NT.MMS.tile", 0},
                                   {"matmul.f32.TN.MMS.tile", 0}};
  const fs::path cache = path / "cache";
  const fs::path data = path / "data";
  fs::create_directories(cache / "tuning");
  std::ofstream(cache / kReleasedName) << kReleasedText;

  const fs::path unwritable = cache / kReleasedName / "data";
  EXPECT_EQ(ops::Tuning(device, unwritable, cache).values(), values);
  EXPECT_TRUE(fs::exists(cache / kReleasedName));

  EXPECT_FALSE(ops::Tuning({.name = "Another"}, data, cache).in_use());
  EXPECT_FALSE(fs::exists(cache / kReleasedName));
  fs::remove_all(cache);
  ops::Tuning moved(device, data, cache);
  EXPECT_EQ(moved.values(), values);

  moved.use({{"a.tile", 1}});
  moved.save();
  fs::create_directories(cache / "tuning");
  std::ofstream(cache / kReleasedName) << kReleasedText;
  fs::last_write_time(cache / kReleasedName,
                      fs::last_write_time(moved.path()) - std::chrono::hours(1));
  ops::Tuning newer(device, data, cache);
  EXPECT_EQ(newer.values(), moved.values());

  newer.use({});
  newer.save();
  EXPECT_FALSE(ops::Tuning(device, data, cache).in_use());
}

TEST_F(Folder, ADamagedCacheEntryIsAMiss) {
  codegen::DiskCache cache(path, kMiB);
  cache.store("key", {{1, 2, 3}, {std::byte{4}}});
  EXPECT_EQ(cache.load("key").value().spirv, (std::vector<uint32_t>{1, 2, 3}));
  EXPECT_FALSE(cache.load("other"));
  const fs::path entry = fs::directory_iterator(path / "kernels")->path();
  for (uintmax_t size = fs::file_size(entry); size-- > 0;) {
    fs::resize_file(entry, size);
    EXPECT_FALSE(cache.load("key")) << size;
  }
}

TEST_F(Folder, TheCacheStaysWithinItsBound) {
  codegen::DiskCache cache(path, 10 * kKiB);
  for (int i = 0; i < 40; ++i) cache.store(std::to_string(i), {std::vector<uint32_t>(256), {}});
  EXPECT_LE(cache.trim(), 10 * kKiB);
  EXPECT_GT(cache.trim(), 0);
}

TEST_F(Folder, ProcessesShareADailyQuotaOfWritesToDisk) {
  constexpr int64_t kSnapshot = 3'000'000'000;
  const std::array quotas{runtime::DiskQuota(path), runtime::DiskQuota(path)};
  for (const int64_t day : {1, 2}) {
    int64_t written = 0;
    for (int64_t minute = 0; minute < int64_t{24} * 60; ++minute) {
      const double now = 60.0 * static_cast<double>((day * 24 * 60) + minute);
      if (quotas.at(minute % 2).take(kSnapshot, now)) written += kSnapshot;
    }
    EXPECT_LE(written, runtime::DiskQuota::kBytesPerDay);
    EXPECT_GE(written, (runtime::DiskQuota::kBytesPerDay / day) - (2 * kSnapshot));
  }
}

TEST_F(Folder, ACopyOnDiskHasNoNameAndKeepsItsBytes) {
  const memory::HostCopy copy(2 * kMiB, path);
  copy.data()[kMiB] = std::byte{7};
  copy.page_out();
  EXPECT_EQ(copy.data()[kMiB], std::byte{7});
  EXPECT_TRUE(fs::is_empty(path));
  std::ofstream(path / "file").put('x');
  EXPECT_THROW(memory::HostCopy(kMiB, path / "file"), OutOfMemory);
}

}  // namespace
}  // namespace keel::test
