// Turns the bits of any element into an unsigned key with the same order, in which NaN is greatest
// and -0 equals 0. Unlike a comparison of floats, this never flushes denormals.

struct KeyFormat {
  uint64_t sign;      // the sign bit, or 0 for an unsigned type
  uint64_t infinity;  // its bits, or 0 for an integer
};

bool is_nan(KeyFormat format, uint64_t bits) {
  return format.infinity != 0 && (bits & ~format.sign) > format.infinity;
}

uint64_t key_of(KeyFormat format, uint64_t bits) {
  if (format.infinity == 0) return bits ^ format.sign;
  if (is_nan(format, bits)) return format.sign + format.infinity + 1;
  const uint64_t magnitude = bits & ~format.sign;
  return bits == magnitude ? format.sign + magnitude : format.sign - magnitude;
}
