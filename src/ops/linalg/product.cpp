// Matrix products in each type that has factorizations.
#include <algorithm>

#include "ops/linalg/blocks.h"
#include "ops/matmul/matmul.h"

namespace keel::ops {
namespace {

constexpr int64_t kThreads = 128;
// A thread adds up at most this many terms in one dispatch, which bounds its time and its error.
constexpr int64_t kLongestSum = 1024;
// From this many terms in each matrix, four tiled real products beat one untiled complex one.
constexpr int64_t kFewestTiledTerms = int64_t{1} << 18U;

View part_of(const View& matrix, int64_t part) {
  View view = matrix;
  view.dtype = part_type(matrix.dtype);
  view.data = matrix.data + (part * size_of(view.dtype));
  for (int64_t& stride : view.strides) stride *= 2;
  return view;
}

void multiply_reals(runtime::Stream& stream, const View& a, const View& b, const View& c,
                    bool accumulates, bool subtracts) {
  ProductOutput output{.target = c, .alpha = subtracts ? -1.0 : 1.0};
  if (accumulates) output.addend = c;
  matmul(stream, a, b, output);
}

void multiply_by_parts(runtime::Stream& stream, const View& a, const View& b, const View& c,
                       bool subtracts) {
  for (const int64_t part : {0, 1}) {
    const View target = part_of(c, part);
    multiply_reals(stream, part_of(a, 0), part_of(b, part), target, subtracts, subtracts);
    multiply_reals(stream, part_of(a, 1), part_of(b, 1 - part), target, true,
                   subtracts == (part == 1));
  }
}

void multiply_untiled(runtime::Stream& stream, const View& a, const View& b, const View& c,
                      bool subtracts) {
  for (int64_t first = 0; first < std::max<int64_t>(columns_of(a), 1); first += kLongestSum) {
    const int64_t depth = std::min(kLongestSum, columns_of(a) - first);
    const bool accumulates = subtracts || first > 0;
    runtime::Launch launch =
        stream.launch(codegen::Variant("ops/linalg/product.comp", kThreads).dtype("X", c.dtype));
    bind_input(launch, a.narrow(2, first, depth));
    bind_input(launch, b.narrow(1, first, depth));
    accumulates ? bind_in_place(launch, c) : bind_result(launch, c);
    launch.u32(c.numel()).divisor(columns_of(c)).divisor(rows_of(c)).u32(depth);
    launch.u32(accumulates).u32(subtracts).cost(cost_of(c.numel() * depth, c.dtype));
    launch.dispatch(ceil_div(c.numel(), kThreads));
  }
}

void multiply_into(runtime::Stream& stream, const View& a, const View& b, const View& c,
                   bool subtracts) {
  if (c.numel() == 0) return;
  const bool large = rows_of(c) * columns_of(c) * columns_of(a) >= kFewestTiledTerms;
  if (c.dtype == DType::F32) {
    multiply_reals(stream, a, b, c, subtracts, subtracts);
  } else if (c.dtype == DType::C64 && large) {
    multiply_by_parts(stream, a, b, c, subtracts);
  } else {
    multiply_untiled(stream, a, b, c, subtracts);
  }
}

}  // namespace

void store_product(runtime::Stream& stream, const View& a, const View& b, const View& c) {
  multiply_into(stream, a, b, c, false);
}

void subtract_product(runtime::Stream& stream, const View& a, const View& b, const View& c) {
  multiply_into(stream, a, b, c, true);
}

}  // namespace keel::ops
