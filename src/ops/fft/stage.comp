// One stage of a transform of `whole` terms: many transforms of `size`, in shared memory.
//
// It is a Stockham pass too, of radix `size`. Row j takes terms j + r * whole / size, and with
// k = j % span gives terms (j - k) * size + k + q * span.
#include "codegen/glsl/numbers.glsl"
#include "ops/fft/roots.glsl"
#include "ops/index/walk.glsl"

// The twin of Terms in fft.cpp.
struct Terms {
  Address data;
  Address factors;  // each term is multiplied by its own, if there are any
  uint stride;
  uint count;  // the rest are zero, or are not stored
  uint flags;
  uint rows_adjacent;
};
const uint REAL = 1;
const uint HERMITIAN = 2;
const uint CONJUGATED = 4;
const uint REVERSED = 8;

struct Args {
  Terms from;
  Terms to;
  Address table;
  uint64_t radices;
  uint64_t scale;  // the bits of a Part
  uint whole;
  uint size;
  Divisor span;
  uint rows;
  uint rows_per_group;
  Walk walk;  // a row's offset in the input and the output, and its j
};
#include "codegen/glsl/arguments.glsl"
DEFINE_WALK
#include "ops/fft/passes.glsl"

#if IS_DOUBLE
#define PART_TYPE f64
#define SCALE int64_t(args.scale)
#else
#define PART_TYPE f32
#define SCALE uintBitsToFloat(uint(args.scale))
#endif

// The offsets in the input and the output, j and k.
shared uvec4 starts[WORKGROUP_SIZE];

// The row and the place in it of element i, in the order that makes neighbours touch neighbours.
uvec2 element_at(uint i, uint rows, bool rows_adjacent) {
  const uint inner = rows_adjacent ? rows : args.size;
  const uint outer = small_quotient(i, 1.0 / float(inner));
  const uvec2 place = uvec2(outer, i - outer * inner);
  return rows_adjacent ? place.yx : place;
}

// Factors come last on the way in and first on the way out.
Number read_term(uint start, uint term) {
  const uint flags = args.from.flags;
  const bool mirrored = (flags & HERMITIAN) != 0 && 2 * term > args.from.count;
  const bool from_the_end = mirrored || (flags & REVERSED) != 0 && term > 0;
  const uint stored = term >= args.from.count ? 0 : from_the_end ? args.from.count - term : term;
  const uint offset = start + stored * args.from.stride;
  Number value = (flags & REAL) != 0 ? NUMBER(LOAD(PART_TYPE, args.from.data, offset))
                                     : LOAD(X, args.from.data, offset);
  if ((flags & HERMITIAN) != 0 && (term == 0 || 2 * term == args.from.count)) value.y = Part(0);
  if (mirrored != ((flags & CONJUGATED) != 0)) value = n_conj(value);
#if HAS_FACTORS
  if (args.from.factors != 0) value = n_mul(value, LOAD(X, args.from.factors, term));
#endif
  return term < args.from.count ? value : Number(0);
}

void write_term(uint start, uint term, Number value) {
  if (term >= args.to.count) return;
#if HAS_FACTORS
  if (args.to.factors != 0) value = n_mul(value, LOAD(X, args.to.factors, term));
#endif
  value = n_mul(value, SCALE);
  const uint offset = start + term * args.to.stride;
  if ((args.to.flags & REAL) != 0) {
    STORE(PART_TYPE, args.to.data, offset, value.x);
  } else {
    STORE(X, args.to.data, offset, (args.to.flags & CONJUGATED) != 0 ? n_conj(value) : value);
  }
}

// On a GPU all of a thread's reads are in flight at once.
#if IS_SOFTWARE || IS_DOUBLE
const uint BURST = 1;
#else
const uint BURST = CAPACITY / WORKGROUP_SIZE;
#endif

void read_rows(uint rows) {
  const uint count = rows * args.size;
  const uint spacing = args.whole / args.size;
  for (uint first = THREAD; first < count; first += BURST * WORKGROUP_SIZE) {
    Number values[BURST];
    uvec2 places[BURST];
    [[unroll]] for (uint b = 0; b < BURST; ++b) {
      const uint i = min(first + b * WORKGROUP_SIZE, count - 1);
      places[b] = element_at(i, rows, args.from.rows_adjacent != 0);
      const uvec4 start = starts[places[b].x];
      values[b] = read_term(start.x, start.z + places[b].y * spacing);
    }
    [[unroll]] for (uint b = 0; b < BURST; ++b) {
#if FOLLOWS_A_STAGE
      const uint k = starts[places[b].x].w;
      values[b] = n_mul(values[b], root_of_unity(places[b].y * k, args.span.value * args.size));
#endif
      if (first + b * WORKGROUP_SIZE < count) {
        ELEMENT(places[b].x * args.size + places[b].y) = values[b];
      }
    }
  }
}

void write_rows(uint rows) {
  for (uint i = THREAD; i < rows * args.size; i += WORKGROUP_SIZE) {
    const uvec2 place = element_at(i, rows, args.to.rows_adjacent != 0);
    const uvec4 start = starts[place.x];
    const uint term = (start.z - start.w) * args.size + start.w + place.y * args.span.value;
    write_term(start.y, term, ELEMENT(place.x * args.size + place.y));
  }
}

void run(uint group) {
  const uint first = group * args.rows_per_group;
  const uint rows = min(args.rows_per_group, args.rows - first);
  if (THREAD < rows) {
    const uvec4 start = walk(first + THREAD);
    uint j = start.z;
    starts[THREAD] = uvec4(start.xyz, peel(j, args.span));
  }
  barrier();
  read_rows(rows);
  run_passes(rows * args.size);
  write_rows(rows);
}
