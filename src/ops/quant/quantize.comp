// Values of type X to codes of BITS bits. A team of threads takes a block: see blocks.h.
#include "codegen/glsl/workgroup.glsl"
#include "ops/quant/nearest.glsl"

struct Args {
  Address values;
  Address table;
  Address codes;
  Address scales;
  uint count;
  uint blocks;
  uint block_size;
  uint team;
};
#include "codegen/glsl/arguments.glsl"

const uint CODES = 1 << BITS;
const uint IN_A_BYTE = 8 / BITS;

shared float middles[CODES];

#if BITS == 4
// FP4's table does not rise.
shared uint sorted[CODES];
uint code_at(uint place) { return sorted[place]; }

void sort_codes() {
  if (THREAD < CODES) {
    const float own = load_f32(args.table, THREAD);
    uint place = 0;
    for (uint code = 0; code < CODES; ++code) {
      const float other = load_f32(args.table, code);
      // In a table with NaNs, these comparisons still give every code a place of its own.
      const bool before = isnan(own) != isnan(other) ? isnan(own) : other < own;
      const bool after = isnan(own) != isnan(other) ? isnan(other) : other > own;
      place += uint(before || (!after && code < THREAD));
    }
    sorted[place] = THREAD;
  }
  barrier();
}
#else
uint code_at(uint place) { return place; }
void sort_codes() {}
#endif

void run(uint group) {
  sort_codes();
  if (THREAD + 1 < CODES) {
    middles[THREAD] =
        0.5 * (load_f32(args.table, code_at(THREAD)) + load_f32(args.table, code_at(THREAD + 1)));
  }
  barrier();

  const uint member = THREAD & (args.team - 1);
  const uint block = group * (WORKGROUP_SIZE / args.team) + THREAD / args.team;
  const uint first = min(block, args.blocks - 1) * args.block_size;
  const uint size = block < args.blocks ? min(args.block_size, args.count - first) : 0;
  float scale = 0.0;
  for (uint i = member; i < size; i += args.team)
    scale = m_max(scale, abs(LOAD(X, args.values, first + i)));
  scale = row_max(scale, args.team);
  if (member == 0 && size != 0) store_f32(args.scales, block, scale);

  const float inverse = inverse_of_scale(scale);
  for (uint i = member * IN_A_BYTE; i < size; i += args.team * IN_A_BYTE) {
    uint codes = 0;
    [[unroll]] for (uint j = 0; j < IN_A_BYTE; ++j) {
      const float value = LOAD(X, args.values, first + min(i + j, size - 1));
      const float scaled = i + j < size ? value * inverse : 0.0;
      uint place;
      FIND_NEAREST(place, middles, CODES, scaled)
      codes = codes << BITS | code_at(place);
    }
    store_u8(args.codes, (first + i) / IN_A_BYTE, int(codes));
  }
}
