// Loads and stores whose element type is an argument. They serve the few values at the ends of a
// reduction, where a variant for each type would cost more than the branch.
#ifndef KEEL_TYPED_GLSL
#define KEEL_TYPED_GLSL

// The twin of type_code() in ops/reduce/walk.h. An integer's code is its size.
const uint kTypeBool = 0;
const uint kTypeF16 = 16;
const uint kTypeBF16 = 17;
const uint kTypeF32 = 18;

float load_real(Address base, uint type, uint i) {
  if (type == kTypeF32) return load_f32(base, i);
  return type == kTypeF16 ? load_f16(base, i) : load_bf16(base, i);
}

// The stores skip an absent tensor.
void store_typed(Address base, uint type, uint i, float value) {
  if (base == 0) return;
  if (type == kTypeF32) {
    store_f32(base, i, value);
  } else {
    store_u16(base, i, int(type == kTypeF16 ? encode_f16(value) : encode_bf16(value)));
  }
}

void store_typed(Address base, uint type, uint i, int64_t value) {
  if (base == 0) return;
  if (type == 8) {
    store_i64(base, i, value);
  } else if (type == 4) {
    store_i32(base, i, int(value));
  } else if (type == 2) {
    store_i16(base, i, int(value));
  } else {
    store_u8(base, i, type == kTypeBool ? int(value != 0) : int(value));
  }
}

#endif
