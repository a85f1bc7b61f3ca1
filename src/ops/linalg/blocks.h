// What the factorizations share: parts of matrices, products, and kernels for blocks.
#pragma once

#include <cstdint>
#include <optional>

#include "ops/linalg/linalg.h"

namespace keel::ops {

inline int64_t batch_of(const View& matrix) { return matrix.sizes[0]; }
inline int64_t rows_of(const View& matrix) { return matrix.sizes[1]; }
inline int64_t columns_of(const View& matrix) { return matrix.sizes[2]; }

inline View first_rows(const View& matrix, int64_t count) { return matrix.narrow(1, 0, count); }
inline View first_columns(const View& matrix, int64_t count) { return matrix.narrow(2, 0, count); }
inline View rows_from(const View& matrix, int64_t first) {
  return matrix.narrow(1, first, rows_of(matrix) - first);
}
inline View columns_from(const View& matrix, int64_t first) {
  return matrix.narrow(2, first, columns_of(matrix) - first);
}
// What lies below and to the right of that element of the diagonal, and the element itself.
inline View corner_from(const View& matrix, int64_t first) {
  return columns_from(rows_from(matrix, first), first);
}

// About half of `size`, in whole blocks.
inline int64_t half_of(int64_t size, int64_t block) { return round_up(ceil_div(size, 2), block); }

// A matrix's complex conjugate: a copy, unless it is real.
class Conjugate {
 public:
  Conjugate(runtime::Stream& stream, const View& matrix);

  const View& view() const { return copy_ ? copy_->view() : matrix_; }
  View adjoint() const { return view().transpose(1, 2); }

 private:
  View matrix_;
  std::optional<runtime::Scratch> copy_;
};

// c -= a * b.
void subtract_product(runtime::Stream& stream, const View& a, const View& b, const View& c);

// The side of the largest square that a workgroup keeps in shared memory, beside half of another.
int64_t largest_side(DType dtype);

// The side of the square that is kept for a block of `size`.
int64_t side_for(DType dtype, int64_t size);
// `shader` for squares of that SIDE.
codegen::Variant square_variant(const runtime::Stream& stream, const char* shader, DType dtype,
                                int64_t side);

// How ops/linalg/panel.glsl factors the first columns of a matrix in one workgroup.
struct Panel {
  Panel(const runtime::Stream& stream, const View& matrix);

  codegen::Variant variant(const char* shader) const;

  DType dtype;
  bool in_shared_memory;
  int64_t capacity;  // in columns
  int64_t width;     // the most columns to give it, which is fewer for a very tall matrix
  int64_t threads;
};

// These append a `Matrix` of ops/linalg/matrix.glsl.
void bind_input(runtime::Launch& launch, const View& matrix);
void bind_result(runtime::Launch& launch, const View& matrix);
void bind_in_place(runtime::Launch& launch, const View& matrix);

// The cost of `terms` multiply-adds in these kernels.
double cost_of(int64_t terms, DType dtype);

}  // namespace keel::ops
