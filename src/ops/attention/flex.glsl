// flex_attention: the block mask, and the calls of the functions that flex.cpp puts before a
// shader. With FLEX_ALIGNED every tile lies in one block, and those of hidden blocks are skipped.

#define flex args.flex_part

uint flex_number(uint i) { return flex.numbers[i]; }

#if FLEX_TABLES
Address flex_table(uint i) { return flex.tables[i]; }
#endif

// From the offset of a row in a table to that of an element in it.
uint flex_step(uint offset, int index, int size) {
  const uint place = uint(index < 0 ? index + size : index);
  [[dont_flatten]] if (place >= uint(size)) { report_bad_index(flex.fault, index, size); }
  return offset * size + min(place, uint(size - 1));
}

uint flex_step(uint offset, int64_t index, int size) {
  return flex_step(offset, int(clamp(index, -0x7fffffffl, 0x7fffffffl)), size);
}

// See route.comp.
uint route_at(uint own, uint other) {
  const uint row = batch * flex.route_batch + head * flex.route_head;
  const uint at = row + own / flex.own_block * flex.blocks + other / flex.other_block;
  return Constant4(ADVANCE(i32, flex.route, at)).value;
}

uint tile_route;
uint upcoming_route;

// The first tile from there on that is not hidden.
uint find_tile(uint first) {
  if (FLEX_ALIGNED == 0 || first >= OTHER_LENGTH) return first;
  upcoming_route = route_at(first_row, first);
  return max(first, upcoming_route / 2 * flex.other_block);
}

void look_ahead() {
  tile_route = upcoming_route;
  upcoming_column = find_tile(first_column + COLUMNS);
  ++steps;
}

#define LAST_QUERY_AT(row, column) min(QUERY_AT(row, column), problem.queries - 1)
#define LAST_KEY_AT(row, column) min(KEY_AT(row, column), problem.keys - 1)
#define FLEX_CALL(function, score, slope)                                                   \
  function((score) * problem.scale, int(batch), int(head), int(LAST_QUERY_AT(row, column)), \
           int(LAST_KEY_AT(row, column)), slope)

bool tile_is_full() { return FLEX_ALIGNED != 0 && tile_route % 2 == 0; }

float modify(const uint row, const uint column, const float score) {
  return FLEX_CALL(flex_score, score, 0.0);
}

float mask_out(const uint row, const uint column, const float logit) {
  uint route = tile_route;
#if !FLEX_ALIGNED
  const uint other = min(first_column + column, OTHER_LENGTH - 1);
  route = route_at(min(first_row + row, OWN_LENGTH - 1), other);
  if (route / 2 != other / flex.other_block) return -INF;
#endif
  const bool passes = FLEX_CALL(flex_mask, 0.0, 0.0) != 0.0;
  return passes || route % 2 == 0 ? logit : -INF;
}
