// One stage of a transform of `whole` terms: many transforms of `size`, a few to a workgroup.
//
// It is a Stockham pass too, of radix `size`. Row j takes terms j + r * whole / size, and with
// k = j % span gives terms (j - k) * size + k + q * span.
#include "codegen/glsl/numbers.glsl"
#include "ops/fft/roots.glsl"
#include "ops/index/walk.glsl"

// The twin of Terms in fft.cpp.
struct Terms {
  Address data;
  Address factors;  // each term is multiplied by its own
  uint stride;
  uint count;  // the rest are zero, or are not stored
  uint flags;
  uint rows_adjacent;
};
const uint REAL = 1;
const uint HERMITIAN = 2;
const uint CONJUGATED = 4;
const uint REVERSED = 8;
const uint CUT_SHORT = 16;
const uint MULTIPLIED = 32;

struct Args {
  Terms from;
  Terms to;
  Address table;
  uint64_t radices;
  uint64_t scale;  // the bits of a Part
  uint size;
  uint spacing;  // whole / size
  uint pitch;    // of the rows in shared memory
  Divisor span;
  uint rows;
  uint rows_per_group;
  Walk walk;  // a row's offset in the input and the output, and its j
};
#include "codegen/glsl/arguments.glsl"
DEFINE_WALK

#if IS_DOUBLE
#define PART_TYPE f64
#define SCALE int64_t(args.scale)
#else
#define PART_TYPE f32
#define SCALE uintBitsToFloat(uint(args.scale))
#endif

// A kernel leaves out the code for the flags that are not among its own.
#define FROM_IS(flag) ((FROM_FLAGS & flag) != 0 && (args.from.flags & flag) != 0)
#define TO_IS(flag) ((TO_FLAGS & flag) != 0 && (args.to.flags & flag) != 0)

struct Row {
  uint from;  // the offsets of its whole sequence
  uint to;
  uint j;
  uint k;
};

Row locate_row(uint row) {
  const uvec4 start = walk(row);
  uint j = start.z;
  return Row(start.x, start.y, start.z, FOLLOWS_A_STAGE != 0 ? peel(j, args.span) : 0);
}

Number root_of_stage(Row row, uint place) {
  return root_of_unity(place * row.k, args.span.value * args.size);
}

// Factors come last on the way in and first on the way out.
Number read_term(Row row, uint place) {
  const uint term = row.j + place * args.spacing;
  const bool missing = FROM_IS(CUT_SHORT) && term >= args.from.count;
  const bool mirrored = FROM_IS(HERMITIAN) && 2 * term > args.from.count;
  const bool from_the_end = mirrored || FROM_IS(REVERSED) && term > 0;
  const uint stored = missing ? 0 : from_the_end ? args.from.count - term : term;
  const uint offset = row.from + stored * args.from.stride;
  Number value = FROM_IS(REAL) ? NUMBER(LOAD(PART_TYPE, args.from.data, offset))
                               : LOAD(X, args.from.data, offset);
  if (FROM_IS(HERMITIAN) && (term == 0 || 2 * term == args.from.count)) value.y = Part(0);
  if (mirrored != FROM_IS(CONJUGATED)) value = n_conj(value);
  if (FROM_IS(MULTIPLIED)) value = n_mul(value, LOAD(X, args.from.factors, term));
  return missing ? Number(0) : value;
}

void write_term(Row row, uint place, Number value) {
  const uint term = (row.j - row.k) * args.size + row.k + place * args.span.value;
  if (TO_IS(CUT_SHORT) && term >= args.to.count) return;
  if (TO_IS(MULTIPLIED)) value = n_mul(value, LOAD(X, args.to.factors, term));
  value = n_mul(value, SCALE);
  const uint offset = row.to + term * args.to.stride;
  if (TO_IS(REAL)) {
    STORE(PART_TYPE, args.to.data, offset, value.x);
  } else {
    STORE(X, args.to.data, offset, TO_IS(CONJUGATED) ? n_conj(value) : value);
  }
}

#include "ops/fft/passes.glsl"

void run(uint group) {
  const uint first = group * args.rows_per_group;
  run_passes(first, min(args.rows_per_group, args.rows - first));
}
