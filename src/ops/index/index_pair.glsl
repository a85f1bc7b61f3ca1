// Turns up to two indices into an offset in a table. The twin of IndexPair in gather_scatter.cpp.
#include "ops/index/bits.glsl"

const uint NOWHERE = 0xffffffffu;
const uint WRAPPING = 1;
const uint OFFSETS = 2;

struct Index {
  Address values;
  uint size;
  uint stride;
  uint bytes;  // 0 if there is no such index
  uint kind;
};

struct IndexPair {
  Address fault;
  Index first;
  Index second;
};

uint offset_of(Index index, uint at, Address fault) {
  if (index.bytes == 0) return 0;
  if (index.kind == OFFSETS) return load_word(index.values, at);
  const int64_t given =
      index.bytes == 8 ? load_i64(index.values, at) : int64_t(load_i32(index.values, at));
  const int64_t size = int64_t(uint64_t(index.size));
  const int64_t wrapped = given < 0 && index.kind == WRAPPING ? given + size : given;
  if (wrapped >= 0 && wrapped < size) return uint(wrapped) * index.stride;
  report_bad_index(fault, given, size);
  return NOWHERE;
}

// NOWHERE if either index is out of range.
uint offset_of(IndexPair pair, uvec2 at) {
  const uint first = offset_of(pair.first, at.x, pair.fault);
  const uint second = offset_of(pair.second, at.y, pair.fault);
  return first == NOWHERE || second == NOWHERE ? NOWHERE : first + second;
}
