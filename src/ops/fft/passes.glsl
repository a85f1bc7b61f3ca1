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

// For any radix: each thread adds up the terms of its own results. It is never first or last.
void pass_by_sums(Pass pass, uint radix) {
  const uint stride = args.size / radix;
  const uint count = pass.rows * args.size;
  Number sums[CAPACITY / WORKGROUP_SIZE];
  for (uint share = 0, i = THREAD; i < count; ++share, i += WORKGROUP_SIZE) {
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
  for (uint share = 0, i = THREAD; i < count; ++share, i += WORKGROUP_SIZE) {
    ELEMENT(i / args.size, i % args.size) = sums[share];
  }
}

// Code for a CPU or for software arithmetic would take seconds to compile if it were unrolled.
#if IS_SOFTWARE || IS_DOUBLE
#define UNROLLED [[dont_unroll]]
#else
#define UNROLLED [[unroll]]
#endif

#if !IS_DOUBLE
#include "ops/fft/butterflies.glsl"
#endif

// The radices that this kernel has are the bits of RADICES.
#define R 1
#include "ops/fft/pass.glsl"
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
    const bool is_done = try_pass1(pass, radix) || try_pass2(pass, radix) ||
                         try_pass3(pass, radix) || try_pass4(pass, radix) ||
                         try_pass5(pass, radix) || try_pass8(pass, radix) ||
                         try_pass16(pass, radix);
    if (HAS_SUMS != 0 && !is_done) pass_by_sums(pass, radix);
    if (!pass.is_last) barrier();
    pass.span *= radix;
    pass.is_first = false;
  }
}
