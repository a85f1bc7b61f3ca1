// The largest element, and with INDEXED the first position that holds it. NaN beats every number.
// For the smallest element, the order is reversed on the way in and again on the way out.
#include "ops/reduce/arguments.glsl"

#if IS_REAL(X)
#define LOWEST (-INF)
float reorder(float x) { return uintBitsToFloat(floatBitsToUint(x) ^ uint(has(kSmallest)) << 31); }
float key_of(float x) { return reorder(has(kMagnitudes) ? abs(x) : x); }
bool beats(float a, float b) { return !(a <= b) && !isnan(b); }
#else
#define LOWEST int64_t(0x8000000000000000ul)
int64_t reorder(int64_t x) { return has(kSmallest) ? ~x : x; }
int64_t key_of(int64_t x) { return reorder(x); }
bool beats(int64_t a, int64_t b) { return a > b; }
#endif

#if !INDEXED
#define Accumulator Carrier
Carrier entry(Number key, uint position) { return carry(key); }
Number key_in(Carrier best) { return number_of(best); }
uint position_in(Carrier best) { return 0; }
#elif IS_REAL(X)
#define Accumulator uvec2
uvec2 entry(float key, uint position) { return uvec2(floatBitsToUint(key), position); }
float key_in(uvec2 best) { return uintBitsToFloat(best.x); }
uint position_in(uvec2 best) { return best.y; }
#else
#define Accumulator uvec3
uvec3 entry(int64_t key, uint position) { return uvec3(carry(key), position); }
int64_t key_in(uvec3 best) { return number_of(best.xy); }
uint position_in(uvec3 best) { return best.z; }
#endif

// It only wins if every element is LOWEST, and then position 0 is right.
Accumulator identity() { return entry(LOWEST, 0); }

Accumulator merge(Accumulator a, Accumulator b) {
  const bool better = beats(key_in(b), key_in(a));
  const bool worse = beats(key_in(a), key_in(b));
  const bool earlier = position_in(b) < position_in(a);
  return better || earlier && !worse ? b : a;
}

// An accumulator meets its elements in order, so it keeps what it has on a tie.
Accumulator absorb(Accumulator best, Pack pack, Site site, uint item) {
  const Number key = key_of(pack[item]);
  return beats(key, key_in(best)) ? entry(key, position_of(site, item)) : best;
}

void finish(uint result, Accumulator best) {
  const Number value = reorder(key_in(best));
#if INDEXED
  store_i64(args.target, result, int64_t(position_in(best)));
  store_typed(args.second, args.second_type, result, value);
#else
  STORE_TARGET(result, value);
#endif
}

#include "ops/reduce/walk.glsl"
