// Sequences of one length: which tile a workgroup owns, and what the causal mask hides of it.

// Heads go in cohorts, whose operands stay in the cache together. Within one, the tiles with the
// most causal work come first, so that the grid ends with short ones.
bool locate_tile(uint group) {
  const uint tiles = ceil_div(OWN_LENGTH, ROWS);
  const uint first_head = group / (tiles * problem.cohort) * problem.cohort;
  const uint members = min(problem.cohort, problem.all_heads - first_head);
  const uint within = group - first_head * tiles;
  const uint rank = within / members;
  flat_head = first_head + within % members;
  batch = flat_head / problem.heads;
  head = flat_head % problem.heads;
  first_row = (BY_KEY != 0 ? rank : tiles - 1 - rank) * ROWS;
  return true;
}

#ifdef FLEX_TABLES
#include "ops/attention/flex.glsl"
#define HIDDEN_ROW (-INF)
uint walk_start() { return find_tile(0); }
#else
#define HIDDEN_ROW 0.0
void look_ahead() {}
uint walk_start() { return BY_KEY != 0 && problem.causal != 0 ? first_row / COLUMNS * COLUMNS : 0; }
#endif

uint walk_end() {
  if (BY_KEY != 0) return problem.queries;
  return problem.causal != 0 ? min(problem.keys, first_row + ROWS) : problem.keys;
}

bool band_is_visible() {
  const uint last_key = KEY_AT(band_start() + BAND_ROWS - 1, COLUMNS - 1);
  return last_key < problem.keys && (problem.causal == 0 || last_key <= QUERY_AT(band_start(), 0));
}

float hide(const uint row, const uint column, const float logit) {
  const uint last_key = min(problem.keys - 1, problem.causal != 0 ? QUERY_AT(row, column) : ~0u);
  return KEY_AT(row, column) > last_key ? -INF : logit;
}
