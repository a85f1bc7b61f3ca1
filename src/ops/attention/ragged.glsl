// Sequences that lie end to end in a batch of one: which of them a workgroup serves, and the band
// of its scores that a window leaves. Positions count from the start of that sequence.

#define ragged args.ragged_part
#define HIDDEN_ROW INF  // as in flash-attn

uvec4 segment_at(uint index) { return Constant16(ragged.segments + uint64_t(index) * 16).value; }

// This leaves each segment enough tiles, and at most two that it does not need.
uint first_tile_of(uint index) { return segment_at(index)[BY_KEY != 0 ? 2 : 0] / ROWS + index; }

// Says whether the tile has rows.
bool locate_tile(uint group) {
  const uint tiles = (BY_KEY != 0 ? problem.keys : problem.queries) / ROWS + ragged.count;
  const uint tile = group % tiles;
  flat_head = head = group / tiles;
  batch = 0;
  uint index = 0;
  for (uint left = ragged.count; left > 1; left -= left / 2) {
    if (first_tile_of(index + left / 2) <= tile) index += left / 2;
  }
  first_row = (tile - first_tile_of(index)) * ROWS;
  const uvec4 segment = segment_at(index);
  const bool meets = index != 0 && index != ragged.count - 1;
  QUERY_START = min(segment.x, problem.queries - 1);
  KEY_START = min(segment.z, problem.keys - 1);
  QUERY_COUNT = meets || BY_KEY == 0 ? segment.y : 0;
  KEY_COUNT = meets || BY_KEY != 0 ? segment.w : 0;
  return first_row < OWN_LENGTH;
}

// The bounds of a key's position less its query's. The last query lines up with the last key.
int least_lead() { return int(KEY_COUNT - QUERY_COUNT - min(ragged.left, KEY_COUNT)); }
int most_lead() { return int(KEY_COUNT - QUERY_COUNT + min(ragged.right, QUERY_COUNT)); }

void look_ahead() {}

uint walk_start() {
  const int first = int(first_row) + (BY_KEY != 0 ? -most_lead() : least_lead());
  return uint(max(first, 0)) / COLUMNS * COLUMNS;
}

uint walk_end() {
  const int end = int(first_row + ROWS) + (BY_KEY != 0 ? -least_lead() : most_lead());
  return min(uint(max(end, 0)), OTHER_LENGTH);
}

bool is_visible(uint query, uint key) {
  const int lead = int(key - query);
  return query < QUERY_COUNT && key < KEY_COUNT && lead >= least_lead() && lead <= most_lead();
}

bool band_is_visible() {
  const uint first = band_start();
  const uint last = first + BAND_ROWS - 1;
  return is_visible(QUERY_AT(first, 0), KEY_AT(last, COLUMNS - 1)) &&
         is_visible(QUERY_AT(last, COLUMNS - 1), KEY_AT(first, 0));
}

float hide(const uint row, const uint column, const float logit) {
  return is_visible(QUERY_AT(row, column), KEY_AT(row, column)) ? logit : -INF;
}

// The capped score over the cap.
float squash(float score) { return m_tanh(score * ragged.scale_over_cap); }
