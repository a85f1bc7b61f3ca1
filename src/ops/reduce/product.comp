#include "ops/reduce/arguments.glsl"

#define Accumulator Carrier

Carrier identity() { return carry(Number(1)); }
Carrier merge(Carrier a, Carrier b) { return carry(number_of(a) * number_of(b)); }
Carrier absorb(Carrier total, Pack pack, Site site, uint item) {
  return merge(total, carry(pack[item]));
}

void finish(uint result, Carrier total) {
  store_typed(args.target, args.target_type, result, number_of(total));
}

#include "ops/reduce/walk.glsl"
