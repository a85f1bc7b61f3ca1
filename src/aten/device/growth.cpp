#include "aten/device/growth.h"

#include <algorithm>
#include <utility>

namespace keel::aten {
namespace {

constexpr size_t kMostStretches = 128;
// Sizes that vary at random rise through this many parts once in five thousand times.
constexpr size_t kParts = 8;
constexpr int64_t kFewestSteps = 4;

bool has_births_in_each_third(const std::vector<Moment>& births, Tick start, Tick now) {
  const auto born_before = [&](Tick thirds) {
    return std::ranges::lower_bound(births, start + ((((now - start) * thirds) + 2) / 3), {},
                                    &Moment::tick);
  };
  return born_before(0) < born_before(1) && born_before(1) < born_before(2) &&
         born_before(2) < births.end();
}

// Optimizer state, a best model and the current batch are in each third too, but from three steps.
bool has_births_in_many_steps(const std::vector<Moment>& births, Moment start, Moment now) {
  int64_t missing = std::min(kFewestSteps, now.step - start.step + 1);
  auto birth = std::ranges::lower_bound(births, start.tick, {}, &Moment::tick);
  for (; birth != births.end() && missing > 0; --missing) {
    birth = std::ranges::upper_bound(births, birth->step, {}, &Moment::step);
  }
  return missing == 0;
}

}  // namespace

void Growth::remove(int64_t bytes, Tick born, Tick now) {
  longest_life_ = std::max(longest_life_, now - born);
  change(-bytes, now);
}

void Growth::change(int64_t bytes, Tick now) {
  while (std::cmp_less_equal(lows_.size(), (now - first_.tick) / stretch_)) {
    if (lows_.size() == kMostStretches) {
      for (size_t i = 0; 2 * i < kMostStretches; ++i) {
        lows_[i] = std::min(lows_[2 * i], lows_[(2 * i) + 1]);
      }
      lows_.resize(kMostStretches / 2);
      stretch_ *= 2;
    } else {
      lows_.push_back(bytes_);
    }
  }
  bytes_ += bytes;
  lows_.back() = std::min(lows_.back(), bytes_);
}

// Weights and optimizer state all date from the first third of their line's life, and the current
// step's tensors from the last. A line that has only just begun to allocate proves nothing yet.
std::optional<Tick> Growth::piling_since(std::vector<Moment> births, Moment now) const {
  std::ranges::sort(births, {}, &Moment::tick);
  const auto piles_from = [&](Moment start) {
    return 10 * (now.tick - start.tick) >= now.tick &&
           has_births_in_each_third(births, start.tick, now.tick) &&
           has_births_in_many_steps(births, start, now);
  };
  if (piles_from(first_)) return first_.tick;
  // A leak that began later differs from a list of the latest few, whose blocks are freed in turn.
  const auto start = std::ranges::find_if(births, [&](Moment born) {
    return now.tick - born.tick > 4 * longest_life_ && piles_from(born);
  });
  return start == births.end() ? std::nullopt : std::optional(start->tick);
}

bool Growth::swells(Tick now) const {
  Growth present = *this;
  present.change(0, now);
  const std::vector<int64_t>& lows = present.lows_;
  if (lows.size() < kParts) return false;
  const auto edge = [&](size_t part) {
    return lows.begin() + static_cast<ptrdiff_t>(part * lows.size() / kParts);
  };
  int64_t before = -1;
  for (size_t part = 0; part < kParts; ++part) {
    const int64_t low = *std::min_element(edge(part), edge(part + 1));
    if (low <= std::exchange(before, low)) return false;
  }
  return true;
}

}  // namespace keel::aten
