// The self-test of fp16 conversion: every value, and both sides of every point between two.

const uint HALF_INFINITY = 0x7c00u;

// In whole numbers alone. HALF_INFINITY gives 65,536, where the next value would have been.
float exact_value(uint magnitude) {
  if (magnitude < 0x400u) return float(magnitude) * 5.9604644775390625e-8;
  return uintBitsToFloat((magnitude << 13) + (112u << 23));
}

bool encodes(uint bits, uint magnitude) {
  const float value = uintBitsToFloat(bits + opaque_zero);
  return encode_f16(value) == magnitude &&
         pack2_f16(vec2(value, -value)) == magnitude * 0x10001u + 0x80000000u;
}

bool decodes(uint magnitude, uint bits) {
  const uint given = magnitude + opaque_zero;
  return floatBitsToUint(decode_f16(given)) == bits &&
         floatBitsToUint(unpack2_f16(given * 0x10001u + 0x80000000u)) ==
             uvec2(bits, bits | 0x80000000u);
}

bool is_right(uint group) {
  bool right = decodes(HALF_INFINITY, 0x7f800000u) && encodes(0x7f800000u, HALF_INFINITY) &&
               encodes(0x7f000000u, HALF_INFINITY) && isnan(decode_f16(0x7e00u + opaque_zero)) &&
               (encode_f16(uintBitsToFloat(0x7fc00000u + opaque_zero)) & 0x7fffu) > HALF_INFINITY;
  for (uint low = THREAD; low < HALF_INFINITY; low += WORKGROUP_SIZE) {
    const uint exact = floatBitsToUint(exact_value(low));
    const uint tie = floatBitsToUint((exact_value(low) + exact_value(low + 1)) * 0.5);
    right = right && decodes(low, exact) && encodes(exact, low) && encodes(tie - 1, low) &&
            encodes(tie, low + low % 2) && encodes(tie + 1, low + 1);
  }
  return right;
}
