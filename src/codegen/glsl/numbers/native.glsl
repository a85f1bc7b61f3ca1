// The device's own sum and product of two float64 values, which are held as their bits.

int64_t native_sum(int64_t a, int64_t b) {
  precise double sum = int64BitsToDouble(a) + int64BitsToDouble(b);
  return doubleBitsToInt64(sum);
}

int64_t native_product(int64_t a, int64_t b) {
  precise double product = int64BitsToDouble(a) * int64BitsToDouble(b);
  return doubleBitsToInt64(product);
}
