// The operators that nn.MultiheadAttention and nn.TransformerEncoder call for inference, built on
// scaled_dot_product_attention. Given a padding mask, the encoder passes them nested tensors.
#include <ATen/NestedTensorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/_nested_from_padded.h>
#include <ATen/ops/_nested_from_padded_native.h>
#include <ATen/ops/_nested_tensor_from_mask_left_aligned_native.h>
#include <ATen/ops/_nested_tensor_from_mask_native.h>
#include <ATen/ops/_safe_softmax.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/to_padded_tensor_native.h>

#include <cmath>
#include <limits>

#include "aten/common/registry.h"
#include "aten/common/tensors.h"

namespace keel::aten {
namespace {

using MaybeTensor = std::optional<Tensor>;

enum MaskType : uint8_t { kQueryByKey = 0, kPadding = 1 };

struct Projections {
  int64_t width;
  int64_t heads;
  const Tensor& in_weight;
  const Tensor& in_bias;
  const Tensor& out_weight;
  const Tensor& out_bias;
};

// As in PyTorch's kernels, any element that is not zero hides its key, even in a float mask.
MaybeTensor hidden_keys(const MaybeTensor& mask, std::optional<int64_t> type, const Tensor& query) {
  if (!mask || !mask->defined()) return std::nullopt;
  TORCH_CHECK(!query.is_nested(), "NestedTensor with mask is not supported yet");
  TORCH_CHECK(type.has_value(), "Mask Type should be defined");
  const Tensor hidden = mask->to(at::kBool);
  return type == kPadding && hidden.dim() == 2 ? hidden.unsqueeze(1).unsqueeze(1) : hidden;
}

Tensor padded(const Tensor& tensor) {
  return tensor.is_nested() ? at::native::NestedTensor_to_padded_tensor_generic(tensor, 0) : tensor;
}

const Tensor& nested_sizes(const Tensor& nested) {
  return at::native::get_nested_tensor_impl(nested)->get_nested_sizes();
}

// [batch, 1, 1, length]: where `dense`, the padded form of `nested`, holds padding.
Tensor padding_of(const Tensor& nested, const Tensor& dense) {
  const Tensor lengths = nested_sizes(nested).select(1, 0).view({-1, 1, 1, 1});
  return (at::arange(dense.size(1), lengths.options()) >= lengths).to(dense.device());
}

void check_shapes(const Tensor& query, const Tensor& key, const Tensor& value,
                  const Projections& p) {
  TORCH_CHECK(query.dim() == 3, "expected 3-D `query`, got ", query.dim(), "-D tensor");
  TORCH_CHECK(query.size(2) == p.width, "passed-in embed_dim ", p.width,
              " didn't match last dim of query ", query.size(2));
  TORCH_CHECK(query.sizes() == key.sizes() && key.sizes() == value.sizes(),
              "expected `query`/`key`/`value` shapes to match");
  TORCH_CHECK(
      p.in_weight.sizes().equals({3 * p.width, p.width}) && p.in_bias.sizes().equals({3 * p.width}),
      "expected `qkv_weight` and `qkv_bias` to project embed_dim to 3x embed_dim");
  TORCH_CHECK(p.heads > 0 && p.width % p.heads == 0,
              "`embed_dim` must divide evenly by `num_heads`");
}

// Query, key and value, each [batch, heads, length, head size].
std::vector<Tensor> project(const std::array<Tensor, 3>& inputs, const Projections& p) {
  std::vector<Tensor> parts;
  if (inputs[0].is_same(inputs[1]) && inputs[0].is_same(inputs[2])) {
    parts = at::linear(inputs[0], p.in_weight, p.in_bias).tensor_split(3, -1);
  } else {
    for (int64_t i = 0; i < 3; ++i) {
      parts.push_back(at::linear(inputs[i], p.in_weight.narrow(0, i * p.width, p.width),
                                 p.in_bias.narrow(0, i * p.width, p.width)));
    }
  }
  for (Tensor& part : parts) part = part.unflatten(2, {p.heads, p.width / p.heads}).transpose(1, 2);
  return parts;
}

// The result, and each head's weights if they are needed.
std::tuple<Tensor, Tensor> attend(const Tensor& query, const Tensor& key, const Tensor& value,
                                  const Projections& p, const MaybeTensor& hidden,
                                  bool need_weights) {
  check_shapes(query, key, value, p);
  if (query.numel() == 0) return {at::empty_like(query), Tensor()};
  const std::vector<Tensor> parts = project({query, key, value}, p);
  Tensor weights;
  Tensor attended;
  if (need_weights) {
    Tensor scores = (parts[0] / std::sqrt(parts[0].size(3))).matmul(parts[1].transpose(2, 3));
    if (hidden) scores.masked_fill_(*hidden, -std::numeric_limits<double>::infinity());
    weights = at::_safe_softmax(scores, -1);
    attended = weights.matmul(parts[2]);
  } else {
    attended = at::scaled_dot_product_attention(
        parts[0], parts[1], parts[2], hidden ? MaybeTensor(hidden->logical_not()) : std::nullopt);
  }
  return {at::linear(attended.transpose(1, 2).flatten(2), p.out_weight, p.out_bias), weights};
}

std::tuple<Tensor, Tensor> multi_head_attention(const Tensor& query, const Tensor& key,
                                                const Tensor& value, int64_t width, int64_t heads,
                                                const Tensor& in_weight, const Tensor& in_bias,
                                                const Tensor& out_weight, const Tensor& out_bias,
                                                const MaybeTensor& mask, bool need_weights,
                                                bool average, std::optional<int64_t> mask_type) {
  const Projections projections{width, heads, in_weight, in_bias, out_weight, out_bias};
  MaybeTensor hidden = hidden_keys(mask, mask_type, query);
  const Tensor dense = padded(query);
  const auto like_query = [&](const Tensor& other) {
    return other.is_same(query) ? dense : padded(other);
  };
  if (query.is_nested()) hidden = padding_of(query, dense);
  auto [result, weights] =
      attend(dense, like_query(key), like_query(value), projections, hidden, need_weights);
  if (query.is_nested()) {
    result = at::_nested_from_padded(result, nested_sizes(query));
    if (weights.defined()) weights.masked_fill_(padding_of(query, dense).mT(), 0);
  }
  return {result, weights.defined() && average ? weights.mean(1) : weights};
}

Tensor encoder_layer(const Tensor& source, int64_t width, int64_t heads, const Tensor& in_weight,
                     const Tensor& in_bias, const Tensor& out_weight, const Tensor& out_bias,
                     bool use_gelu, bool norm_first, double epsilon, const Tensor& norm_weight_1,
                     const Tensor& norm_bias_1, const Tensor& norm_weight_2,
                     const Tensor& norm_bias_2, const Tensor& up_weight, const Tensor& up_bias,
                     const Tensor& down_weight, const Tensor& down_bias, const MaybeTensor& mask,
                     std::optional<int64_t> mask_type) {
  if (source.numel() == 0) return source.is_nested() ? source : source.clone();
  MaybeTensor hidden = hidden_keys(mask, mask_type, source);
  Tensor x = padded(source);
  if (source.is_nested()) hidden = padding_of(source, x);

  const auto add_branch = [&](const Tensor& weight, const Tensor& bias, const auto& branch) {
    const auto norm = [&](const Tensor& y) {
      return at::layer_norm(y, {width}, weight, bias, epsilon);
    };
    x = norm_first ? x + branch(norm(x)) : norm(x + branch(x));
  };
  add_branch(norm_weight_1, norm_bias_1, [&](const Tensor& y) {
    const Projections projections{width, heads, in_weight, in_bias, out_weight, out_bias};
    return std::get<0>(attend(y, y, y, projections, hidden, false));
  });
  add_branch(norm_weight_2, norm_bias_2, [&](const Tensor& y) {
    const Tensor raised = at::linear(y, up_weight, up_bias);
    return at::linear(use_gelu ? at::gelu(raised) : raised.relu(), down_weight, down_bias);
  });
  return source.is_nested() ? at::_nested_from_padded(x, nested_sizes(source)) : x;
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  const Accepts any_dtype{.any_dtype = true};
  add_operator(library, "_native_multi_head_attention", multi_head_attention, any_dtype);
  add_operator(library, "_transformer_encoder_layer_fwd", encoder_layer, any_dtype);
  // PyTorch's own forms of these only call other operators.
  library.impl("_nested_from_padded", &at::native::nested_from_padded_generic);
  library.impl("_nested_tensor_from_mask", &at::native::NestedTensor_nested_tensor_from_mask);
  library.impl("_nested_tensor_from_mask_left_aligned",
               &at::native::NestedTensor_nested_tensor_from_mask_left_aligned);
}

TORCH_LIBRARY_IMPL(aten, NestedTensorPrivateUse1, library) {
  add_operator(library, "_native_multi_head_attention", multi_head_attention, {.any_dtype = true});
  add_operator(library, "_transformer_encoder_layer_fwd", encoder_layer, {.any_dtype = true});
  library.impl("to_padded_tensor", &at::native::NestedTensor_to_padded_tensor_generic);
}

}  // namespace keel::aten
