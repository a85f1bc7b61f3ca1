// A vector of any length that goes to the heap only beyond its usual one. The tape's entries are
// made on one thread and freed much later on another, which is what malloc does worst.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <type_traits>
#include <utility>

namespace keel {

template <class T, size_t Usual>
  requires std::is_trivially_copyable_v<T>
class SmallVector {
 public:
  // The items stay uninitialised until they are added.
  SmallVector() {}
  SmallVector(std::initializer_list<T> items) { assign(items.begin(), items.size()); }
  SmallVector(const SmallVector& other) { assign(other.data(), other.size()); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) assign(other.data(), other.size());
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) take(other);
    return *this;
  }
  ~SmallVector() = default;

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return heap_ ? heap_.get() : reinterpret_cast<T*>(usual_.data()); }
  const T* data() const { return heap_ ? heap_.get() : reinterpret_cast<const T*>(usual_.data()); }
  T* begin() { return data(); }
  T* end() { return data() + size_; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }
  T& operator[](size_t i) { return data()[i]; }
  const T& operator[](size_t i) const { return data()[i]; }
  T& back() { return data()[size_ - 1]; }

  void reserve(size_t count) {
    if (count <= capacity_) return;
    auto larger = std::make_unique<T[]>(count);
    std::copy_n(data(), size_, larger.get());
    heap_ = std::move(larger);
    capacity_ = count;
  }
  void push_back(T value) {
    if (size_ == capacity_) reserve(size_t{2} * size_);
    data()[size_++] = value;
  }
  void resize(size_t count, T value = T()) {
    if (count > capacity_) reserve(std::max(count, size_t{2} * size_));
    if (count > size_) std::fill(end(), data() + count, value);
    size_ = count;
  }
  // What it takes beyond its own size.
  size_t heap_bytes() const { return heap_ ? capacity_ * sizeof(T) : 0; }

  bool operator==(const SmallVector& other) const { return std::ranges::equal(*this, other); }

 private:
  void assign(const T* items, size_t count) {
    size_ = 0;
    reserve(count);
    std::copy_n(items, count, data());
    size_ = count;
  }
  void take(SmallVector& other) {
    heap_ = std::move(other.heap_);
    capacity_ = std::exchange(other.capacity_, Usual);
    size_ = std::exchange(other.size_, 0);
    if (!heap_) std::copy_n(other.data(), size_, data());
  }

  std::unique_ptr<T[]> heap_;
  uint32_t size_ = 0;
  uint32_t capacity_ = Usual;
  alignas(T) std::array<std::byte, Usual * sizeof(T)> usual_;
};

}  // namespace keel
