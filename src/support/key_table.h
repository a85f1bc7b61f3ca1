// A hash table from keys other than 0, such as those of blocks, with no allocation for each.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <utility>
#include <vector>

namespace keel {

// Adding or erasing a key may move the values.
template <class Value>
class KeyTable {
 public:
  struct Row {
    uint64_t key = 0;
    Value value{};
  };

  explicit KeyTable(size_t expected = 0) : rows_(std::bit_ceil((2 * expected) + 2)) {}

  size_t size() const { return size_; }
  // In no particular order.
  auto rows() const {
    return rows_ | std::views::filter([](const Row& row) { return row.key != 0; });
  }

  const Value* find(uint64_t key) const {
    const Row& row = rows_[place_of(key)];
    return row.key == 0 ? nullptr : &row.value;
  }
  Value* find(uint64_t key) { return const_cast<Value*>(std::as_const(*this).find(key)); }

  // Returns the key's value, which is the earlier one if there is one, and whether it is new.
  std::pair<Value&, bool> add(uint64_t key, const Value& value) {
    if (2 * (size_ + 1) > rows_.size()) grow();
    Row& row = rows_[place_of(key)];
    const bool is_new = row.key == 0;
    if (is_new) {
      row = {key, value};
      ++size_;
    }
    return {row.value, is_new};
  }

  // Says whether it was there. Later rows close the gap, so that no search ends early.
  bool erase(uint64_t key) {
    size_t gap = place_of(key);
    if (rows_[gap].key == 0) return false;
    for (size_t at = wrapped(gap + 1); rows_[at].key != 0; at = wrapped(at + 1)) {
      if (wrapped(at - home_of(rows_[at].key)) < wrapped(at - gap)) continue;
      rows_[gap] = rows_[at];
      gap = at;
    }
    rows_[gap].key = 0;
    --size_;
    return true;
  }

 private:
  size_t wrapped(size_t at) const { return at & (rows_.size() - 1); }
  size_t home_of(uint64_t key) const {
    return (key * 0x9e3779b97f4a7c15ULL) >>
           static_cast<unsigned>(std::countl_zero(rows_.size() - 1));
  }
  size_t place_of(uint64_t key) const {
    size_t at = home_of(key);
    while (rows_[at].key != 0 && rows_[at].key != key) at = wrapped(at + 1);
    return at;
  }
  void grow() {
    for (const Row& row : std::exchange(rows_, std::vector<Row>(2 * rows_.size()))) {
      if (row.key != 0) rows_[place_of(row.key)] = row;
    }
  }

  std::vector<Row> rows_;
  size_t size_ = 0;
};

}  // namespace keel
