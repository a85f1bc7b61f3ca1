// Which source line made each live block. Nothing here runs until tracking is switched on.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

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
  bool growing = false;  // it keeps blocks from early, midway and late in its life
};

// Forgets what was tracked. From now on `locate` names each allocation's line; null stops tracking.
void track_sites(SourceLine (*locate)());

// Returns whether the block is tracked. If so, call untrack_block() before freeing it.
bool track_block(const void* data, int64_t bytes);
void untrack_block(const void* data);

// The sites that have live blocks.
std::vector<SiteUsage> site_usage();
std::optional<SourceLine> site_of(const void* data);

}  // namespace keel::aten
