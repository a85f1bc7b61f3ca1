// Index arithmetic, and the report of an index that is out of range.

// The twin of Divisor in support/arithmetic.h.
struct Divisor {
  uint value;
  uint multiplier;
};

uint quotient(uint n, Divisor d) {
  uint high, low;
  umulExtended(n, d.multiplier, high, low);
  // (high + n) >> ceil(log2(value)), without the sum's overflow.
  return d.value == 1 ? n : (high + ((n - high) >> 1)) >> findMSB(d.value - 1);
}

// Takes the innermost coordinate off a linear index: returns n % d, and leaves n / d in n.
uint peel(inout uint n, Divisor d) {
  const uint rest = quotient(n, d);
  const uint coordinate = n - rest * d.value;
  n = rest;
  return coordinate;
}

uint ceil_div(uint a, uint b) { return a / b + uint(a % b != 0); }

// `fault` comes from Launch::checks_indices(). The kernel must then skip the access.
void report_bad_index(Address fault, int64_t index, int64_t size) {
  store_i64(fault, 0, int64_t(1));
  store_i64(fault, 1, index);
  store_i64(fault, 2, size);
}
