// Products with quantized weights: PyTorch's own, and those of NF4 and FP4.
#include <ATen/ops/bitwise_left_shift.h>
#include <ATen/ops/bitwise_right_shift.h>
#include <ATen/ops/cat.h>

#include <bit>

#include "aten/common/registry.h"
#include "aten/quant/operands.h"
#include "ops/quant/weights.h"

namespace keel::aten {
namespace {

using OptionalTensor = std::optional<Tensor>;

// Kernels index in 32 bits, so more go in parts. Those of a multiple of 8 rows stay aligned.
constexpr int64_t kMostElements = 2 * kGiB;

bool is_power_of_two(int64_t value) {
  return value > 0 && std::has_single_bit(static_cast<uint64_t>(value));
}

void check_block_size(int64_t size) {
  TORCH_CHECK(size >= 32 && is_power_of_two(size),
              "keel: 4-bit weights need blocks of a power of two from 32, not ", size);
}

// [..., k] by the transposed weights if `forward`, and otherwise by the weights.
Tensor multiply(const Tensor& input, const ops::Weights& weights, bool forward,
                const OptionalTensor& bias = std::nullopt) {
  const int64_t k = forward ? weights.columns : weights.rows;
  const int64_t n = forward ? weights.rows : weights.columns;
  check_real("the input of a quantized product", input.scalar_type());
  TORCH_CHECK(input.dim() > 0 && input.size(-1) == k, "keel: an input of shape ", input.sizes(),
              " does not fit quantized weights of shape [", weights.rows, ", ", weights.columns,
              "]: its last size must be ", k);
  if (bias) check_array("the bias", *bias, input.scalar_type(), n);
  at::DimVector shape(input.sizes());
  shape.back() = n;
  Tensor result = input.new_empty(shape);
  if (result.numel() == 0) return result;
  if (k == 0) return bias ? result.copy_(bias->flatten()) : result.zero_();

  const int64_t m = input.numel() / k;
  const Tensor rows = aligned(input);
  const Tensor addend = bias ? aligned(*bias) : Tensor();
  const auto shaped = [](const Tensor& tensor, const Dims& sizes) {
    const View view = view_of(tensor);
    return View::contiguous(view.data, view.dtype, sizes);
  };
  const int64_t most_rows = std::max<int64_t>(kMostElements / std::max(n, k) / 8 * 8, 8);
  for (int64_t first = 0; first < m; first += most_rows) {
    const int64_t count = std::min(m - first, most_rows);
    ops::ProductOutput output{.target = shaped(result, {1, m, n}).narrow(1, first, count)};
    if (bias) output.addend = shaped(addend, {n}).expand({1, count, n});
    (forward ? ops::multiply_forward : ops::multiply_backward)(
        stream_of(input), shaped(rows, {1, m, k}).narrow(1, first, count), weights, output);
  }
  return result;
}

// With the last three, `scales` are 8-bit codes: see ops::NestedScales.
Tensor multiply_4bit(const Tensor& input, const Tensor& codes, at::IntArrayRef shape,
                     const Tensor& scales, const Tensor& table, int64_t block_size, bool forward,
                     const OptionalTensor& bias, const OptionalTensor& outer_scales,
                     const OptionalTensor& scale_table, const OptionalTensor& scale_offset) {
  TORCH_CHECK(shape.size() == 2 && shape[0] >= 0 && shape[1] >= 0,
              "keel: quantized weights must be a matrix, not of shape ", shape);
  check_block_size(block_size);
  const int64_t count = to_u32(int64_t{to_u32(shape[0])} * to_u32(shape[1]));
  const int64_t blocks = ceil_div(count, block_size);
  check_array("the scales", scales, outer_scales ? at::kByte : at::kFloat, blocks);
  check_array("the table", table, at::kFloat, 16);
  // Copies must outlive the launch.
  c10::SmallVector<Tensor, 6> held;
  const auto hold = [&](const Tensor& tensor) {
    return view_of(held.emplace_back(aligned(tensor)));
  };
  ops::Weights weights{.rows = shape[0],
                       .columns = shape[1],
                       .codes = hold(leading_bytes("the codes", codes, ceil_div(count, 2))),
                       .scales = hold(scales),
                       .block_size = block_size,
                       .table = hold(table)};
  if (outer_scales) {
    TORCH_CHECK(scale_table && scale_offset, "keel: nested scales need a table and an offset");
    check_array("the scales' scales", *outer_scales, at::kFloat,
                ceil_div(blocks, ops::kNestedBlockSize));
    check_array("the scales' table", *scale_table, at::kFloat, 256);
    check_array("the scales' offset", *scale_offset, at::kFloat, 1);
    weights.nested = {hold(*outer_scales), hold(*scale_table), hold(*scale_offset)};
  }
  return multiply(input, weights, forward, bias);
}

Tensor multiply_8bit(const Tensor& input, const Tensor& codes, const Tensor& scales, bool forward) {
  TORCH_CHECK(codes.dim() == 2 && codes.scalar_type() == at::kChar,
              "keel: 8-bit weights must be an int8 matrix, not ", codes.scalar_type(), " of shape ",
              codes.sizes());
  check_real("the scales", scales.scalar_type());
  check_array("the scales", scales, scales.scalar_type(), codes.size(0));
  return multiply(input,
                  {.format = ops::WeightFormat::Bytes,
                   .rows = codes.size(0),
                   .columns = codes.size(1),
                   .codes = view_of(aligned(codes)),
                   .scales = view_of(aligned(scales))},
                  forward);
}

Tensor int8pack_mm(const Tensor& input, const Tensor& codes, const Tensor& scales) {
  TORCH_CHECK(input.dim() == 2 && scales.dim() == 1,
              "_weight_int8pack_mm: expected a 2D input and 1D scales, but got ", input.sizes(),
              " and ", scales.sizes());
  return multiply_8bit(input, codes, scales, true);
}

// The layout is CUDA's, so that packed checkpoints move between the two. Of each 32 columns, word t
// has the codes 8j + 2t at bit 4j, and their neighbours 16 bits further up.
Tensor pack_int4(const Tensor& pairs, int64_t inner_k_tiles) {
  TORCH_CHECK(pairs.dim() == 2 && pairs.scalar_type() == at::kByte,
              "_convert_weight_to_int4pack: expected a uint8 matrix, but got ", pairs.scalar_type(),
              " of shape ", pairs.sizes());
  TORCH_CHECK(inner_k_tiles == 2 || inner_k_tiles == 4 || inner_k_tiles == 8,
              "_convert_weight_to_int4pack: innerKTiles must be 2, 4 or 8, not ", inner_k_tiles);
  TORCH_CHECK(pairs.size(0) % 8 == 0 && pairs.size(1) % (8 * inner_k_tiles) == 0,
              "_convert_weight_to_int4pack: the sizes ", pairs.sizes(),
              " must be multiples of 8 and ", 8 * inner_k_tiles);
  const int64_t bands = pairs.size(0) / 8;
  const int64_t slabs = pairs.size(1) / (8 * inner_k_tiles);
  const int64_t words = inner_k_tiles / 2;
  // [band, slab, row, t, word, j / 2, j % 2]
  const Tensor ordered =
      pairs.reshape({bands, 8, slabs, words, 2, 2, 4}).permute({0, 2, 1, 6, 3, 4, 5});
  const Tensor low = ordered.select(-1, 0);
  const Tensor high = ordered.select(-1, 1);
  const Tensor firsts = at::bitwise_right_shift(low, 4).bitwise_or(high.bitwise_and(0xf0));
  const Tensor seconds = low.bitwise_and(0x0f).bitwise_or(at::bitwise_left_shift(high, 4));
  return at::cat({firsts, seconds}, -1).contiguous().view(at::kInt).view({bands, slabs, 32, words});
}

Tensor int4pack_mm(const Tensor& input, const Tensor& codes, int64_t group_size,
                   const Tensor& scales) {
  TORCH_CHECK(input.dim() == 2, "_weight_int4pack_mm: expected a 2D input, but got ",
              input.sizes());
  TORCH_CHECK(codes.scalar_type() == at::kInt && codes.dim() == 4 && codes.size(2) == 32 &&
                  is_power_of_two(codes.size(3)),
              "_weight_int4pack_mm: expected weights from _convert_weight_to_int4pack, but got ",
              codes.scalar_type(), " of shape ", codes.sizes());
  check_block_size(group_size);
  check_real("the scales and zeros", scales.scalar_type());
  const int64_t rows = 8 * codes.size(0);
  const int64_t columns = 32 * codes.size(1) * codes.size(3);
  const std::array<int64_t, 3> expected{columns / group_size, rows, 2};
  TORCH_CHECK(columns % group_size == 0 && scales.sizes() == at::IntArrayRef(expected),
              "_weight_int4pack_mm: weights of shape [", rows, ", ", columns, "] in groups of ",
              group_size, " do not fit scales and zeros of shape ", scales.sizes());
  return multiply(input,
                  {.format = ops::WeightFormat::Affine,
                   .rows = rows,
                   .columns = columns,
                   .codes = view_of(aligned(codes)),
                   .scales = view_of(aligned(scales)),
                   .block_size = group_size,
                   .words = codes.size(3)},
                  true);
}

Tensor with_last_size(const Tensor& input, const c10::SymInt& size) {
  std::vector<c10::SymInt> shape = input.sym_sizes().vec();
  TORCH_CHECK(!shape.empty(), "keel: the input of a quantized product needs a dimension");
  shape.back() = size;
  return input.new_empty_symint(shape);
}

Tensor multiply_4bit_meta(const Tensor& input, const Tensor& /*codes*/, c10::SymIntArrayRef shape,
                          const Tensor& /*scales*/, const Tensor& /*table*/, int64_t /*block_size*/,
                          bool forward, const OptionalTensor& /*bias*/,
                          const OptionalTensor& /*outer_scales*/,
                          const OptionalTensor& /*scale_table*/,
                          const OptionalTensor& /*scale_offset*/) {
  return with_last_size(input, shape.at(forward ? 0 : 1));
}

Tensor multiply_8bit_meta(const Tensor& input, const Tensor& codes, const Tensor& /*scales*/,
                          bool forward) {
  return with_last_size(input, codes.sym_size(forward ? 0 : 1));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(keel, library) {
  library.def(
      "_multiply_4bit(Tensor input, Tensor codes, SymInt[] shape, Tensor scales, Tensor table, "
      "int block_size, bool transposed, Tensor? bias=None, Tensor? outer_scales=None, "
      "Tensor? scale_table=None, Tensor? scale_offset=None) -> Tensor");
  library.def(
      "_multiply_8bit(Tensor input, Tensor codes, Tensor scales, bool transposed) -> Tensor");
}

TORCH_LIBRARY_IMPL(keel, PrivateUse1, library) {
  // The CPU has no such operators to fall back to, so these refuse other types themselves.
  add_operator(library, "keel::_multiply_4bit", multiply_4bit, {.any_dtype = true});
  add_operator(library, "keel::_multiply_8bit", multiply_8bit, {.any_dtype = true});
}

TORCH_LIBRARY_IMPL(keel, Meta, library) {
  library.impl("_multiply_4bit", multiply_4bit_meta);
  library.impl("_multiply_8bit", multiply_8bit_meta);
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_operator(library, "_convert_weight_to_int4pack", pack_int4, {.any_dtype = true});
  add_operator(library, "_weight_int4pack_mm", int4pack_mm, {.any_dtype = true});
  add_operator(library, "_weight_int8pack_mm", int8pack_mm, {.any_dtype = true});
}

}  // namespace keel::aten
