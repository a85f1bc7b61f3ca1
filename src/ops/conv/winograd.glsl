// The transforms of F(PATCH x PATCH, TAPS x TAPS), by the Toom-Cook construction.
//
// Along one axis, target = A' ((G filter) * (B source)), where * multiplies point by point and '
// transposes. A filter's gradient is G' ((A gradient) * (B source)). The matrices are built from
// constants, so the driver folds them away.

#define ROLE_SOURCE 0  // B
#define ROLE_FILTER 1  // G
#define ROLE_TARGET 2  // A

#define POINTS (PATCH + TAPS - 1)
const uint SIDE = ROLE == ROLE_SOURCE ? POINTS : ROLE == ROLE_FILTER ? TAPS : PATCH;

// The last point is infinity. The others keep the rounding error low, and make A and B exact.
#if POINTS == 4
const float FINITE_POINTS[] = {0, 1, -1};
#elif POINTS == 6
const float FINITE_POINTS[] = {0, 0.625, -0.625, 1.5, -1.5};
#else
const float FINITE_POINTS[] = {0, 1, -1, 0.5, -0.5, 2, -2};
#endif

float matrix[POINTS][SIDE];

// A row of B holds the coefficients of the polynomial whose roots are the other finite points.
void build_source_row(uint row) {
  [[unroll]] for (uint i = 0; i < SIDE; ++i)
    matrix[row][i] = float(i == 0);
  [[unroll]] for (uint other = 0; other + 1 < POINTS; ++other) {
    if (other == row) continue;
    [[unroll]] for (uint i = SIDE - 1; i > 0; --i) {
      matrix[row][i] = matrix[row][i - 1] - FINITE_POINTS[other] * matrix[row][i];
    }
    matrix[row][0] *= -FINITE_POINTS[other];
  }
}

// A row of A holds the powers of its point. G divides them by that polynomial's value there.
void build_power_row(uint row) {
  const float point = FINITE_POINTS[min(row, POINTS - 2)];
  float divisor = 1;
  [[unroll]] for (uint other = 0; other + 1 < POINTS; ++other) {
    if (ROLE == ROLE_FILTER && other != row) divisor *= point - FINITE_POINTS[other];
  }
  float power = 1;
  [[unroll]] for (uint i = 0; i < SIDE; ++i) {
    matrix[row][i] = row + 1 == POINTS ? float(i + 1 == SIDE) : power / divisor;
    power *= point;
  }
}

void build_matrix() {
  [[unroll]] for (uint row = 0; row < POINTS; ++row) {
#if ROLE == ROLE_SOURCE
    build_source_row(row);
#else
    build_power_row(row);
#endif
  }
}

void add_term(inout float sum, float coefficient, float value) {
  if (coefficient != 0) sum = fma(coefficient, value, sum);
}

// A chunk of an image's patches, and their values at the points. A thread takes one patch of one
// channel, and its index is also its place in each point's matrix.
struct Patches {
  Address image;
  Address transformed;
  uvec4 strides;  // of the sample, the channel, y and x
  uvec2 sizes;
  uvec2 starts;
  uint flipped;
  uint channels_innermost;
  uint first;
  uint total;
  uint threads;
  Divisor inner;
  Divisor columns;
  Divisor rows;
};

struct Patch {
  bool exists;
  uint channel;
  uvec2 corner;
  uint offset;  // of the corner
};

Patch locate_patch(Patches p, uint thread) {
  const uint inner = peel(thread, p.inner);
  uint index = p.first + (p.channels_innermost != 0 ? thread : inner);
  Patch found;
  found.exists = index < p.total;
  found.channel = p.channels_innermost != 0 ? inner : thread;
  found.corner.x = p.starts.x + peel(index, p.columns) * PATCH;
  found.corner.y = p.starts.y + peel(index, p.rows) * PATCH;
  found.offset = index * p.strides[0] + found.channel * p.strides[1] +
                 found.corner.y * p.strides[2] + found.corner.x * p.strides[3];
  return found;
}

bool is_in_image(Patches p, Patch at, uint y, uint x) {
  return all(bvec3(at.exists, lessThan(at.corner + uvec2(x, y), p.sizes)));
}

uint image_offset(Patches p, Patch at, uint y, uint x) {
  const uvec2 place = ROLE == ROLE_FILTER && p.flipped != 0 ? SIDE - 1 - uvec2(x, y) : uvec2(x, y);
  return at.offset + place.y * p.strides[2] + place.x * p.strides[3];
}
