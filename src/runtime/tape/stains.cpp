#include "runtime/tape/stains.h"

#include <algorithm>
#include <utility>

namespace keel::runtime {

std::shared_ptr<Failure> Stains::find(const Range& range) const {
  const auto found = blocks_.find(range.block);
  if (found == blocks_.end()) return nullptr;
  for (const Stain& stain : found->second) {
    if (stain.range.begin < range.end && range.begin < stain.range.end) return stain.failure;
  }
  return nullptr;
}

void Stains::add(const Range& range, const std::shared_ptr<Failure>& failure) {
  overwrite(range);
  std::vector<Stain>& stains = blocks_[range.block];
  // A loop that fills a tensor slice by slice leaves one stain.
  if (!stains.empty() && stains.back().failure == failure && stains.back().range.pattern == 0 &&
      range.pattern == 0 && stains.back().range.end == range.begin) {
    stains.back().range.end = range.end;
  } else {
    stains.push_back({range, failure});
  }
}

void Stains::overwrite(const Range& range) {
  const auto found = blocks_.find(range.block);
  if (found == blocks_.end()) return;
  std::vector<Stain> left;
  for (Stain& stain : found->second) {
    if (stain.range == range) continue;
    if (range.pattern != 0) {
      left.push_back(std::move(stain));
      continue;
    }
    Stain before = stain;
    before.range.end = std::min(stain.range.end, range.begin);
    stain.range.begin = std::max(stain.range.begin, range.end);
    for (Stain* part : {&before, &stain}) {
      if (part->range.begin < part->range.end) left.push_back(std::move(*part));
    }
  }
  found->second = std::move(left);
  if (found->second.empty()) blocks_.erase(found);
}

}  // namespace keel::runtime
