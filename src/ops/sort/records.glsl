// A record is an element's position in its row (x) and its key (y, and z if WIDE). No two are
// equal, which makes any sort of them stable.
#include "ops/index/bits.glsl"
#include "ops/index/walk.glsl"

#if WIDE
#define Record uvec3
#define RECORD_BYTES 12
DECLARE_REFERENCE(RecordAt, uvec3, 4);
bool precedes(Record a, Record b) {
  return a.yz == b.yz ? a.x < b.x : packUint2x32(a.yz) < packUint2x32(b.yz);
}
#else
#define Record uvec2
#define RECORD_BYTES 8
DECLARE_REFERENCE(RecordAt, uvec2, 8);
bool precedes(Record a, Record b) { return packUint2x32(a) < packUint2x32(b); }
#endif

Record load_record(Address base, uint i) {
  return RecordAt(element_at(base, i, RECORD_BYTES)).value;
}

// Where a pass puts its runs: in `records`, or in the last pass in `values` and `indices`.
struct Target {
  Address records;
  Address source;
  Address values;
  Address indices;
  uint row_length;
  uint run_length;
  uint value_bytes;
  uint index_bytes;
  uvec4 strides;  // along a row: source, values, indices
};

// `starts` holds the offsets of the row in the source, the values and the indices.
void store_record(Target target, uint row, uvec4 starts, uint run, uint rank, Record record) {
  if (target.records != 0) {
    const uint i = row * target.row_length + run * target.run_length + rank;
    RecordAt(element_at(target.records, i, RECORD_BYTES)).value = record;
    return;
  }
  const uvec4 at = starts + uvec4(record.x, rank, rank, 0) * target.strides;
  store_bits(target.indices, at.z, target.index_bytes, record.x);
  if (target.values == 0) return;
  // A key has lost the sign of a zero and the payload of a NaN.
  const uint64_t bits = load_bits(target.source, at.x, target.value_bytes);
  store_bits(target.values, at.y, target.value_bytes, bits);
}
