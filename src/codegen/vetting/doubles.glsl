// The self-test of float64 sums and products, which must have the bits of those in integers.
#include "codegen/glsl/numbers/native.glsl"

const int64_t SIGN = 1l << 63;
const int64_t ONE = 0x3ffl << 52;
const int64_t ENDLESS = 0x7ffl << 52;

int64_t unknown(int64_t bits) { return bits + opaque_zero; }
int64_t sum(int64_t a, int64_t b) { return native_sum(unknown(a), unknown(b)); }
int64_t product(int64_t a, int64_t b) { return native_product(unknown(a), unknown(b)); }
int64_t power_of_two(int exponent) { return int64_t(1023 + exponent) << 52; }
bool is_nan(int64_t bits) { return (bits & ~SIGN) > ENDLESS; }

bool is_right(uint group) {
  // The square of 1 + 2^-27 loses its last term, which a contracted sum would keep.
  const int64_t near_one = unknown(ONE + (1l << 25));
  const int64_t square = ONE + (1l << 26);
  return sum(ONE, power_of_two(-53)) == ONE && sum(ONE + 1, power_of_two(-53)) == ONE + 2 &&
         native_sum(native_product(near_one, near_one), unknown(square | SIGN)) == 0 &&
         sum(SIGN, 0l) == 0 && product(SIGN, ONE) == SIGN &&
         product(power_of_two(1000), power_of_two(24)) == ENDLESS &&
         is_nan(sum(ENDLESS, ENDLESS | SIGN)) && is_nan(product(ENDLESS, 0l));
}
