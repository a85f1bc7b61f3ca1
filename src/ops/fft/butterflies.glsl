// Transforms of a few fp32 terms, in registers.

vec2 turned(vec2 z, vec2 root) {
  return vec2(fma(z.x, root.x, -z.y * root.y), fma(z.x, root.y, z.y * root.x));
}

vec2 quarter_turned(vec2 z) { return vec2(z.y, -z.x); }

void butterfly(inout vec2 a, inout vec2 b) {
  const vec2 difference = a - b;
  a += b;
  b = difference;
}

void transform(inout vec2 v[2]) { butterfly(v[0], v[1]); }

void transform(inout vec2 v[4]) {
  const vec2 even = v[0] + v[2], odd = v[1] + v[3];
  const vec2 along = v[0] - v[2], across = v[1] - v[3];
  const vec2 quarter = quarter_turned(across);
  v = vec2[4](even + odd, along + quarter, even - odd, along - quarter);
}

void transform(inout vec2 v[8]) {
  const float HALF_ROOT = 0.70710678118654752;
  vec2 even[4] = {v[0], v[2], v[4], v[6]};
  vec2 odd[4] = {v[1], v[3], v[5], v[7]};
  transform(even);
  transform(odd);
  odd[1] = vec2(odd[1].x + odd[1].y, odd[1].y - odd[1].x) * HALF_ROOT;
  odd[2] = quarter_turned(odd[2]);
  odd[3] = vec2(odd[3].y - odd[3].x, -odd[3].x - odd[3].y) * HALF_ROOT;
  [[unroll]] for (uint q = 0; q < 4; ++q) {
    v[q] = even[q] + odd[q];
    v[q + 4] = even[q] - odd[q];
  }
}

// glslang works these out, in double precision.
#define ROOT(k, n) vec2(cos(2.0 * M_PI * k / n), sin(2.0 * M_PI * k / n))

// Four transforms of four, down the columns and then along the rows.
void transform(inout vec2 v[16]) {
  vec2 columns[4][4];
  [[unroll]] for (uint c = 0; c < 4; ++c) {
    columns[c] = vec2[4](v[c], v[c + 4], v[c + 8], v[c + 12]);
    transform(columns[c]);
  }
  const vec2 ROOTS[10] = {ROOT(0, 16),  ROOT(-1, 16), ROOT(-2, 16), ROOT(-3, 16), ROOT(-4, 16),
                          ROOT(-5, 16), ROOT(-6, 16), ROOT(-7, 16), ROOT(-8, 16), ROOT(-9, 16)};
  [[unroll]] for (uint q = 0; q < 4; ++q) {
    vec2 row[4];
    [[unroll]] for (uint c = 0; c < 4; ++c) {
      const vec2 z = columns[c][q];
      row[c] = c * q == 0 ? z : c * q == 4 ? quarter_turned(z) : turned(z, ROOTS[c * q]);
    }
    transform(row);
    [[unroll]] for (uint c = 0; c < 4; ++c)
      v[q + 4 * c] = row[c];
  }
}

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
      v[q] = even + quarter_turned(odd);                      \
      v[R - q] = even - quarter_turned(odd);                  \
    }                                                         \
  }
DEFINE_ODD_TRANSFORM(3)
DEFINE_ODD_TRANSFORM(5)
