// A map that forgets its least recently used entry when it is full.
#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <unordered_map>
#include <utility>

namespace keel {

template <class Key, class Value, class Hash = std::hash<Key>>
class LruCache {
 public:
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  // The pointer is good until the next insert().
  Value* find(const Key& key) {
    const auto found = items_.find(key);
    if (found == items_.end()) return nullptr;
    ages_.splice(ages_.begin(), ages_, found->second.age);
    return &found->second.value;
  }

  // `key` must be absent.
  Value& insert(const Key& key, Value value) {
    if (items_.size() == capacity_) {
      items_.erase(items_.find(*ages_.back()));
      ages_.pop_back();
    }
    const auto added = items_.emplace(key, Item{std::move(value), {}}).first;
    added->second.age = ages_.insert(ages_.begin(), &added->first);
    return added->second.value;
  }

  void clear() {
    items_.clear();
    ages_.clear();
  }

  size_t size() const { return items_.size(); }
  size_t capacity() const { return capacity_; }

 private:
  struct Item {
    Value value;
    std::list<const Key*>::iterator age;
  };

  size_t capacity_;
  std::unordered_map<Key, Item, Hash> items_;
  std::list<const Key*> ages_;  // newest first
};

}  // namespace keel
