#include "runtime/tape/queue_parts.h"

#include <gtest/gtest.h>

#include "entries.h"

namespace keel::test {
namespace {

using runtime::kPartsInWindow;
using runtime::queue_parts_of;

runtime::Window upload_of(int64_t bytes, bool in_background) {
  runtime::Entry entry = entry_of(1, {});
  entry.work = runtime::Upload{.in_background = in_background};
  entry.accesses[0].bytes = bytes;
  return {.entries = {entry}};
}

TEST(QueueParts, EveryWindowTakesSomeAndNoneMoreThanAWhole) {
  EXPECT_EQ(queue_parts_of({}), 1U);
  EXPECT_EQ(queue_parts_of({.entries = {kernel_entry(1, {}, 100)}}), kPartsInWindow);
}

TEST(QueueParts, ShortWindowsLetTheHostRunFarAhead) {
  const runtime::Window window{.entries = std::vector(128, kernel_entry(1, {}, 15e-6))};
  EXPECT_EQ(queue_parts_of(window), 2U);
}

TEST(QueueParts, EntriesAndUploadsBoundTheHostsMemory) {
  EXPECT_EQ(queue_parts_of({.entries = std::vector(2048, map_entry(1, 2))}), kPartsInWindow);
  EXPECT_EQ(queue_parts_of(upload_of(8 * kMiB, false)), kPartsInWindow);
  EXPECT_LT(queue_parts_of(upload_of(32 * kMiB, true)), kPartsInWindow);
  EXPECT_EQ(queue_parts_of(upload_of(64 * kMiB, true)), kPartsInWindow);
}

}  // namespace
}  // namespace keel::test
