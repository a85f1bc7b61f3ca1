// Codes of BITS bits to values of type X: see blocks.h.
#include "ops/optim/quads.glsl"

struct Args {
  Address codes;
  Address scales;
  Address table;
  Address offset;
  Address values;
  uint count;
  Divisor block_size;
};
#include "codegen/glsl/arguments.glsl"

DEFINE_QUAD_ACCESS(values, X)

uint code_of(uint i) {
  if (BITS == 8) return uint(load_u8(args.codes, i));
  return uint(load_u8(args.codes, i / 2)) >> (4 - i % 2 * 4) & 15u;
}

void run(uint group) {
  const Quad quad = locate_quad(group, args.count, true);
  if (quad.count == 0) return;
  vec4 values;
  [[unroll]] for (uint j = 0; j < 4; ++j) {
    const uint i = quad.first + min(j, quad.count - 1);
    values[j] =
        load_f32(args.table, code_of(i)) * load_f32(args.scales, quotient(i, args.block_size));
  }
#if HAS_OFFSET
  values += load_f32(args.offset, 0);
#endif
  store_values(args.values, quad, values);
}
