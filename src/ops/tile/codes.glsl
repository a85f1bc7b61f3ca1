// Small integers as floats. Most GPUs convert at a fraction of the rate at which they add.
#ifndef KEEL_TILE_CODES_GLSL
#define KEEL_TILE_CODES_GLSL

// `code`, which is below 2^23, less `middle`.
float centred(uint code, float middle) {
  return uintBitsToFloat(0x4b000000u | code) - (8388608.0 + middle);
}

float signed_byte(uint word, uint i) {
  return centred((word ^ 0x80808080u) >> i * 8 & 255u, 128.0);
}

#endif
