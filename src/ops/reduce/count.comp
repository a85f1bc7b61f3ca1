// Counts the elements that are not zero. With kAny it says whether there is one, and with kAll
// it counts zeros instead, to say whether there is none.
#include "ops/reduce/arguments.glsl"

#define Accumulator uint

// Bits are tested because a comparison may take a denormal for zero.
bool is_zero(float x) { return floatBitsToUint(x) << 1 == 0; }
bool is_zero(int64_t x) { return x == 0; }

uint identity() { return 0; }
uint merge(uint a, uint b) { return a + b; }
uint absorb(uint total, Pack pack, Site site, uint item) {
  return total + uint(is_zero(pack[item]) == has(kAll));
}

void finish(uint result, uint total) {
  const uint count = has(kAll) ? uint(total == 0) : has(kAny) ? uint(total != 0) : total;
  if (args.target_type >= kTypeF16) {
    STORE_TARGET(result, float(count));
  } else {
    STORE_TARGET(result, int64_t(count));
  }
}

#include "ops/reduce/walk.glsl"
