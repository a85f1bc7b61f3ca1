// Quantization in blocks, and optimizer steps on such blocks, in bitsandbytes' formats.
#include "ops/quant/blocks.h"

#include <utility>
#include <vector>

#include "aten/common/registry.h"
#include "aten/quant/operands.h"
#include "ops/quant/optimizer.h"

namespace keel::aten {
namespace {

// The bytes that `count` codes take.
int64_t check_format(const Tensor& table, int64_t block_size, int64_t count) {
  const bool is_narrow = table.numel() == 16;
  check_array("a table that is not for 4 bits", table, at::kFloat, is_narrow ? 16 : 256);
  TORCH_CHECK(block_size > 0 && (!is_narrow || block_size % 2 == 0),
              "keel: the block size must be positive, and even for 4 bits, not ", block_size);
  return is_narrow ? ceil_div(count, 2) : count;
}

std::tuple<Tensor, Tensor> quantize(const Tensor& values, const Tensor& table, int64_t block_size) {
  check_real("what is quantized", values.scalar_type());
  const int64_t bytes = check_format(table, block_size, values.numel());
  const Tensor codes = values.new_empty({bytes}, at::kByte);
  const Tensor scales = values.new_empty({ceil_div(values.numel(), block_size)}, at::kFloat);
  ops::quantize(stream_of(values), view_of(values.contiguous()),
                {view_of(codes), view_of(scales), view_of(aligned(table)), block_size});
  return {codes, scales};
}

Tensor dequantize(const Tensor& codes, const Tensor& scales, const Tensor& table,
                  int64_t block_size, at::IntArrayRef shape, at::ScalarType type) {
  check_real("what is dequantized", type);
  const Tensor values = codes.new_empty(shape, type);
  const int64_t bytes = check_format(table, block_size, values.numel());
  check_array("the scales", scales, at::kFloat, ceil_div(values.numel(), block_size));
  ops::dequantize(stream_of(codes),
                  {view_of(leading_bytes("the codes", codes, bytes)), view_of(aligned(scales)),
                   view_of(aligned(table)), block_size},
                  view_of(values));
  return values;
}

// Without scales and tables, the states are fp32.
void blockwise_step(c10::string_view rule, const Tensor& parameter, const Tensor& gradient,
                    at::TensorList states, at::TensorList scales, at::TensorList tables,
                    at::ArrayRef<double> betas, double alpha, double eps, double rate,
                    double weight_decay, double gradient_scale, int64_t step) {
  const at::ScalarType type = parameter.scalar_type();
  const int64_t count = parameter.numel();
  check_real("the parameter", type);
  check_array("the gradient", gradient, type, count);
  const bool coded = !scales.empty();
  TORCH_CHECK(tables.size() == scales.size() && (!coded || scales.size() == states.size()),
              "keel: each 8-bit state needs its scales and its table");
  TORCH_CHECK(betas.size() == 3 && step > 0, "keel: a step needs three betas, and counts from 1");
  // Blocks follow the order of the indices, so a tensor with other strides is updated in a copy.
  std::vector<std::pair<Tensor, Tensor>> copies;
  const auto updated = [&](const char* name, const Tensor& tensor, at::ScalarType its_type,
                           int64_t its_count) {
    check_array(name, tensor, its_type, its_count);
    if (tensor.is_contiguous()) return view_of(tensor);
    return view_of(copies.emplace_back(tensor, tensor.contiguous()).second);
  };
  std::vector<ops::BlockwiseState> views;
  for (size_t i = 0; i < states.size(); ++i) {
    views.push_back(
        {.values = updated("a state", states[i], coded ? at::kByte : at::kFloat, count)});
    if (!coded) continue;
    views[i].scales =
        updated("a state's scales", scales[i], at::kFloat, ceil_div(count, ops::kStateBlockSize));
    views[i].table = updated("a state's table", tables[i], at::kFloat, 256);
  }
  ops::blockwise_step(
      stream_of(parameter),
      {rule, {betas[0], betas[1], betas[2]}, alpha, eps, rate, weight_decay, gradient_scale, step},
      updated("the parameter", parameter, type, count), view_of(gradient.contiguous()), views);
  for (const auto& [tensor, copy] : copies) tensor.copy_(copy);
}

Tensor dequantize_meta(const Tensor& codes, const Tensor& /*scales*/, const Tensor& /*table*/,
                       int64_t /*block_size*/, c10::SymIntArrayRef shape, at::ScalarType type) {
  return codes.new_empty_symint(shape, type);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(keel, library) {
  library.def("_quantize_blocks(Tensor values, Tensor table, int block_size) -> (Tensor, Tensor)");
  library.def(
      "_dequantize_blocks(Tensor codes, Tensor scales, Tensor table, int block_size, "
      "SymInt[] shape, ScalarType dtype) -> Tensor");
  library.def(
      "_blockwise_step(str rule, Tensor(a!) parameter, Tensor gradient, Tensor(b!)[] states, "
      "Tensor(c!)[] scales, Tensor[] tables, float[] betas, float alpha, float eps, float rate, "
      "float weight_decay, float gradient_scale, int step) -> ()");
}

TORCH_LIBRARY_IMPL(keel, PrivateUse1, library) {
  // The CPU has no such operators to fall back to, so these refuse other types themselves.
  add_operator(library, "keel::_quantize_blocks", quantize, {.any_dtype = true});
  add_operator(library, "keel::_dequantize_blocks", dequantize, {.any_dtype = true});
  add_operator(library, "keel::_blockwise_step", blockwise_step, {.any_dtype = true});
}

TORCH_LIBRARY_IMPL(keel, Meta, library) { library.impl("_dequantize_blocks", dequantize_meta); }

}  // namespace keel::aten
