#include "runtime/submit/hazards.h"

#include <algorithm>
#include <tuple>

namespace keel::runtime {

void Hazards::clear() {
  while (!spans_.empty()) spare_.push_back(spans_.extract(spans_.begin()));
}

Hazards::Spans::iterator Hazards::insert(Spans::iterator next, uint64_t begin, const Span& span) {
  if (spare_.empty()) return spans_.emplace_hint(next, begin, span);
  Spans::node_type node = std::move(spare_.back());
  spare_.pop_back();
  node.key() = begin;
  node.mapped() = span;
  return spans_.insert(next, std::move(node));
}

Hazards::Spans::iterator Hazards::cover(const AddressRange& range) {
  auto span = spans_.lower_bound(range.begin);
  if (span != spans_.end() && span->first == range.begin && span->second.end == range.end) {
    return span;
  }
  const auto split = [&](Spans::iterator whole, uint64_t at) {
    const auto upper = insert(std::next(whole), at, whole->second);
    whole->second.end = at;
    return upper;
  };
  if (span != spans_.begin() && std::prev(span)->second.end > range.begin) {
    span = split(std::prev(span), range.begin);
  }
  Spans::iterator first;
  for (uint64_t at = range.begin; at < range.end; at = (span++)->second.end) {
    if (span == spans_.end() || span->first > at) {
      const uint64_t end = span == spans_.end() ? range.end : std::min(span->first, range.end);
      span = insert(span, at, {.end = end});
    } else if (span->second.end > range.end) {
      split(span, range.end);
    }
    if (at == range.begin) first = span;
  }
  return first;
}

void Hazards::join_equal_spans(const AddressRange& range) {
  const auto uses = [](const Span& span) {
    return std::tie(span.written, span.read, span.siblings, span.written_before_siblings);
  };
  auto span = spans_.find(range.begin);
  if (span == spans_.end()) return;
  while (span->second.end < range.end) {
    const auto next = std::next(span);
    if (uses(span->second) == uses(next->second)) {
      span->second.end = spans_.extract(next).mapped().end;
    } else {
      span = next;
    }
  }
}

uint32_t Hazards::add(std::span<const AddressRange> ranges) {
  // A later split leaves the lower part in place, so each of these still starts its range.
  firsts_.clear();
  for (const AddressRange& range : ranges) firsts_.push_back(cover(range));
  const auto for_each_span = [&](auto visit) {
    for (size_t i = 0; i < ranges.size(); ++i) {
      const AddressRange& range = ranges[i];
      for (auto span = firsts_[i]; span != spans_.end() && span->first < range.end; ++span) {
        visit(range, span->second, range.siblings != 0 && range.siblings == span->second.siblings);
      }
    }
  };
  uint32_t after = 0;
  for_each_span([&](const AddressRange& range, const Span& span, bool sibling) {
    after = std::max({after, sibling ? span.written_before_siblings : span.written,
                      range.writes ? span.read : 0});
  });
  const uint32_t level = after + 1;
  for_each_span([&](const AddressRange& range, Span& span, bool sibling) {
    if (!range.writes) {
      span.read = std::max(span.read, level);
      return;
    }
    if (!sibling) span.written_before_siblings = span.written;
    span.siblings = range.siblings;
    span.written = std::max(span.written, level);
  });
  for (const AddressRange& range : ranges) {
    if (range.writes && range.siblings != 0) join_equal_spans(range);
  }
  return level;
}

}  // namespace keel::runtime
