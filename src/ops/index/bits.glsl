// Elements whose size is an argument, so that one kernel serves every dtype.
#ifndef KEEL_BITS_GLSL
#define KEEL_BITS_GLSL

Address element_at(Address base, uint i, uint bytes) { return base + uint64_t(i) * bytes; }

// `bytes` is 1, 2, 4, 8 or 16. The words past the element are zero.
uvec4 load_element(Address at, uint bytes) {
  if (bytes == 16) return load_words4(at);
  if (bytes == 8) return uvec4(load_words2(at), 0, 0);
  if (bytes == 4) return uvec4(load_bits4(at), 0, 0, 0);
  if (bytes == 2) return uvec4(load_bits2(at), 0, 0, 0);
  return uvec4(load_bits1(at), 0, 0, 0);
}

void store_element(Address at, uint bytes, uvec4 words) {
  if (bytes == 16) {
    store_words4(at, words);
  } else if (bytes == 8) {
    store_words2(at, words.xy);
  } else if (bytes == 4) {
    store_bits4(at, words.x);
  } else if (bytes == 2) {
    store_bits2(at, words.x);
  } else {
    store_bits1(at, words.x);
  }
}

uint64_t load_bits(Address base, uint i, uint bytes) {
  return packUint2x32(load_element(element_at(base, i, bytes), bytes).xy);
}

void store_bits(Address base, uint i, uint bytes, uint64_t bits) {
  store_element(element_at(base, i, bytes), bytes, uvec4(unpackUint2x32(bits), 0, 0));
}

uint load_word(Address base, uint i) { return load_bits4(element_at(base, i, 4)); }
void store_word(Address base, uint i, uint word) { store_bits4(element_at(base, i, 4), word); }

#endif
