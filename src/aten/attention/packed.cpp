// Attention over packed sequences: tensors of [row, head, feature], and offsets that part the rows.
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>

#include <cmath>
#include <limits>

#include "aten/attention/dropout.h"
#include "aten/common/registry.h"
#include "aten/common/tensors.h"
#include "ops/attention/attention.h"

namespace keel::aten {
namespace {

using Three = std::tuple<Tensor, Tensor, Tensor>;

View by_head(const Tensor& packed) { return view_of(packed.transpose(0, 1).unsqueeze(0)); }

Tensor as_counts(const Tensor& given, int64_t count, const char* name) {
  TORCH_CHECK(given.dim() == 1 && given.size(0) == count &&
                  (given.scalar_type() == at::kInt || given.scalar_type() == at::kLong),
              "keel: attention over packed sequences needs ", count, " integers as ", name,
              ", but got ", given.scalar_type(), " of sizes ", given.sizes());
  return given.to(at::kInt).contiguous();
}

// What the forward and the backward operator share.
struct Call {
  void check() {
    const at::ScalarType type = query.scalar_type();
    TORCH_CHECK(is_real(type) && key.scalar_type() == type && value.scalar_type() == type,
                "keel: attention over packed sequences needs float32, float16 or bfloat16 for all "
                "of query, key and value, but got ",
                type, ", ", key.scalar_type(), " and ", value.scalar_type());
    TORCH_CHECK(query.dim() == 3 && key.dim() == 3 && value.dim() == 3 &&
                    key.sizes().slice(0, 2) == value.sizes().slice(0, 2) && key.size(1) > 0 &&
                    query.size(1) % key.size(1) == 0 && query.size(2) == key.size(2) &&
                    key.size(2) > 0 &&
                    std::max(key.size(2), value.size(2)) <= ops::kMaxAttentionHeadSize,
                "keel: attention over packed sequences needs matching tensors of [row, head, "
                "feature], with at most 256 features, but got query ",
                query.sizes(), ", key ", key.sizes(), " and value ", value.sizes());
    check_dropout(dropout);
    const int64_t count = std::max<int64_t>(query_offsets.numel(), 1);
    query_offsets = as_counts(query_offsets, count, "the queries' offsets");
    key_offsets = as_counts(key_offsets, count, "the keys' offsets");
    if (key_counts.defined()) key_counts = as_counts(key_counts, count - 1, "the counts of keys");
  }

  bool is_empty() const { return query.numel() == 0 || value.numel() == 0; }

  ops::Attention describe(const Tensor& dropout_keys) const {
    const auto side = [](int64_t keys) { return keys < 0 ? std::nullopt : std::optional(keys); };
    return {.query = by_head(query),
            .key = by_head(key),
            .value = by_head(value),
            .scale = scale.value_or(1 / std::sqrt(query.size(2))),
            .dropout = dropout,
            .dropout_keys = optional_view_of(dropout > 0 ? dropout_keys : Tensor()),
            .ragged = ops::Ragged{.query_offsets = view_of(query_offsets),
                                  .key_offsets = view_of(key_offsets),
                                  .key_counts = optional_view_of(key_counts),
                                  .longest = std::clamp<int64_t>(longest, 1, key.size(0)),
                                  .left = side(left),
                                  .right = side(right),
                                  .cap = cap}};
  }

  Tensor query;
  Tensor key;
  Tensor value;
  Tensor query_offsets;
  Tensor key_offsets;
  int64_t longest;
  double dropout;
  std::optional<double> scale;
  int64_t left;
  int64_t right;
  double cap;
  Tensor key_counts;
};

// The output, the log-sum-exp and the dropout keys.
Three empty_results(const Tensor& query, const Tensor& value, double dropout) {
  const c10::SymInt rows = query.sym_size(0);
  const c10::SymInt heads = query.sym_size(1);
  return {at::empty_symint({rows, heads, value.sym_size(2)}, query.options()),
          at::empty_symint({heads, rows}, query.options().dtype(at::kFloat)),
          at::empty_symint({heads, dropout > 0 ? rows : 0}, query.options().dtype(at::kInt))};
}

Three forward(const Tensor& query, const Tensor& key, const Tensor& value,
              const Tensor& query_offsets, const Tensor& key_offsets, int64_t longest,
              double dropout, std::optional<double> scale, int64_t left, int64_t right, double cap,
              const std::optional<Tensor>& key_counts) {
  Call call{query,   key,   value, query_offsets, key_offsets, longest,
            dropout, scale, left,  right,         cap,         key_counts.value_or(Tensor())};
  call.check();
  const auto [output, logsumexp, dropout_keys] = empty_results(query, value, dropout);
  if (dropout > 0) draw_dropout_keys(dropout_keys);
  if (call.is_empty()) {
    return {output.zero_(), logsumexp.fill_(std::numeric_limits<float>::infinity()), dropout_keys};
  }
  ops::attention_forward(stream_of(query), call.describe(dropout_keys),
                         {by_head(output), view_of(logsumexp)});
  return {output, logsumexp, dropout_keys};
}

Three backward(const Tensor& upstream, const Tensor& output, const Tensor& logsumexp,
               const Tensor& dropout_keys, const Tensor& query, const Tensor& key,
               const Tensor& value, const Tensor& query_offsets, const Tensor& key_offsets,
               int64_t longest, double dropout, std::optional<double> scale, int64_t left,
               int64_t right, double cap) {
  Call call{query,   key,   value, query_offsets, key_offsets, longest,
            dropout, scale, left,  right,         cap};
  call.check();
  const auto is_output = [&](const Tensor& given) {
    return given.sizes().equals({query.size(0), query.size(1), value.size(2)}) &&
           given.dtype() == query.dtype();
  };
  const auto has_each_query = [&](const Tensor& given, at::ScalarType type) {
    return given.sizes().equals({query.size(1), query.size(0)}) && given.scalar_type() == type;
  };
  TORCH_CHECK(is_output(upstream) && is_output(output) && has_each_query(logsumexp, at::kFloat) &&
                  (dropout == 0 || has_each_query(dropout_keys, at::kInt)),
              "keel: attention's backward needs the tensors that its forward returned");
  if (call.is_empty()) return {at::zeros_like(query), at::zeros_like(key), at::zeros_like(value)};

  // Each head of the query writes its own part of a shared key's gradient, which stays in fp32.
  const int64_t group = query.size(1) / key.size(1);
  const auto parts_for = [&](const Tensor& shared) {
    return at::empty({shared.size(0), query.size(1), shared.size(2)},
                     shared.options().dtype(group > 1 ? at::kFloat : shared.scalar_type()));
  };
  const auto add_up = [&](const Tensor& parts) {
    return group > 1 ? parts.unflatten(1, {-1, group}).sum(2).to(query.scalar_type()) : parts;
  };
  const Tensor to_query = at::empty(query.sizes(), query.options());
  const Tensor to_key = parts_for(key);
  const Tensor to_value = parts_for(value);
  const Tensor dense_sums = logsumexp.contiguous();
  const Tensor dense_keys = dropout_keys.contiguous();
  ops::attention_backward(stream_of(query), call.describe(dense_keys),
                          {by_head(output), view_of(dense_sums)}, by_head(upstream),
                          {by_head(to_query), by_head(to_key), by_head(to_value)});
  return {to_query, add_up(to_key), add_up(to_value)};
}

void forward_shapes(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const std::vector<c10::IValue> given = torch::jit::pop(*stack, op.schema().arguments().size());
  const auto [output, logsumexp, dropout_keys] =
      empty_results(given[0].toTensor(), given[2].toTensor(), given[6].toDouble());
  torch::jit::push(*stack, output, logsumexp, dropout_keys);
}

void backward_shapes(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const std::vector<c10::IValue> given = torch::jit::pop(*stack, op.schema().arguments().size());
  for (const size_t i : {4, 5, 6}) {
    const Tensor& input = given[i].toTensor();
    stack->emplace_back(at::empty_symint(input.sym_sizes(), input.options()));
  }
}

}  // namespace

// A negative `left` or `right` leaves that side unbounded. See ops::Ragged for the rest.
TORCH_LIBRARY_FRAGMENT(keel, library) {
  const std::string shared =
      "Tensor query, Tensor key, Tensor value, Tensor query_offsets, Tensor key_offsets, "
      "SymInt longest, float dropout, float? scale, SymInt left, SymInt right, float cap";
  const std::string results = ") -> (Tensor, Tensor, Tensor)";
  library.def(("_packed_attention(" + shared + ", Tensor? key_counts" + results).c_str(),
              {at::Tag::nondeterministic_seeded});
  library.def(("_packed_attention_backward(Tensor upstream, Tensor output, Tensor logsumexp, "
               "Tensor dropout_keys, " +
               shared + results)
                  .c_str());
}

TORCH_LIBRARY_IMPL(keel, PrivateUse1, library) {
  // The CPU has no such operators to fall back to, so these refuse other types themselves.
  add_operator(library, "keel::_packed_attention", forward, {.any_dtype = true});
  add_operator(library, "keel::_packed_attention_backward", backward, {.any_dtype = true});
}

TORCH_LIBRARY_IMPL(keel, Meta, library) {
  library.impl("_packed_attention", torch::CppFunction::makeFromBoxedFunction<&forward_shapes>());
  library.impl("_packed_attention_backward",
               torch::CppFunction::makeFromBoxedFunction<&backward_shapes>());
}

TORCH_LIBRARY_IMPL(keel, Autograd, library) {
  library.impl("_packed_attention_backward", torch::autograd::autogradNotImplementedFallback());
}

}  // namespace keel::aten
