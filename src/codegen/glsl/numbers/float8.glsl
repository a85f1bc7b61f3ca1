// The float8 types, whose values are floats. They round to nearest even.
#ifndef KEEL_NUMBERS_FLOAT8_GLSL
#define KEEL_NUMBERS_FLOAT8_GLSL

// The value of a finite code, for a format with that many bits of mantissa.
float decode_float8(uint code, int mantissa, int bias) {
  const int exponent = int(code & 0x7fu) >> mantissa;
  const uint digits = code & (1u << mantissa) - 1 | (exponent == 0 ? 0u : 1u << mantissa);
  const float size = float(digits) * intBitsToFloat(max(exponent, 1) - bias - mantissa + 127 << 23);
  return uintBitsToFloat(floatBitsToUint(size) | (code & 0x80u) << 24);
}

// The code of the size, which may be past the format's last.
uint float8_size(float value, int mantissa, int bias) {
  const uint bits = floatBitsToUint(value) & 0x7fffffffu;
  const int exponent = int(bits >> 23) - 127 + bias;
  const uint digits = bits & 0x7fffffu | 0x800000u;
  const int shift = min(23 - mantissa + max(1 - exponent, 0), 31);
  const uint rounded = digits + (1u << shift - 1) - 1 + (digits >> shift & 1u) >> shift;
  return (uint(max(exponent - 1, 0)) << mantissa) + rounded;
}

uint float8_sign(float value) { return floatBitsToUint(value) >> 24 & 0x80u; }

// It has no infinity, and stops at its largest number.
float decode_e4m3(uint code) { return (code & 0x7fu) == 0x7fu ? NAN : decode_float8(code, 3, 7); }
uint encode_e4m3(float value) {
  return float8_sign(value) | (isnan(value) ? 0x7fu : min(float8_size(value, 3, 7), 0x7eu));
}

float decode_e5m2(uint code) {
  if ((code & 0x7fu) < 0x7cu) return decode_float8(code, 2, 15);
  return uintBitsToFloat((code & 0x80u) << 24 | 0x7f800000u | (code & 3u) << 21);
}
uint encode_e5m2(float value) {
  return float8_sign(value) | (isnan(value) ? 0x7fu : min(float8_size(value, 2, 15), 0x7cu));
}

// In these two the code of negative zero is NaN, which also stands for all that is too large.
float decode_without_minus_zero(uint code, int mantissa, int bias) {
  return (code & 0xffu) == 0x80u ? NAN : decode_float8(code, mantissa, bias);
}
uint encode_without_minus_zero(float value, int mantissa, int bias) {
  const uint size = float8_size(value, mantissa, bias);
  return size > 0x7fu ? 0x80u : size == 0 ? 0u : float8_sign(value) | size;
}
float decode_e4m3uz(uint code) { return decode_without_minus_zero(code, 3, 8); }
uint encode_e4m3uz(float value) { return encode_without_minus_zero(value, 3, 8); }
float decode_e5m2uz(uint code) { return decode_without_minus_zero(code, 2, 16); }
uint encode_e5m2uz(float value) { return encode_without_minus_zero(value, 2, 16); }

// Powers of two from 2^-127, without a sign. Ties round up, but for that smallest one.
float decode_e8m0(uint code) {
  code &= 0xffu;
  return code == 0xffu ? NAN : uintBitsToFloat(max(code << 23, 0x400000u));
}
uint encode_e8m0(float value) {
  const uint bits = floatBitsToUint(value) & 0x7fffffffu;
  return bits == 0x400000u ? 0u : min(bits + 0x400000u >> 23, 0xffu);
}

#define VALUE_e4m3 float
#define VALUE4_e4m3 vec4
#define VALUE_e5m2 float
#define VALUE4_e5m2 vec4
#define VALUE_e4m3uz float
#define VALUE4_e4m3uz vec4
#define VALUE_e5m2uz float
#define VALUE4_e5m2uz vec4
#define VALUE_e8m0 float
#define VALUE4_e8m0 vec4

DEFINE_ACCESS(e4m3, 1, float, vec4)
DEFINE_ACCESS(e5m2, 1, float, vec4)
DEFINE_ACCESS(e4m3uz, 1, float, vec4)
DEFINE_ACCESS(e5m2uz, 1, float, vec4)
DEFINE_ACCESS(e8m0, 1, float, vec4)

#endif
