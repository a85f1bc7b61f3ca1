// Embeddings and embedding bags.
#include <ATen/TensorUtils.h>
#include <ATen/ops/_embedding_bag_backward_native.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/searchsorted.h>

#include <tuple>

#include "aten/index/operands.h"
#include "ops/index/bags.h"

namespace keel::aten {
namespace {

using ops::BagMode;

void check_integers(const char* op, const Tensor& tensor, const char* name, int position) {
  at::checkScalarTypes(op, at::TensorArg(tensor, name, position), {at::kLong, at::kInt});
}

void embedding(Outputs& outputs, const Tensor& weight, const Tensor& indices,
               int64_t /*padding_idx*/, bool /*scale_grad_by_freq*/, bool /*sparse*/) {
  TORCH_CHECK(weight.dim() == 2, "'weight' must be 2-D");
  check_integers("embedding", indices, "indices", 1);
  at::DimVector sizes(indices.sizes());
  sizes.push_back(weight.size(1));
  const Tensor& out = make_output(outputs, sizes, weight.options(), {});
  ops::gather(stream_of(weight), bits_of(out),
              ops::select_slices("embedding", bits_of(weight), {view_of(indices)}));
}

Tensor embedding_backward(const Tensor& grad, const Tensor& indices, int64_t rows,
                          int64_t padding_idx, bool scale_grad_by_freq) {
  check_integers("embedding_backward", indices, "indices", 2);
  const int64_t features = grad.size(-1);
  Tensor result = grad.new_zeros({rows, features});
  const Tensor flat_indices = indices.reshape(indices.numel());
  const Tensor flat_grad = grad.reshape({indices.numel(), features});
  ops::Selection picked =
      ops::select_slices("embedding_backward", view_of(result), {view_of(flat_indices)});
  if (padding_idx >= 0 && padding_idx < rows) picked.ignored = padding_idx * result.stride(0);
  ops::scatter_reduce(stream_of(grad), std::move(picked), view_of(flat_grad),
                      scale_grad_by_freq ? ops::Combine::Mean : ops::Combine::Sum, false);
  return result;
}

Tensor& embedding_renorm(Tensor& self, const Tensor& indices, double max_norm, double norm_type) {
  at::checkDim("embedding_renorm_", at::TensorArg(self, "self", 1), 2);
  check_integers("embedding_renorm_", indices, "indices", 2);
  const c10::List<std::optional<Tensor>> picked({indices});
  const Tensor rows = self.index(picked);
  const Tensor norms = at::linalg_vector_norm(rows, norm_type, -1, true).to(at::kFloat);
  const Tensor scale = norms.add(1e-7).reciprocal_().mul_(max_norm);
  return self.index_put_(picked, rows.mul_(scale.where(norms.gt(max_norm), 1)));
}

void check_bags(const Tensor& weight, const Tensor& indices, const Tensor& offsets, int64_t mode,
                const Tensor& weights, bool include_last_offset) {
  TORCH_CHECK(indices.dim() == 1, "input has to be a 1D Tensor, but got Tensor of dimension ",
              indices.dim());
  TORCH_CHECK(offsets.dim() == 1, "offsets has to be a 1D Tensor, but got Tensor of dimension ",
              offsets.dim());
  TORCH_CHECK(weight.dim() == 2, "weight has to be a 2D Tensor, but got Tensor of dimension ",
              weight.dim());
  at::checkScalarTypes("embedding_bag", at::TensorArg(weight, "weight", 1),
                       {at::kHalf, at::kBFloat16, at::kFloat, at::kDouble});
  check_integers("embedding_bag", indices, "indices", 1);
  TORCH_CHECK(mode >= 0 && mode <= 2, "embedding_bag: mode must be 0, 1 or 2, but got ", mode);
  TORCH_CHECK(!include_last_offset || offsets.numel() > 0,
              "include_last_offset: number of offset should be at least 1");
  if (!weights.defined()) return;
  TORCH_CHECK(static_cast<BagMode>(mode) == BagMode::Sum,
              "embedding_bag: per_sample_weights only supported with mode='sum'");
  at::checkSameType("embedding_bag", at::TensorArg(weight, "weight", 1),
                    at::TensorArg(weights, "per_sample_weights", 1));
  TORCH_CHECK(weights.sizes() == indices.sizes(),
              "embedding_bag: per_sample_weights must have the shape of the input");
}

// Returns the output, each index's bag, each bag's size and, for "max", the rows that won.
// An index past the last bag's end gets the number of bags as its bag.
template <bool ForBackward>
std::tuple<Tensor, Tensor, Tensor, Tensor> embedding_bag(
    const Tensor& weight, const Tensor& given_indices, const Tensor& given_offsets,
    bool /*scale_grad_by_freq*/, int64_t mode, bool /*sparse*/,
    const std::optional<Tensor>& per_sample_weights, bool include_last_offset,
    int64_t padding_idx) {
  const auto type = c10::promoteTypes(given_indices.scalar_type(), given_offsets.scalar_type());
  const Tensor indices = given_indices.to(type).contiguous();
  const Tensor offsets = given_offsets.to(type).contiguous();
  Tensor weights = per_sample_weights.value_or(Tensor());
  check_bags(weight, indices, offsets, mode, weights, include_last_offset);
  if (weights.defined()) weights = weights.contiguous();

  const ops::Bags bags{.table = view_of(weight),
                       .indices = view_of(indices),
                       .offsets = view_of(offsets),
                       .weights = optional_view_of(weights),
                       .padding_index = padding_idx,
                       .mode = static_cast<BagMode>(mode)};
  const int64_t count = offsets.numel() - (include_last_offset ? 1 : 0);
  const Tensor output = weight.new_empty({count, weight.size(1)});
  const Tensor sizes = indices.new_empty({count});
  const Tensor winners = bags.mode == BagMode::Max ? indices.new_empty(output.sizes()) : Tensor();
  ops::reduce_bags(stream_of(weight), bags, view_of(output), view_of(sizes),
                   optional_view_of(winners));
  const Tensor positions = at::arange(ForBackward ? indices.numel() : 0, indices.options());
  const Tensor bag_of = at::searchsorted(offsets.slice(0, 1), positions, type == at::kInt, true);
  return {output, bag_of, sizes, winners.defined() ? winners : sizes.clone()};
}

// For each index, the row of `grad` that belongs to its bag, in fp32.
Tensor spread_over_bags(const Tensor& grad, const Tensor& bag_of) {
  const Tensor outside = grad.new_zeros({1, grad.size(1)}, at::kFloat);
  return at::cat({grad, outside}).index_select(0, bag_of);
}

Tensor bag_dense_backward(const Tensor& grad, const Tensor& indices, const Tensor& bag_of,
                          const Tensor& sizes, const Tensor& winners, int64_t rows,
                          bool scale_grad_by_freq, int64_t mode,
                          const std::optional<Tensor>& per_sample_weights, int64_t padding_idx) {
  if (static_cast<BagMode>(mode) == BagMode::Max) {
    Tensor result = grad.new_zeros({rows, grad.size(1)});
    if (rows == 0) return result;
    return result.scatter_add_(0, winners, grad.masked_fill(sizes.eq(0).unsqueeze(1), 0));
  }
  const bool mean = static_cast<BagMode>(mode) == BagMode::Mean;
  const Tensor terms = spread_over_bags(
      mean ? grad.to(at::kFloat).div(sizes.clamp_min(1).unsqueeze(1)) : grad, bag_of);
  if (per_sample_weights && per_sample_weights->defined()) {
    terms.mul_(per_sample_weights->unsqueeze(1));
  }
  return embedding_backward(terms, indices, rows, padding_idx, scale_grad_by_freq)
      .to(grad.scalar_type());
}

Tensor bag_weights_backward(const Tensor& grad, const Tensor& weight, const Tensor& indices,
                            const Tensor& /*offsets*/, const Tensor& bag_of, int64_t mode,
                            int64_t padding_idx) {
  TORCH_CHECK(static_cast<BagMode>(mode) == BagMode::Sum,
              "embedding_bag_backward: per_sample_weights only supported for mode='sum'");
  const Tensor products = spread_over_bags(grad, bag_of).mul_(weight.index_select(0, indices));
  return products.sum(1).masked_fill_(indices.eq(padding_idx), 0).to(grad.scalar_type());
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_forms(library, {.functional = "embedding"}, embedding, kMovesBits);
  add_operator(library, "embedding_dense_backward", embedding_backward);
  add_operator(library, "embedding_renorm_", embedding_renorm);
  add_operator(library, "_embedding_bag", embedding_bag<true>);
  add_operator(library, "_embedding_bag_forward_only", embedding_bag<false>);
  // It only checks its arguments, and chooses between a dense and a sparse gradient.
  library.impl("_embedding_bag_backward", at::native::_embedding_bag_backward_symint);
  add_operator(library, "_embedding_bag_dense_backward", bag_dense_backward);
  add_operator(library, "_embedding_bag_per_sample_weights_backward", bag_weights_backward);
}

}  // namespace keel::aten
