// The self-test of fp32 arithmetic. Its questions are in the order of gpu::Feature.

float unknown(uint bits) { return uintBitsToFloat(bits + opaque_zero); }
float unknown(float value) { return unknown(floatBitsToUint(value)); }
bool has_bits(float value, uint bits) { return floatBitsToUint(value) == bits; }

// The square is 1 + 2^-11 + 2^-24, which rounds to ROUNDED_SQUARE.
#define NEAR_ONE unknown(1.000244140625)
#define ROUNDED_SQUARE unknown(1.00048828125)

// Contracted, the first would be 2^-24. Reordered, the second would be 1.
bool is_exact() {
  const float near_one = NEAR_ONE;
  const float large = unknown(33554432.0);
  return near_one * near_one - ROUNDED_SQUARE == 0.0 && (large + unknown(1.0)) - large == 0.0;
}

// A driver that assumed these away would simplify each expression.
bool keeps_special_values() {
  const float infinity = unknown(0x7f800000u);
  const float negative_zero = unknown(0x80000000u);
  return isnan(infinity + unknown(0xff800000u)) && isnan(infinity * 0.0) && isinf(infinity + 1.0) &&
         has_bits(negative_zero + 0.0, 0u) && has_bits(negative_zero * 2.0, 0x80000000u);
}

bool keeps_denormals() {
  return has_bits(unknown(6u) + unknown(3u), 9u) &&
         has_bits(unknown(0x00800000u) * 0.25, 0x00200000u);
}

bool fuses() { return fma(NEAR_ONE, NEAR_ONE, -ROUNDED_SQUARE) == 5.9604644775390625e-8; }

bool is_right(uint group) {
  if (args.question == 0) return is_exact();
  if (args.question == 1) return keeps_special_values();
  return args.question == 2 ? keeps_denormals() : fuses();
}
