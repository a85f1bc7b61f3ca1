// The containers of the recording path, against the standard library's.
#include <gtest/gtest.h>

#include <map>
#include <random>
#include <vector>

#include "support/key_table.h"
#include "support/small_vector.h"

namespace keel::test {
namespace {

TEST(KeyTable, AgreesWithAMapAsKeysComeAndGo) {
  for (const uint64_t kinds : {3, 40, 3000}) {
    std::mt19937_64 random(kinds);
    KeyTable<int> table;
    std::map<uint64_t, int> wanted;
    for (int step = 0; step < 50'000; ++step) {
      const uint64_t key = ((random() % kinds) + 1) << (step % 2 == 0 ? 0U : 40U);
      if (random() % 2 == 0) {
        const auto [value, is_new] = table.add(key, step);
        ASSERT_EQ(is_new, wanted.emplace(key, step).second);
        ASSERT_EQ(value, wanted[key]);
      } else {
        ASSERT_EQ(table.erase(key), wanted.erase(key) == 1);
        ASSERT_EQ(table.find(key), nullptr);
      }
    }
    std::map<uint64_t, int> listed;
    for (const auto& [key, value] : table.rows()) listed[key] = *table.find(key);
    EXPECT_EQ(listed, wanted);
    EXPECT_EQ(table.size(), wanted.size());
  }
}

TEST(SmallVector, KeepsItsItemsThroughGrowthCopiesAndMoves) {
  using Small = SmallVector<int, 4>;
  const auto items = [](const Small& small) {
    return std::vector<int>(small.begin(), small.end());
  };
  Small grown;
  std::vector<int> wanted;
  for (int count = 1; count <= 20; ++count) {
    grown.push_back(count);
    wanted.push_back(count);
    EXPECT_EQ(grown.heap_bytes() == 0, count <= 4);
    for (const size_t earlier : {0, 3, 9}) {
      Small copied;
      Small moved;
      copied.resize(earlier, -1);
      moved.resize(earlier, -1);
      copied = grown;
      EXPECT_EQ(items(copied), wanted);
      moved = Small(std::move(copied));
      moved.resize(count + 2, 7);
      EXPECT_EQ(moved.back(), 7);
      moved.resize(count);
      EXPECT_EQ(items(moved), wanted);
    }
  }
}

}  // namespace
}  // namespace keel::test
