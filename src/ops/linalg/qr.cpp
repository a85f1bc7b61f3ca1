// Householder reflections: finding them, and applying many at once through matrix products.
#include <algorithm>
#include <limits>

#include "ops/index/rearrange.h"
#include "ops/linalg/blocks.h"
#include "ops/pointwise/table.h"

namespace keel::ops {
namespace {

const codegen::Formula& kMultiply = formula("mul");

// Wider blocks make better products, but their triangle costs the square of the width.
constexpr int64_t kWidestBlock = 128;

int64_t count_of(const Reflectors& q) { return q.tau.sizes[1]; }

Reflectors part_of(const Reflectors& q, int64_t first, int64_t count) {
  return {first_columns(corner_from(q.vectors, first), count), q.tau.narrow(1, first, count)};
}

// With D = diag(tau) and S the part of adjoint(V) * V above the diagonal,
//   Q = I - V * inverse(I + D * S) * D * adjoint(V).
// For adjoint(Q), D is conjugated and S is the part below.
void reflect_block(runtime::Stream& stream, const Reflectors& q, const View& c, bool adjoint) {
  if (c.numel() == 0) return;
  const int64_t count = count_of(q);
  const runtime::Scratch whole = stream.scratch(c.dtype, {batch_of(c), count, rows_of(c)});
  const View v = whole.view().transpose(1, 2);
  keep_diagonals(stream, v.as_bits(), q.vectors.as_bits(), 1, std::numeric_limits<int64_t>::min(),
                 -1);
  stream.fill({v.data, v.dtype, {batch_of(v), count}, {v.strides[0], rows_of(v) + 1}}, 1);

  const Conjugate conjugate_v(stream, v);
  const Conjugate conjugate_tau(stream, q.tau);
  const View weights = (adjoint ? conjugate_tau.view() : q.tau).unsqueeze(2);
  const auto projection_of = [&](const View& matrix) {
    runtime::Scratch result = stream.scratch(c.dtype, {batch_of(c), count, columns_of(matrix)});
    const View& view = result.view();
    store_product(stream, conjugate_v.adjoint(), matrix, view);
    stream.map(kMultiply, view.dtype, view, {view, weights.expand(view.sizes)});
    return result;
  };
  const runtime::Scratch projection = projection_of(c);
  solve_triangular(stream, {.matrix = projection_of(v).view(), .upper = !adjoint, .unit = true},
                   projection.view());
  subtract_product(stream, v, projection.view(), c);
}

void factor_panel(runtime::Stream& stream, const Panel& panel, const Reflectors& q) {
  const View& a = q.vectors;
  runtime::Launch launch = stream.launch(panel.variant("ops/linalg/qr.comp"));
  bind_in_place(launch, a);
  launch.writes(q.tau).u32(q.tau.strides[0]).u32(rows_of(a)).u32(columns_of(a));
  launch.cost(cost_of(2 * a.numel() * columns_of(a), a.dtype)).dispatch(batch_of(a));
}

}  // namespace

void factor_qr(runtime::Stream& stream, const Reflectors& q) {
  for (Reflectors rest = q; rest.tau.numel() > 0;) {
    const View a = rest.vectors;
    const Panel panel(stream, a);
    if (columns_of(a) <= panel.width) return factor_panel(stream, panel, rest);
    const int64_t count =
        std::min({half_of(columns_of(a), panel.width), kWidestBlock, count_of(rest)});
    const Reflectors left = part_of(rest, 0, count);
    factor_qr(stream, left);
    reflect_block(stream, left, columns_from(a, count), true);
    rest = {corner_from(a, count), rest.tau.narrow(1, count, count_of(rest) - count)};
  }
}

void reflect(runtime::Stream& stream, const Reflectors& q, const View& c, bool adjoint) {
  const int64_t blocks = ceil_div(count_of(q), kWidestBlock);
  for (int64_t i = 0; i < blocks; ++i) {
    const int64_t first = (adjoint ? i : blocks - 1 - i) * kWidestBlock;
    reflect_block(stream, part_of(q, first, std::min(kWidestBlock, count_of(q) - first)),
                  rows_from(c, first), adjoint);
  }
}

}  // namespace keel::ops
