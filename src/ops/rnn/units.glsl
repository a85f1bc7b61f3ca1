// Addresses this thread's hidden unit in tensors of shape [rows, parts, hidden size].

uint unit;

uint part_at(uint row, uint part, uint parts) {
  return (row * parts + part) * args.units.value + unit;
}

// An absent tensor is all zeros, and takes no stores.
float load_part(Address tensor, uint row, uint part, uint parts) {
  return tensor == 0 ? 0.0 : LOAD(X, tensor, part_at(row, part, parts));
}

void store_part(Address tensor, uint row, uint part, uint parts, float value) {
  if (tensor != 0) STORE(X, tensor, part_at(row, part, parts), value);
}

vec4 load_gates(Address tensor, uint row) {
  vec4 gates = vec4(0);
  [[unroll]] for (uint i = 0; i < GATES; ++i)
    gates[i] = load_part(tensor, row, i, GATES);
  return gates;
}

void store_gates(Address tensor, uint row, vec4 gates) {
  [[unroll]] for (uint i = 0; i < GATES; ++i)
    store_part(tensor, row, i, GATES, gates[i]);
}
