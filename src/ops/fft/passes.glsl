// Stockham's passes over a workgroup's rows. A pass turns transforms of length `span` into ones of
// span * radix, and leaves them in order, so no digits need reversing. The first pass reads device
// memory and the last writes it. Between them the rows are in shared memory.

shared Number elements[SLOTS];

// With a gap after each 16, a stride that is a power of two still reaches every bank.
#define ELEMENT(row, place) elements[(row) * args.pitch + (place) + ((place) >> 4)]

struct Pass {
  uint first_row;
  uint rows;
  uint span;
  bool is_first;
  bool is_last;
};

// n / d, from 1.0 / d. It is exact for numbers as small as these.
uint small_quotient(uint n, float inverse) { return uint((float(n) + 0.5) * inverse); }

// Code for a CPU or for software arithmetic would take seconds to compile if it were unrolled.
#if IS_SOFTWARE || IS_DOUBLE
#define UNROLLED [[dont_unroll]]
#else
#define UNROLLED [[unroll]]
#endif

// Neighbouring threads touch neighbours in device memory.
bool goes_across_rows(Pass pass) {
  return pass.is_first ? args.from.rows_adjacent != 0 : pass.is_last && args.to.rows_adjacent != 0;
}

// The row of item i, and its place there. Idle threads repeat the last item, since without a
// branch all reads are in flight at once.
uvec2 place_of(Pass pass, uint i, uint per_row) {
  const bool across = goes_across_rows(pass);
  const uint inner = across ? pass.rows : per_row;
  i = min(i, pass.rows * per_row - 1);
  const uint outer = small_quotient(i, 1.0 / float(inner));
  return across ? uvec2(i - outer * inner, outer) : uvec2(outer, i - outer * inner);
}

// Radix 1, which is first or last. Every term has a row of its own to locate, so a thread has
// registers for only a few.
void move_terms(Pass pass) {
  const uint AT_ONCE = 4;
  const uint count = pass.rows * args.size;
  [[dont_unroll]] for (uint first = THREAD; first < count; first += AT_ONCE * WORKGROUP_SIZE) {
    Number v[AT_ONCE];
    UNROLLED for (uint i = 0; i < AT_ONCE; ++i) {
      const uvec2 at = place_of(pass, first + i * WORKGROUP_SIZE, args.size);
      if (pass.is_first) {
        const Row row = locate_row(pass.first_row + at.x);
        v[i] = read_term(row, at.y);
        if (FOLLOWS_A_STAGE != 0) v[i] = n_mul(v[i], root_of_stage(row, at.y));
      } else {
        v[i] = ELEMENT(at.x, at.y);
      }
    }
    UNROLLED for (uint i = 0; i < AT_ONCE; ++i) {
      const uvec2 at = place_of(pass, first + i * WORKGROUP_SIZE, args.size);
      if (first + i * WORKGROUP_SIZE >= count) continue;
      if (pass.is_last) {
        write_term(locate_row(pass.first_row + at.x), at.y, v[i]);
      } else {
        ELEMENT(at.x, at.y) = v[i];
      }
    }
  }
}

// For any radix: each thread adds up the terms of its own results. It is never first or last.
void pass_by_sums(Pass pass, uint radix) {
  const uint stride = args.size / radix;
  const uint count = pass.rows * args.size;
  const uint SHARES = CAPACITY / WORKGROUP_SIZE;
  Number sums[SHARES];
  UNROLLED for (uint share = 0; share < SHARES; ++share) {
    const uint i = share * WORKGROUP_SIZE + THREAD;
    if (i >= count) continue;
    const uint row = i / args.size, place = i % args.size;
    const uint within = place % (pass.span * radix);
    const uint first = (place - within) / radix + within % pass.span;
    const uint turn = within * (stride / pass.span);
    Number sum = ELEMENT(row, first);
    for (uint r = 1; r < radix; ++r) {
      sum = n_fma(ELEMENT(row, first + r * stride), LOAD(X, args.table, r * turn % args.size), sum);
    }
    sums[share] = sum;
  }
  barrier();
  UNROLLED for (uint share = 0; share < SHARES; ++share) {
    const uint i = share * WORKGROUP_SIZE + THREAD;
    if (i < count) ELEMENT(i / args.size, i % args.size) = sums[share];
  }
}

#if !IS_DOUBLE
#include "ops/fft/butterflies.glsl"
#endif

// The radices that this kernel has are the bits of RADICES.
#define R 2
#include "ops/fft/pass.glsl"
#define R 3
#include "ops/fft/pass.glsl"
#define R 4
#include "ops/fft/pass.glsl"
#define R 5
#include "ops/fft/pass.glsl"
#define R 8
#include "ops/fft/pass.glsl"
#define R 16
#include "ops/fft/pass.glsl"

void run_passes(uint first_row, uint rows) {
  Pass pass = Pass(first_row, rows, 1, true, false);
  for (uint64_t radices = args.radices; radices != 0; radices >>= RADIX_BITS) {
    const uint radix = first_radix(radices);
    pass.is_last = radices >> RADIX_BITS == 0;
    const bool is_done = try_pass2(pass, radix) || try_pass3(pass, radix) ||
                         try_pass4(pass, radix) || try_pass5(pass, radix) ||
                         try_pass8(pass, radix) || try_pass16(pass, radix);
    if ((RADICES & 2) != 0 && radix == 1) {
      move_terms(pass);
    } else if (HAS_SUMS != 0 && !is_done) {
      pass_by_sums(pass, radix);
    }
    if (!pass.is_last) barrier();
    pass.span *= radix;
    pass.is_first = false;
  }
}
