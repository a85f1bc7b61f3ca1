// Dense factorizations, in place. A matrix is a view of [batch, rows, columns] with any strides.
// Its type is fp32, float64 or a complex one. An `info` is contiguous int32 of [batch], with
// LAPACK's meaning.
#pragma once

#include <cstdint>

#include "memory/view.h"
#include "runtime/stream.h"

namespace keel::ops {

// c = a * b, in full precision.
void store_product(runtime::Stream& stream, const View& a, const View& b, const View& c);

// One half of a square matrix. The other is not read, nor is a unit diagonal.
struct Triangle {
  View matrix;
  bool upper = false;
  bool unit = false;
};

// b = inverse(triangle) * b.
void solve_triangular(runtime::Stream& stream, const Triangle& triangle, const View& b);

// Replaces the lower half by L, where a = L * adjoint(L). The upper half is left undefined.
void factor_cholesky(runtime::Stream& stream, const View& a, const View& info);

// Replaces `a` by U, and below the diagonal by L. `pivots` are int32 of [batch, min(rows,
// columns)]: step i swapped row i with row pivots[i] - 1.
void factor_lu(runtime::Stream& stream, const View& a, const View& pivots, const View& info,
               bool pivoting);

// Makes those swaps in `a`, which may have any type, or with `undo` takes them back.
void swap_rows(runtime::Stream& stream, const View& a, const View& pivots, bool undo);

// The unitary matrix Q that is the product of the reflections I - tau[i] * v[i] * adjoint(v[i]).
struct Reflectors {
  View vectors;  // column i holds v[i] below the diagonal; it is 1 on the diagonal and 0 above
  View tau;      // [batch, count]
};

// Replaces the matrix `q.vectors` by R, and below the diagonal by the reflectors of Q.
void factor_qr(runtime::Stream& stream, const Reflectors& q);

// c = Q * c, or adjoint(Q) * c.
void reflect(runtime::Stream& stream, const Reflectors& q, const View& c, bool adjoint);

enum class Goal : uint8_t { Diagonal, OrthogonalColumns };

// Rotates the columns of `a` until its leading square, whose largest element is about 1, meets the
// goal. For Diagonal that square is Hermitian, and its rows are rotated too. The rows below it
// follow along, so an identity there collects the rotation. This waits for the device after each
// sweep, and leaves 1 in the `info` of a matrix that did not converge.
void rotate_until(runtime::Stream& stream, Goal goal, const View& a, const View& info);

}  // namespace keel::ops
