// Where the tape is cut, which entries fuse, and how failures follow the data.
#include <gtest/gtest.h>

#include <algorithm>
#include <utility>

#include "entries.h"
#include "runtime/fusion/groups.h"
#include "runtime/submit/pace.h"
#include "runtime/tape/cost.h"
#include "runtime/tape/failures.h"
#include "runtime/tape/pattern.h"
#include "runtime/tape/tape.h"
#include "support/errors.h"

namespace keel::test {
namespace {

using runtime::Entry;
using runtime::Tape;
using runtime::Use;
using runtime::Window;
using Members = std::vector<uint32_t>;

double launch_seconds() {
  return runtime::estimate_seconds(
      {.name = "A GPU", .flops_per_second = 1e13, .bytes_per_second = 1e11}, 0, 0);
}

std::vector<size_t> window_sizes(Tape& tape, uint32_t kernels, double launches_each) {
  std::vector<size_t> sizes;
  for (uint32_t i = 1; i <= kernels; ++i) {
    if (tape.append(kernel_entry(i + 1, {i}, launches_each * launch_seconds()))) {
      sizes.push_back(tape.cut_at_bound().entries.size());
    }
  }
  return sizes;
}

TEST(Cuts, WindowsStartShortAfterAWaitAndGrow) {
  Tape tape(launch_seconds());
  const std::vector<size_t> sizes = window_sizes(tape, 6000, 1);
  EXPECT_LE(sizes.front(), 50U);
  EXPECT_NEAR(static_cast<double>(sizes.back()), 1000, 12);
  tape.cut(true);
  EXPECT_EQ(window_sizes(tape, 6000, 1), sizes);
}

TEST(Cuts, HeavyKernelsStillShareAWindow) {
  Tape tape(launch_seconds());
  EXPECT_GE(window_sizes(tape, 2000, 500).back(), 128U);
}

TEST(Cuts, AChainOfMapsEndsOnlyWhenTheWindowIsFull) {
  Tape tape(launch_seconds());
  uint32_t count = 1;
  while (!tape.append(map_entry(count + 1, count, launch_seconds()))) ++count;
  EXPECT_EQ(count, Tape::kMaxEntries);
}

TEST(Cuts, SpareWhatCouldFuseAndKeepItsBlocks) {
  Tape tape(launch_seconds());
  for (uint32_t i = 1; i < 400; i += 2) {
    tape.append(carrier_entry(i + 1, 1000, launch_seconds()));
    const bool is_due = tape.append(map_entry(i + 2, i + 1, launch_seconds()));
    tape.free(whole(i + 1, Use::Read).block);
    if (!is_due) continue;
    const Window window = tape.cut_at_bound();
    EXPECT_TRUE(window.entries.back().is_map());
    EXPECT_EQ(2 * window.freed.size(), window.entries.size());
  }
  EXPECT_LT(tape.size(), 400U);
}

TEST(Groups, ACarrierTakesTheMapsOnBothSides) {
  std::vector<Entry> entries{map_entry(2, 1), map_entry(3, 2), carrier_entry(4, 3),
                             map_entry(5, 4)};
  const std::vector<runtime::Group> groups = runtime::find_groups(entries);
  ASSERT_EQ(groups.size(), 1U);
  EXPECT_EQ(groups[0].carrier, 2U);
  EXPECT_EQ(groups[0].after.members, Members{3});
}

TEST(Groups, AChainPassesOnlyAKernelThatItDoesNotFeed) {
  std::vector<Entry> apart{map_entry(2, 1), kernel_entry(9, {8}), map_entry(3, 2)};
  EXPECT_EQ(runtime::find_groups(apart).back().before.members, (Members{0, 2}));
  std::vector<Entry> between{map_entry(2, 1), kernel_entry(3, {2}), map_entry(2, 3)};
  EXPECT_EQ(runtime::find_groups(between).size(), 3U);
}

TEST(Groups, AProductOnAGpuTakesNoLibraryFunction) {
  static constexpr codegen::Formula kHeavy{
      .name = "heavy", .arity = 1, .real = "f(a)", .include = "f"};
  for (const bool crowded : {false, true}) {
    std::vector<Entry> entries{carrier_entry(2, 1), map_entry(3, 2)};
    get<runtime::Dispatch>(entries[0].work).crowded = crowded;
    get<runtime::Map>(entries[1].work).formula = &kHeavy;
    EXPECT_EQ(runtime::find_groups(entries).size(), crowded ? 2U : 1U);
  }
}

TEST(Pace, ShortensAtOnceAndLengthensGradually) {
  runtime::Pace pace;
  const double usual = pace.budget_seconds();
  pace.observe(1, usual / 1000);
  EXPECT_EQ(pace.budget_seconds(), usual);
  pace.observe(10 * usual, usual);
  EXPECT_DOUBLE_EQ(pace.budget_seconds(), usual / 10);
  pace.observe(usual, usual);
  EXPECT_DOUBLE_EQ(pace.budget_seconds(), usual / 9);
}

class Following : public testing::Test {
 protected:
  // Returns the number of the first entry.
  uint64_t follow(std::vector<Entry> entries, std::vector<memory::Block> freed = {}) {
    Window window{.entries = std::move(entries), .freed = std::move(freed)};
    failures.follow(window);
    last = window.last_entry;
    return last - window.entries.size() + 1;
  }
  void fail(uint64_t entry, uint64_t kernel = 0) {
    failures.report(entry, std::make_shared<runtime::Failure>(runtime::Failure{
                               .text = "bad", .index = {{9, 4}}, .kernel = kernel}));
  }
  std::shared_ptr<runtime::Failure> stain(uint32_t block, int64_t begin = 0,
                                          int64_t end = 4 * kElements) const {
    return failures.stains().find({block, begin, end});
  }
  static Entry part(uint32_t block, int64_t offset, int64_t bytes, uint32_t pattern = 0) {
    Entry entry = kernel_entry(block, {});
    entry.accesses[0].offset = offset;
    entry.accesses[0].bytes = bytes;
    entry.accesses[0].pattern = pattern;
    return entry;
  }

  runtime::Failures failures;
  uint64_t last = 0;
};

TEST_F(Following, ReachesWindowsThatRanBeforeTheFailureWasKnown) {
  const uint64_t first = follow({kernel_entry(2, {1}), map_entry(3, 1)});
  follow({map_entry(4, 2), kernel_entry(5, {3, 4}), map_entry(6, 3)}, {whole(4, Use::Read).block});
  fail(first);
  EXPECT_TRUE(failures.failure_of(last - 1));
  EXPECT_FALSE(failures.failure_of(last));
  EXPECT_TRUE(failures.stains().empty());
  failures.settle(last);
  for (const uint32_t block : {1, 2, 3, 4, 5, 6}) {
    EXPECT_EQ(stain(block) != nullptr, block == 2 || block == 5) << block;
  }
}

TEST_F(Following, EndsOnlyWhereEveryByteIsReplaced) {
  fail(follow({kernel_entry(1, {}), part(1, 100, 200), part(1, 0, 4 * kElements, 7)}));
  failures.settle(last);
  EXPECT_TRUE(stain(1, 99, 100) && stain(1, 300, 301));
  EXPECT_FALSE(stain(1, 100, 300));
  fail(follow({part(2, 0, 400, 7), part(2, 0, 400, 9)}));
  failures.settle(last);
  EXPECT_TRUE(stain(2));
  follow({part(1, 0, 100), part(1, 300, (4 * kElements) - 300), part(2, 0, 400, 7)});
  failures.settle(last);
  EXPECT_TRUE(failures.stains().empty());
}

TEST_F(Following, RaisesAFailureAsItselfOnce) {
  const uint64_t first = follow({kernel_entry(1, {}), kernel_entry(2, {}), kernel_entry(3, {})});
  fail(first, 1);
  fail(first + 1, 2);  // as a backward pass would
  fail(first + 2, 1);
  failures.settle(last);
  const auto is_bad_index = [&](uint32_t block) {
    try {
      failures.raise(stain(block));
    } catch (const Error& error) {
      return dynamic_cast<const BadIndex*>(&error) != nullptr;
    }
  };
  EXPECT_TRUE(is_bad_index(1));
  EXPECT_FALSE(is_bad_index(1) || is_bad_index(2));
  EXPECT_THROW(failures.raise_unseen(), BadIndex);
  EXPECT_FALSE(is_bad_index(3));
  fail(first);  // as a replay would
  failures.settle(last);
  EXPECT_NO_THROW(failures.raise_unseen());
}

TEST_F(Following, AReplayMayNotSkipAKernelThatRanBefore) {
  Window window{.entries = {kernel_entry(1, {})}};
  failures.follow(window);
  failures.settle(window.last_entry);
  EXPECT_FALSE(failures.report_skipped(window.entries[0], "it does not compile"));
}

TEST(Pattern, TellsViewsApartButNotTheOrderOfTheirDimensions) {
  const View matrix = View::contiguous({}, DType::F32, {8, 6});
  const View columns = matrix.narrow(1, 0, 2);
  EXPECT_EQ(runtime::pattern_of(matrix.transpose(0, 1)), 0U);
  EXPECT_NE(runtime::pattern_of(columns), 0U);
  EXPECT_EQ(runtime::pattern_of(columns), runtime::pattern_of(columns.transpose(0, 1)));
  EXPECT_NE(runtime::pattern_of(columns), runtime::pattern_of(matrix.narrow(1, 0, 3)));
}

}  // namespace
}  // namespace keel::test
