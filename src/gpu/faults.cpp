#include "gpu/faults.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <sstream>
#include <string_view>

#include "support/errors.h"

namespace keel::gpu {
namespace {

constexpr auto kKinds = std::to_array<std::string_view>(
    {"submit", "wait", "create", "silent", "stall", "memory", "wake", "crash", "subgroups",
     "arithmetic", "halves", "matrices", "matrices2", "order"});

}  // namespace

void Faults::schedule(const std::string& text) {
  std::vector<Planned> planned;
  std::istringstream list(text);
  for (std::string item; std::getline(list, item, ',');) {
    const size_t at = std::min(item.find('@'), item.size());
    const auto* kind = std::ranges::find(kKinds, item.substr(0, at));
    const bool repeats = item.ends_with('+');
    const char* end = item.data() + item.size() - (repeats ? 1 : 0);
    int64_t call = 0;
    if (kind == kKinds.end() || at == item.size() ||
        std::from_chars(item.data() + at + 1, end, call).ptr != end || call < 1) {
      throw BadValue(
          "keel: KEEL_FAULT='{}' is not valid. Write KIND@N or KIND@N+, separated by commas, where "
          "N is at least 1 and KIND is one of: {}.",
          text, fmt::join(kKinds, ", "));
    }
    planned.push_back({static_cast<Fault>(kind - kKinds.begin()), call, repeats});
  }
  const std::scoped_lock lock(mutex_);
  planned_ = std::move(planned);
}

bool Faults::strikes(Fault fault) {
  const std::scoped_lock lock(mutex_);
  bool struck = false;
  for (Planned& plan : planned_) {
    if (plan.fault != fault) continue;
    --plan.calls_left;
    struck = struck || plan.calls_left == 0 || (plan.calls_left < 0 && plan.repeats);
  }
  return struck;
}

}  // namespace keel::gpu
