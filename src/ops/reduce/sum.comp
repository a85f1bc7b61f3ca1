// The sum of TERM(element), which names one of the functions below.
#include "ops/reduce/arguments.glsl"

#define Accumulator Carrier

Number plain(Number x) { return x; }
#if IS_REAL(X)
float unless_nan(float x) { return isnan(x) ? 0.0 : x; }
float magnitude(float x) { return abs(x); }
float square(float x) { return x * x; }
float power(float x) { return m_pow(abs(x), args.order); }
#endif

Carrier identity() { return carry(Number(0)); }
Carrier merge(Carrier a, Carrier b) { return carry(number_of(a) + number_of(b)); }
Carrier absorb(Carrier total, Pack pack, Site site, uint item) {
  return merge(total, carry(TERM(pack[item])));
}

#if IS_REAL(X)
float root_plain(float x) { return x; }
float root_unless_nan(float x) { return x; }
float root_magnitude(float x) { return x; }
float root_square(float x) { return m_sqrt(x); }
float root_power(float x) { return m_pow(x, m_div(1.0, args.order)); }
#endif

void finish(uint result, Carrier total) {
#if IS_REAL(X)
  total = has(kRoot) ? PASTE(root_, TERM)(total) : m_div(total, args.divisor);
#endif
  STORE_TARGET(result, number_of(total));
}

#include "ops/reduce/walk.glsl"
