// Triangular solves and Cholesky's factorization. Both halve the matrix until a workgroup can hold
// it, so nearly all the arithmetic is in matrix products.
#include <algorithm>

#include "ops/linalg/blocks.h"

namespace keel::ops {
namespace {

void solve_block(runtime::Stream& stream, const Triangle& triangle, const View& b) {
  const int64_t size = rows_of(b);
  const int64_t side = side_for(b.dtype, size);
  const int64_t strip = std::min(side, largest_side(b.dtype) / 2);
  const int64_t strips = ceil_div(columns_of(b), strip);
  runtime::Launch launch = stream.launch(
      square_variant(stream, "ops/linalg/triangular.comp", b.dtype, side).define("STRIP", strip));
  bind_input(launch, triangle.matrix);
  bind_in_place(launch, b);
  launch.u32(size).u32(columns_of(b)).divisor(strips).u32(triangle.upper).u32(triangle.unit);
  launch.cost(cost_of(b.numel() * size / 2, b.dtype)).dispatch(batch_of(b) * strips);
}

void factor_block(runtime::Stream& stream, const View& a, const View& info, int64_t first) {
  runtime::Launch launch = stream.launch(
      square_variant(stream, "ops/linalg/cholesky.comp", a.dtype, side_for(a.dtype, rows_of(a))));
  bind_in_place(launch, a);
  (first == 0 ? launch.writes(info) : launch.updates(info)).u32(rows_of(a)).u32(first);
  launch.cost(cost_of(a.numel() * rows_of(a) / 4, a.dtype)).dispatch(batch_of(a));
}

// `columns` start at element `first` of the diagonal, and go down to the last row.
void factor_columns(runtime::Stream& stream, const View& columns, const View& info, int64_t first) {
  const int64_t count = columns_of(columns);
  const int64_t side = largest_side(columns.dtype);
  if (count <= side) {
    const View square = first_rows(columns, count);
    factor_block(stream, square, info, first);
    if (rows_of(columns) == count) return;
    solve_block(stream, {Conjugate(stream, square).view()},
                rows_from(columns, count).transpose(1, 2));
    return;
  }
  const int64_t half = half_of(count, side);
  factor_columns(stream, first_columns(columns, half), info, first);
  const View below = rows_from(first_columns(columns, half), half);
  const View rest = corner_from(columns, half);
  subtract_product(stream, below, Conjugate(stream, first_rows(below, count - half)).adjoint(),
                   rest);
  factor_columns(stream, rest, info, first + half);
}

}  // namespace

void solve_triangular(runtime::Stream& stream, const Triangle& triangle, const View& b) {
  if (b.numel() == 0) return;
  const int64_t size = rows_of(b);
  const int64_t side = largest_side(b.dtype);
  if (size <= side) return solve_block(stream, triangle, b);

  struct Range {
    int64_t start;
    int64_t length;
  };
  const int64_t half = half_of(size, side);
  Range early{0, half};
  Range late{half, size - half};
  if (triangle.upper) std::swap(early, late);
  const auto part_of_b = [&](Range rows) { return b.narrow(1, rows.start, rows.length); };
  const auto block = [&](Range rows, Range columns) {
    return triangle.matrix.narrow(1, rows.start, rows.length)
        .narrow(2, columns.start, columns.length);
  };
  solve_triangular(stream, {block(early, early), triangle.upper, triangle.unit}, part_of_b(early));
  subtract_product(stream, block(late, early), part_of_b(early), part_of_b(late));
  solve_triangular(stream, {block(late, late), triangle.upper, triangle.unit}, part_of_b(late));
}

void factor_cholesky(runtime::Stream& stream, const View& a, const View& info) {
  if (a.numel() == 0) return stream.fill(info, 0);
  factor_columns(stream, a, info, 0);
}

}  // namespace keel::ops
