// Addresses one hidden unit of one sample in tensors of shape [batch, parts, hidden size].

#include "codegen/glsl/math.glsl"

uint index;
uint sample_index;
uint unit;

bool locate(uint group) {
  index = group * WORKGROUP_SIZE + THREAD;
  sample_index = index;
  unit = peel(sample_index, args.units);
  return index < args.count;
}

uint part_at(uint part, uint parts) {
  return (sample_index * parts + part) * args.units.value + unit;
}

float load_or_zero(Address tensor, uint at) { return tensor == 0 ? 0.0 : LOAD(X, tensor, at); }
