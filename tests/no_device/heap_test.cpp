// The heap and its packer, on slabs that hold nothing.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "memory/packer.h"

namespace keel::test {
namespace {

using memory::Block;

class Packing : public testing::Test, public memory::SlabSource {
 protected:
  int64_t largest_slab(int64_t /*block_bytes*/) override { return 4 * kGiB; }
  std::optional<std::unique_ptr<gpu::Buffer>> take_slab(int64_t bytes) override {
    most_reserved = std::max(most_reserved, heap.reserved_bytes() + bytes);
    return std::unique_ptr<gpu::Buffer>();
  }
  void move(std::span<const memory::Move> moves) override { moved += std::ssize(moves); }
  bool evict(memory::Heap::SlabId slab) override {
    for (const auto& placement : heap.placements(slab)) {
      on_host.push_back(placement.block);
      heap.release(placement.block.key());
    }
    ++evictions;
    return true;
  }
  void release_slab(int64_t /*bytes*/) override { ++released; }

  Block place(int64_t bytes) {
    const Block block{.id = ++blocks, .bytes = bytes};
    packer.tick();
    for (on_host.push_back(block); !on_host.empty();) {
      const Block next = on_host.back();
      on_host.pop_back();
      find_place(next);
    }
    return block;
  }

  void find_place(const Block& block) {
    most_live = std::max(most_live, heap.placed_bytes() + block.footprint());
    packer.note_live(heap.placed_bytes() + block.footprint());
    if (heap.place(block) != nullptr) return;
    EXPECT_TRUE(packer.grow(block.footprint(), limit) || packer.repack(block.footprint(), limit));
    EXPECT_NE(heap.place(block), nullptr);
  }

  // Activations that pile up, then logits, then gradients that replace the activations.
  void step(int64_t tokens) {
    std::vector<Block> saved;
    for (int layer = 0; layer < 6; ++layer) {
      for (const int64_t width : {512, 1536, 512, 2048}) saved.push_back(place(4 * tokens * width));
    }
    for (int i = 0; i < 3; ++i) saved.push_back(place(4 * tokens * 32'000));
    std::vector<Block> gradients;
    for (; !saved.empty(); saved.pop_back()) {
      heap.release(saved.back().key());
      gradients.push_back(place(4 * kMiB));
    }
    for (const Block& block : gradients) heap.release(block.key());
  }

  void expect_no_overlap() const {
    std::vector<memory::Heap::Placement> all = heap.placements();
    std::ranges::sort(all, {}, [](const auto& p) { return std::pair(p.slab, p.location.offset); });
    for (size_t i = 0; i < all.size(); ++i) {
      const bool is_last = i + 1 == all.size() || all[i + 1].slab != all[i].slab;
      ASSERT_LE(all[i].location.offset + all[i].block.footprint(),
                is_last ? heap.slab_bytes(all[i].slab) : all[i + 1].location.offset);
    }
  }

  void expect_the_promise() const {
    EXPECT_LE(most_reserved, most_live + (most_live / 10) + (64 * kMiB));
  }

  memory::Heap heap;
  memory::Packer packer{heap, *this};
  int64_t limit = 64 * kGiB;
  uint32_t blocks = 0;
  int64_t most_live = 0;
  int64_t most_reserved = 0;
  int64_t moved = 0;
  int64_t released = 0;
  int64_t evictions = 0;
  std::vector<Block> on_host;
};

TEST_F(Packing, FreedNeighboursBecomeOneHole) {
  packer.add_slab(3 * kMiB, limit);
  const std::vector<Block> thirds{place(kMiB), place(kMiB), place(kMiB)};
  for (const size_t i : {0, 2, 1}) heap.release(thirds[i].key());
  EXPECT_NE(heap.place({.id = 9, .bytes = 3 * kMiB}), nullptr);
}

TEST_F(Packing, ASteadyLoopSoonMovesNothing) {
  for (int i = 0; i < 3; ++i) step(4096);
  const int64_t disturbed = moved + released;
  for (int i = 0; i < 500; ++i) step(4096);
  EXPECT_EQ(moved + released, disturbed);
  expect_the_promise();
}

TEST_F(Packing, GrowingShapesKeepThePromise) {
  for (int64_t tokens = 64; tokens < 8192; tokens += 97) {
    step(tokens);
    expect_the_promise();
  }
}

TEST_F(Packing, ASettledHeapKeepsItsSizeUnderChangingShapes) {
  std::minstd_rand random(3);
  step(4096);
  while (packer.clock() < 2 * memory::Packer::kEntriesToSettle)
    step(1 + static_cast<int64_t>(random() % 4096));
  const int64_t settled = heap.reserved_bytes();
  for (int i = 0; i < 2000; ++i) {
    step(1 + static_cast<int64_t>(random() % 4096));
    ASSERT_EQ(heap.reserved_bytes(), settled);
  }
  EXPECT_LT(evictions, 100);
  expect_the_promise();
}

TEST_F(Packing, ASettledHeapGathersEvenItsSmallestHoles) {
  for (int i = 0; i < 8; ++i) {
    packer.add_slab(33 * kMiB, limit);
    place(32 * kMiB);
  }
  while (packer.clock() < 2 * memory::Packer::kEntriesToSettle) packer.tick();
  place(3 * kMiB);
  EXPECT_EQ(heap.reserved_bytes(), 8 * 33 * kMiB);
}

TEST_F(Packing, RandomBlocksNeverOverlap) {
  std::minstd_rand random(5);
  std::vector<Block> live;
  for (int i = 0; i < 3000; ++i) {
    const int64_t bytes = 1 + static_cast<int64_t>(random() % (kMiB << (random() % 8)));
    for (; heap.placed_bytes() + bytes > 2 * kGiB; live.pop_back()) {
      std::swap(live[random() % live.size()], live.back());
      heap.release(live.back().key());
    }
    live.push_back(place(bytes));
    expect_no_overlap();
  }
  EXPECT_GT(moved, 0);
  expect_the_promise();
}

}  // namespace
}  // namespace keel::test
