// Which source line made each live block. Nothing here runs until tracking is switched on.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "aten/device/growth.h"

namespace keel::aten {

struct SourceLine {
  std::string file;
  int line = 0;

  auto operator<=>(const SourceLine&) const = default;
};

struct SiteUsage {
  SourceLine source;
  int64_t blocks = 0;
  int64_t bytes = 0;
  std::optional<std::pair<Tick, Tick>> piling;  // the time in which it left blocks behind
  bool swells = false;
};

struct TrackedBlock {
  SourceLine source;
  int64_t bytes = 0;
  Tick born = 0;
};

// Forgets what was tracked. From now on `locate` names each allocation's line; null stops tracking.
void track_sites(SourceLine (*locate)());

// Call it after each step of an optimizer.
void count_step();

// Returns whether the block is tracked. If so, call untrack_block() before freeing it.
bool track_block(const void* data, int64_t bytes);
void untrack_block(const void* data);

// The sites that have live blocks.
std::vector<SiteUsage> site_usage();
std::optional<TrackedBlock> find_tracked(const void* data);

}  // namespace keel::aten
