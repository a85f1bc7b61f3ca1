// A vector with a fixed capacity and no heap allocation, for the recording path.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <initializer_list>
#include <span>

#include "support/errors.h"

namespace keel {

template <class T, size_t Capacity>
class InlineVector {
 public:
  using value_type = T;

  InlineVector() = default;
  InlineVector(std::initializer_list<T> items) : InlineVector(items.begin(), items.end()) {}
  InlineVector(size_t count, const T& value) { resize(count, value); }
  template <std::input_iterator Iterator>
  InlineVector(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(*first);
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return items_.data(); }
  const T* data() const { return items_.data(); }
  T* begin() { return data(); }
  T* end() { return data() + size_; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }
  T& operator[](size_t i) { return items_[i]; }
  const T& operator[](size_t i) const { return items_[i]; }
  T& back() { return items_[size_ - 1]; }
  const T& back() const { return items_[size_ - 1]; }

  void push_back(const T& value) {
    if (size_ == Capacity) throw Unsupported("more than {} dimensions or operands", Capacity);
    items_[size_++] = value;
  }
  void pop_back() { --size_; }
  void clear() { size_ = 0; }
  void resize(size_t count, const T& value = T()) {
    while (size_ < count) push_back(value);
    size_ = count;
  }
  void insert(size_t position, const T& value) {
    push_back(value);
    std::rotate(begin() + position, end() - 1, end());
  }
  void erase(size_t position) {
    std::rotate(begin() + position, begin() + position + 1, end());
    pop_back();
  }

  bool operator==(const InlineVector& other) const { return std::ranges::equal(*this, other); }

 private:
  std::array<T, Capacity> items_{};
  size_t size_ = 0;
};

}  // namespace keel
