// An fp32 value as the sum of two bf16 values, which matrix cores can multiply. Each lies in the
// upper half of a word.

// The nearest bf16, so that the errors of a long sum cancel. An infinity goes to the low part and
// leaves a 1 of its sign, because the high part also meets the other factor's low part, which may
// be zero or of either sign.
uint high_part(uint bits) {
  const uint HALF_A_UNIT = 0x8000u;
  const uint INFINITY_TO_ONE = 0x3f800000u - 0x7f800000u;
  const float size = abs(uintBitsToFloat(bits));
  const bool may_round_up = size < uintBitsToFloat(0x7f7f0000u);
  return (bits + (may_round_up ? HALF_A_UNIT : size == INF ? INFINITY_TO_ONE : 0u)) & 0xffff0000u;
}

void split_in_pairs(uvec4 bits, out uvec4 high, out uvec4 low) {
  high = uvec4(high_part(bits.x), high_part(bits.y), high_part(bits.z), high_part(bits.w));
  low = floatBitsToUint(uintBitsToFloat(bits) - uintBitsToFloat(high));
}

// Four parts as two words of FRAGMENT_TYPE.
uvec4 pack_parts(uvec4 parts) {
#if IS_BFLOAT(FRAGMENT_TYPE)
  return uvec4(parts.xz >> 16 | parts.yw & 0xffff0000u, 0, 0);
#else
  const vec4 values = uintBitsToFloat(parts & 0xffff0000u);
  return uvec4(pack2_f16(values.xy), pack2_f16(values.zw), 0, 0);
#endif
}
