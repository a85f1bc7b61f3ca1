// The product of the elements or the XOR of their bits, as TERM says.
#include "ops/reduce/arguments.glsl"

#define Accumulator Carrier

const int identity_product = 1;
Number product(Number a, Number b) { return a * b; }
const int identity_xor = 0;
int64_t xor (int64_t a, int64_t b) { return a ^ b; }

Carrier identity() { return carry(Number(PASTE(identity_, TERM))); }
Carrier merge(Carrier a, Carrier b) { return carry(TERM(number_of(a), number_of(b))); }
Carrier absorb(Carrier total, Pack pack, Site site, uint item) {
  return merge(total, carry(pack[item]));
}

void finish(uint result, Carrier total) { STORE_TARGET(result, number_of(total)); }

#include "ops/reduce/walk.glsl"
