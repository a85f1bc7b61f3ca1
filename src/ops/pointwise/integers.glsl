// Integer operators, each for int and for int64_t. They divide magnitudes as unsigned, since a
// signed remainder is undefined for negative operands, and a zero divisor gives 0.
#ifndef KEEL_POINTWISE_INTEGERS_GLSL
#define KEEL_POINTWISE_INTEGERS_GLSL

#define DEFINE_INTEGER_OPERATORS(Int, Unsigned, bits)                                            \
  Unsigned magnitude(Int a) { return a < 0 ? Unsigned(0) - Unsigned(a) : Unsigned(a); }          \
  Int divide_to_zero(Int a, Int b) {                                                             \
    const Int size = Int(magnitude(a) / max(magnitude(b), Unsigned(1)));                         \
    return b == 0 ? Int(0) : (a < 0) != (b < 0) ? -size : size;                                  \
  }                                                                                              \
  Int remainder_to_zero(Int a, Int b) {                                                          \
    const Int size = Int(magnitude(a) % max(magnitude(b), Unsigned(1)));                         \
    return a < 0 ? -size : size;                                                                 \
  }                                                                                              \
  Int divide_down(Int a, Int b) {                                                                \
    const Int whole = divide_to_zero(a, b);                                                      \
    return whole - Int(b != 0 && (a < 0) != (b < 0) && whole * b != a);                          \
  }                                                                                              \
  Int remainder_down(Int a, Int b) {                                                             \
    const Int rest = remainder_to_zero(a, b);                                                    \
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;                                 \
  }                                                                                              \
  Int integer_power(Int base, Int exponent) {                                                    \
    if (exponent < 0 && magnitude(base) != 1) return Int(0);                                     \
    Int result = Int(1);                                                                         \
    for (Unsigned rest = magnitude(exponent); rest != 0; rest >>= 1) {                           \
      if ((rest & 1) != 0) result *= base;                                                       \
      base *= base;                                                                              \
    }                                                                                            \
    return result;                                                                               \
  }                                                                                              \
  Int common_divisor(Int a, Int b) {                                                             \
    Unsigned larger = magnitude(a);                                                              \
    for (Unsigned smaller = magnitude(b); smaller != 0;) {                                       \
      const Unsigned rest = larger % max(smaller, Unsigned(1));                                  \
      larger = smaller;                                                                          \
      smaller = rest;                                                                            \
    }                                                                                            \
    return Int(larger);                                                                          \
  }                                                                                              \
  Int common_multiple(Int a, Int b) { return abs(divide_to_zero(a, common_divisor(a, b)) * b); } \
  Int shift_left(Int a, Int b) { return Unsigned(b) < bits ? a << b : Int(0); }                  \
  Int shift_right(Int a, Int b) { return a >> min(Unsigned(b), Unsigned(bits - 1)); }

DEFINE_INTEGER_OPERATORS(int, uint, 32)
DEFINE_INTEGER_OPERATORS(int64_t, uint64_t, 64)

#endif
