// fp16 and bf16 to and from fp32, rounding to nearest even as the CPU does.

float decode_bf16(uint bits) { return uintBitsToFloat(bits << 16); }

uint encode_bf16(float value) {
  const uint bits = floatBitsToUint(value);
  return isnan(value) ? 0x7fc0u : (bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16;
}

#if HAS_FLOAT16
float decode_f16(uint bits) { return float(unpackFloat2x16(bits).x); }
vec2 unpack2_f16(uint word) { return vec2(unpackFloat2x16(word)); }

// The first OR stops a driver from computing a value in fp16, and the second from dropping a round
// trip through it. An XOR would cancel against the one that fences arithmetic.
float opaque_float(float value) { return uintBitsToFloat(floatBitsToUint(value) | opaque_zero); }
uint encode_f16(float value) {
  return packFloat2x16(f16vec2(opaque_float(value), 0)) | opaque_zero;
}
uint pack2_f16(vec2 pair) {
  return packFloat2x16(f16vec2(opaque_float(pair.x), opaque_float(pair.y))) | opaque_zero;
}
#else
float decode_f16(uint bits) {
  const uint magnitude = bits & 0x7fffu;
  uint result = (magnitude << 13) + (magnitude >= 0x7c00u ? 224u << 23 : 112u << 23);
  if (magnitude < 0x400u) result = floatBitsToUint(float(magnitude) * 5.9604644775390625e-8);
  return uintBitsToFloat(result | (bits & 0x8000u) << 16);
}

uint encode_f16(float value) {
  const uint bits = floatBitsToUint(value);
  const uint magnitude = bits & 0x7fffffffu;
  uint result = min((magnitude - (112u << 23) + 0xfffu + ((magnitude >> 13) & 1u)) >> 13, 0x7c00u);
  if (magnitude < 113u << 23) result = uint(roundEven(abs(value) * 16777216.0));
  if (magnitude > 0x7f800000u) result = 0x7e00u;
  return result | (bits >> 16) & 0x8000u;
}

vec2 unpack2_f16(uint word) { return vec2(decode_f16(word), decode_f16(word >> 16)); }
uint pack2_f16(vec2 pair) { return encode_f16(pair.x) | encode_f16(pair.y) << 16; }
#endif

vec2 unpack2_bf16(uint word) { return uintBitsToFloat(uvec2(word << 16, word & 0xffff0000u)); }
uint pack2_bf16(vec2 pair) { return encode_bf16(pair.x) | encode_bf16(pair.y) << 16; }
