// Stockham's passes over the rows in shared memory. A pass turns transforms of length `span` into
// ones of span * radix, and leaves them in order, so no digits need reversing.

shared Number elements[CAPACITY];

// Scrambled, so that a stride that is a power of two still reaches every bank.
#define ELEMENT(i) elements[(i) ^ ((i) >> 4 ^ (i) >> 8) & 15u]

// n / d, from 1.0 / d. It is exact for numbers as small as these.
uint small_quotient(uint n, float inverse) { return uint((float(n) + 0.5) * inverse); }

// For any radix: each thread adds up the terms of its own results.
void pass_by_sums(uint radix, uint span, uint count) {
  const uint stride = args.size / radix;
  Number sums[CAPACITY / WORKGROUP_SIZE];
  for (uint share = 0, i = THREAD; i < count; ++share, i += WORKGROUP_SIZE) {
    const uint place = i % args.size;
    const uint within = place % (span * radix);
    const uint first = i - place + (place - within) / radix + within % span;
    const uint turn = within * (stride / span);
    Number sum = ELEMENT(first);
    for (uint r = 1; r < radix; ++r) {
      sum = n_fma(ELEMENT(first + r * stride), LOAD(X, args.table, r * turn % args.size), sum);
    }
    sums[share] = sum;
  }
  barrier();
  for (uint share = 0, i = THREAD; i < count; ++share, i += WORKGROUP_SIZE)
    ELEMENT(i) = sums[share];
}

#if !IS_DOUBLE
vec2 turned(vec2 z, vec2 root) {
  return vec2(fma(z.x, root.x, -z.y * root.y), fma(z.x, root.y, z.y * root.x));
}

void butterfly(inout vec2 a, inout vec2 b) {
  const vec2 difference = a - b;
  a += b;
  b = difference;
}

void transform(inout vec2 v[2]) { butterfly(v[0], v[1]); }

void transform(inout vec2 v[4]) {
  const vec2 even = v[0] + v[2], odd = v[1] + v[3];
  const vec2 along = v[0] - v[2], across = v[1] - v[3];
  const vec2 quarter = vec2(across.y, -across.x);
  v = vec2[4](even + odd, along + quarter, even - odd, along - quarter);
}

void transform(inout vec2 v[8]) {
  const float HALF_ROOT = 0.70710678118654752;
  vec2 even[4] = {v[0], v[2], v[4], v[6]};
  vec2 odd[4] = {v[1], v[3], v[5], v[7]};
  transform(even);
  transform(odd);
  odd[1] = vec2(odd[1].x + odd[1].y, odd[1].y - odd[1].x) * HALF_ROOT;
  odd[2] = vec2(odd[2].y, -odd[2].x);
  odd[3] = vec2(odd[3].y - odd[3].x, -odd[3].x - odd[3].y) * HALF_ROOT;
  [[unroll]] for (uint q = 0; q < 4; ++q) {
    v[q] = even[q] + odd[q];
    v[q + 4] = even[q] - odd[q];
  }
}

// glslang works these out, in double precision.
#define ROOT(k, n) vec2(cos(2.0 * M_PI * k / n), sin(2.0 * M_PI * k / n))
const vec2 ROOTS3[3] = {ROOT(0, 3), ROOT(1, 3), ROOT(2, 3)};
const vec2 ROOTS5[5] = {ROOT(0, 5), ROOT(1, 5), ROOT(2, 5), ROOT(3, 5), ROOT(4, 5)};

// Terms m and R - m share their cosine and sine, and so do results q and R - q.
#define DEFINE_ODD_TRANSFORM(R)                               \
  void transform(inout vec2 v[R]) {                           \
    vec2 terms[R] = v;                                        \
    [[unroll]] for (uint m = 1; m <= R / 2; ++m) {            \
      butterfly(terms[m], terms[R - m]);                      \
      v[0] += terms[m];                                       \
    }                                                         \
    [[unroll]] for (uint q = 1; q <= R / 2; ++q) {            \
      vec2 even = terms[0], odd = vec2(0.0);                  \
      [[unroll]] for (uint m = 1; m <= R / 2; ++m) {          \
        even = fma(terms[m], ROOTS##R[m * q % R].xx, even);   \
        odd = fma(terms[R - m], ROOTS##R[m * q % R].yy, odd); \
      }                                                       \
      v[q] = even + vec2(odd.y, -odd.x);                      \
      v[R - q] = even - vec2(odd.y, -odd.x);                  \
    }                                                         \
  }
DEFINE_ODD_TRANSFORM(3)
DEFINE_ODD_TRANSFORM(5)

// Each thread keeps its butterflies in registers while all wait, so one buffer is enough.
#define DEFINE_PASS(R)                                                                         \
  void pass##R(uint span, uint count) {                                                        \
    const uint SHARES = (CAPACITY / R + WORKGROUP_SIZE - 1) / WORKGROUP_SIZE;                  \
    const uint stride = args.size / R;                                                         \
    const vec2 inverses = 1.0 / vec2(stride, span);                                            \
    vec2 v[SHARES][R];                                                                         \
    uint targets[SHARES];                                                                      \
    [[unroll]] for (uint share = 0; share < SHARES; ++share) {                                 \
      const uint i = share * WORKGROUP_SIZE + THREAD;                                          \
      if (i * R < count) {                                                                     \
        const uint first = i + small_quotient(i, inverses.x) * stride * (R - 1);               \
        const uint k = i - small_quotient(i, inverses.y) * span;                               \
        targets[share] = (i - k) * R + k;                                                      \
        [[unroll]] for (uint r = 0; r < R; ++r)                                                \
          v[share][r] = ELEMENT(first + r * stride);                                           \
        if (span > 1) {                                                                        \
          [[unroll]] for (uint r = 1; r < R; ++r) {                                            \
            v[share][r] = turned(v[share][r], load_c64(args.table, args.size + r * span + k)); \
          }                                                                                    \
        }                                                                                      \
        transform(v[share]);                                                                   \
      }                                                                                        \
    }                                                                                          \
    barrier();                                                                                 \
    [[unroll]] for (uint share = 0; share < SHARES; ++share) {                                 \
      if ((share * WORKGROUP_SIZE + THREAD) * R < count) {                                     \
        [[unroll]] for (uint r = 0; r < R; ++r)                                                \
          ELEMENT(targets[share] + r * span) = v[share][r];                                    \
      }                                                                                        \
    }                                                                                          \
  }
DEFINE_PASS(2)
DEFINE_PASS(3)
DEFINE_PASS(4)
DEFINE_PASS(5)
DEFINE_PASS(8)
#endif

// Transforms the first `count` elements, which are whole rows.
void run_passes(uint count) {
  uint span = 1;
  for (uint64_t radices = args.radices; radices != 0; radices >>= 8) {
    const uint radix = first_radix(radices);
    barrier();
#if IS_DOUBLE
    pass_by_sums(radix, span, count);
#else
    if (radix == 8) pass8(span, count);
    if (radix == 4) pass4(span, count);
    if (radix == 2) pass2(span, count);
#if HAS_ODD_RADIX
    if (radix == 3) pass3(span, count);
    if (radix == 5) pass5(span, count);
    if (radix == 7 || radix > 8) pass_by_sums(radix, span, count);
#endif
#endif
    span *= radix;
  }
  barrier();
}
