// scaled_dot_product_attention: the choice of backend, and the fused operator with its backward.
#include "ops/attention/attention.h"

#include <ATen/Context.h>
#include <ATen/ExpandUtils.h>
#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/empty_permuted.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "aten/attention/dropout.h"
#include "aten/common/registry.h"
#include "aten/common/tensors.h"
#include "support/settings.h"

namespace keel::aten {
namespace {

using Sizes = c10::SmallVector<int64_t, 5>;

// The shape of the scores, [leading..., heads, queries, keys], and its 4-d form in the kernels.
class Geometry {
 public:
  // No value unless the kernels cover these shapes. The math path then deals with them, or raises.
  static std::optional<Geometry> of(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const Tensor& mask, bool grouped) {
    const int64_t rank = std::max({query.dim(), key.dim(), value.dim()});
    if (std::min({query.dim(), key.dim(), value.dim()}) < 2) return std::nullopt;
    Geometry geometry;
    geometry.rank_ = rank;
    for (int64_t back = std::max<int64_t>(rank, 3); back >= 3; --back) {
      const int64_t own = size_from_end(query, back);
      const int64_t shared = size_from_end(key, back);
      const bool divides = back == 3 && grouped && shared > 0 && own % shared == 0;
      if (shared != size_from_end(value, back)) return std::nullopt;
      if (own != shared && own != 1 && shared != 1 && !divides) return std::nullopt;
      geometry.scores_.push_back(own == 1 ? shared : own);
    }
    geometry.scores_.append({query.size(-2), key.size(-2)});
    geometry.key_heads_ = size_from_end(key, 3);

    const bool fits = query.size(-1) == key.size(-1) && key.size(-2) == value.size(-2) &&
                      std::max(key.size(-1), value.size(-1)) <= ops::kMaxAttentionHeadSize &&
                      query.numel() > 0 && key.numel() > 0 && value.numel() > 0;
    const bool mask_fits =
        !mask.defined() ||
        (mask.dim() <= rank && at::is_expandable_to(mask.sizes(), geometry.scores_));
    return fits && mask_fits ? std::optional(geometry) : std::nullopt;
  }

  int64_t batch() const { return c10::multiply_integers(scores_.begin(), scores_.end() - 3); }
  int64_t heads() const { return scores_.end()[-3]; }
  int64_t queries() const { return scores_.end()[-2]; }
  int64_t keys() const { return scores_.back(); }
  int64_t key_heads() const { return key_heads_; }

  Tensor flat_queries(const Tensor& tensor) const {
    return flatten(tensor, heads(), queries(), tensor.size(-1));
  }
  Tensor flat_keys(const Tensor& tensor) const {
    return flatten(tensor, key_heads_, keys(), tensor.size(-1));
  }
  Tensor flat_scores(const Tensor& tensor) const {
    return flatten(tensor, heads(), queries(), keys());
  }

  // From [batch, rest...] back to the caller's leading dimensions.
  Tensor unflatten(const Tensor& flat) const {
    if (rank_ == 4) return flat;
    if (rank_ == 2) return flat[0][0];
    Sizes sizes(scores_.begin(), scores_.end() - 3);
    sizes.append(flat.sizes().begin() + 1, flat.sizes().end());
    return flat.view(sizes);
  }

 private:
  static int64_t size_from_end(const Tensor& tensor, int64_t back) {
    return tensor.dim() >= back ? tensor.size(-back) : 1;
  }

  Tensor flatten(const Tensor& tensor, int64_t heads, int64_t rows, int64_t columns) const {
    const std::array<int64_t, 4> flat{batch(), heads, rows, columns};
    if (tensor.sizes().equals(flat) && rank_ == 4) return tensor;
    Sizes sizes(scores_.begin(), scores_.end() - 3);
    sizes.append({heads, rows, columns});
    return tensor.expand(sizes).reshape(flat);
  }

  Sizes scores_;
  int64_t rank_ = 0;
  int64_t key_heads_ = 0;
};

// The fused operator has no nested form, no forward derivative and no batching rule.
bool is_ordinary(const Tensor& tensor) {
  constexpr c10::DispatchKeySet kWrappers(
      {c10::DispatchKey::FuncTorchBatched, c10::DispatchKey::FuncTorchGradWrapper});
  return tensor.is_privateuseone() && !tensor.is_nested() && tensor.layout() == at::kStrided &&
         !tensor.key_set().has_any(kWrappers) && !tensor._fw_grad(0).defined();
}

// A tracer's sizes may be symbolic, and PyTorch's shape function knows only the plain 4-d case.
bool can_trace(const Tensor& query, const Tensor& key, const Tensor& value, bool grouped) {
  if (query.dim() != 4 || key.dim() != 4 || value.dim() != 4) return false;
  for (int64_t dim = 0; dim < 3; ++dim) {
    if (key.sym_size(dim) != value.sym_size(dim)) return false;
  }
  const bool heads_fit =
      grouped ? query.sym_size(1) % key.sym_size(1) == 0 : query.sym_size(1) == key.sym_size(1);
  return heads_fit && query.sym_size(0) == key.sym_size(0) &&
         query.sym_size(3) == key.sym_size(3) &&
         key.sym_size(3).max(value.sym_size(3)) <= ops::kMaxAttentionHeadSize;
}

bool can_fuse(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
              double dropout, bool grouped) {
  if (!is_real(query.scalar_type()) || !is_ordinary(query) || !is_ordinary(key) ||
      !is_ordinary(value)) {
    return false;
  }
  if (mask.defined() && !is_ordinary(mask)) return false;
  if (dropout < 0 || dropout > 1 || (dropout > 0 && settings().cpu_rng)) return false;
  const auto traced = [](const Tensor& tensor) {
    return tensor.key_set().has(c10::DispatchKey::Python);
  };
  if (traced(query) || traced(key) || traced(value)) return can_trace(query, key, value, grouped);
  const std::optional<Geometry> geometry = Geometry::of(query, key, value, mask, grouped);
  if (!geometry || !grouped) return geometry.has_value();
  return query.dim() > 2 && key.dim() > 2 && query.size(-3) == geometry->heads();
}

int64_t choose_backend(const Tensor& query, const Tensor& key, const Tensor& value,
                       const std::optional<Tensor>& mask, double dropout, bool /*causal*/,
                       std::optional<double> /*scale*/, bool grouped) {
  at::Context& context = at::globalContext();
  const bool fusible = translated(
      [&] { return can_fuse(query, key, value, mask.value_or(Tensor()), dropout, grouped); });
  // Keel's one fused kernel answers to the name of each of CUDA's.
  const bool fused =
      fusible && (context.userEnabledFlashSDP() || context.userEnabledMemEfficientSDP() ||
                  context.userEnabledCuDNNSDP() || context.userEnabledOverrideableSDP());
  const bool math = context.userEnabledMathSDP();
  TORCH_CHECK(fused || math,
              "keel: no viable backend for scaled_dot_product_attention. The math backend is "
              "turned off, and the fused one ",
              fusible ? "too."
                      : "needs float32, float16 or bfloat16 tensors with matching shapes, head "
                        "sizes up to 256, and no dropout under KEEL_RNG=cpu.");
  const bool math_first = math && context.sDPPriorityOrder().front() == at::SDPBackend::math;
  return static_cast<int64_t>(fused && !math_first ? at::SDPBackend::overrideable
                                                   : at::SDPBackend::math);
}

// The arguments that the forward and the backward operator share, checked and made 4-d.
struct Operands {
  Operands(const Tensor& query_in, const Tensor& key_in, const Tensor& value_in,
           const Tensor& mask_in)
      : geometry(checked(query_in, key_in, value_in, mask_in)),
        query(geometry.flat_queries(query_in)),
        key(geometry.flat_keys(key_in)),
        value(geometry.flat_keys(value_in)),
        mask(mask_in.defined() ? geometry.flat_scores(mask_in) : Tensor()) {}

  static Geometry checked(const Tensor& query, const Tensor& key, const Tensor& value,
                          const Tensor& mask) {
    TORCH_CHECK(is_real(query.scalar_type()) && key.dtype() == query.dtype() &&
                    value.dtype() == query.dtype() &&
                    (!mask.defined() || is_real(mask.scalar_type())),
                "keel: fused attention needs a floating-point mask, and one floating-point type "
                "for query, key and value, but got ",
                query.dtype(), ", ", key.dtype(), " and ", value.dtype());
    const std::optional<Geometry> geometry = Geometry::of(query, key, value, mask, true);
    TORCH_CHECK(geometry, "keel: fused attention does not cover query ", query.sizes(), ", key ",
                key.sizes(), " and value ", value.sizes(), ", or the mask does not fit them");
    return *geometry;
  }

  Tensor empty_per_query(at::ScalarType type) const {
    return at::empty(query.sizes().slice(0, 3), query.options().dtype(type));
  }

  // A tensor that the forward pass saved, with one element for each query.
  std::optional<View> per_query(const Tensor& saved, at::ScalarType type) const {
    TORCH_CHECK(saved.defined() && saved.scalar_type() == type && saved.is_contiguous() &&
                    saved.numel() == query.numel() / query.size(3),
                "keel: fused attention's backward needs the tensors that its forward returned");
    return view_of(saved);
  }

  ops::Attention describe(double dropout, const Tensor& dropout_keys, bool causal,
                          std::optional<double> scale) const {
    check_dropout(dropout);
    return {.query = view_of(query),
            .key = view_of(key),
            .value = view_of(value),
            .mask = optional_view_of(mask),
            .causal = causal,
            .scale = scale.value_or(1 / std::sqrt(query.size(3))),
            .dropout = dropout,
            .dropout_keys = dropout > 0 ? per_query(dropout_keys, at::kInt) : std::nullopt};
  }

  Geometry geometry;
  Tensor query;
  Tensor key;
  Tensor value;
  Tensor mask;
};

// Dense, with batch, heads and sequence nested as in `model`. A model that transposed its
// projections to get here transposes back, and then needs no copy.
Tensor empty_nested_like(const Tensor& model, at::IntArrayRef sizes, at::ScalarType type) {
  std::array<int64_t, 4> order{0, 1, 2, 3};
  const auto spacing = [&](int64_t dim) {
    const bool broadcast = model.stride(dim) == 0;
    // Between equals, a single head goes inside the sequence.
    return std::pair(broadcast ? std::numeric_limits<int64_t>::max() : model.stride(dim),
                     model.size(dim) > 1);
  };
  std::stable_sort(order.begin(), order.end() - 1,
                   [&](int64_t a, int64_t b) { return spacing(a) > spacing(b); });
  return at::empty_permuted(sizes, order, model.options().dtype(type));
}

using ForwardResult =
    std::tuple<Tensor, Tensor, Tensor, Tensor, c10::SymInt, c10::SymInt, Tensor, Tensor, Tensor>;

// Autograd saves outputs that mean nothing to these kernels, so two of them carry what does:
// cum_seq_q holds the residual of the log-sum-exp, and philox_seed the dropout keys.
ForwardResult forward(const Tensor& query, const Tensor& key, const Tensor& value,
                      const std::optional<Tensor>& mask, double dropout, bool causal,
                      bool return_debug_mask, std::optional<double> scale) {
  TORCH_CHECK_NOT_IMPLEMENTED(!return_debug_mask, "keel: fused attention has no debug mask");
  const Operands in(query, key, value, mask.value_or(Tensor()));
  const Geometry& geometry = in.geometry;

  // Rotary embeddings leave the query contiguous, and only the value shows the model's layout.
  const Tensor output =
      empty_nested_like(in.query.is_contiguous() ? in.value : in.query,
                        {geometry.batch(), geometry.heads(), geometry.queries(), value.size(-1)},
                        query.scalar_type());
  const Tensor logsumexp = in.empty_per_query(at::kFloat);
  const Tensor residual = in.mask.defined() ? in.empty_per_query(at::kFloat) : Tensor();
  const Tensor unused = at::empty({0}, query.options().dtype(at::kLong));
  Tensor dropout_keys = at::empty({0}, query.options().dtype(at::kInt));
  if (dropout > 0) dropout_keys = draw_dropout_keys(in.empty_per_query(at::kInt));

  ops::attention_forward(stream_of(query), in.describe(dropout, dropout_keys, causal, scale),
                         {view_of(output), view_of(logsumexp), optional_view_of(residual)});
  return {geometry.unflatten(output),
          geometry.unflatten(logsumexp),
          residual,
          Tensor(),
          geometry.queries(),
          geometry.keys(),
          dropout_keys,
          unused,
          Tensor()};
}

// Where the kernels write the gradient of `flat`: one for each head of the query. Parts that must
// still be added up are kept in fp32.
Tensor empty_gradient(const Tensor& flat, int64_t heads, bool summed) {
  if (!summed) return at::empty_like(flat);
  return at::empty({flat.size(0), heads, flat.size(2), flat.size(3)},
                   flat.options().dtype(at::kFloat));
}

// The result has the input's layout, so that undoing a transposition needs no copy.
Tensor finish_gradient(Tensor gradient, const Geometry& geometry, int64_t heads,
                       const Tensor& input) {
  if (gradient.numel() == input.numel() && gradient.dtype() == input.dtype()) {
    return gradient.view(input.sizes());
  }
  if (gradient.size(1) != heads) gradient = gradient.unflatten(1, {heads, -1}).sum(2);
  return at::empty_like(input).copy_(at::sum_to(geometry.unflatten(gradient), input.sizes()));
}

std::tuple<Tensor, Tensor, Tensor, Tensor> backward(
    const Tensor& upstream, const Tensor& query, const Tensor& key, const Tensor& value,
    const Tensor& mask, std::array<bool, 4> wanted, const Tensor& output, const Tensor& logsumexp,
    const Tensor& residual, const Tensor& /*cum_seq_k*/, int64_t /*max_q*/, int64_t /*max_k*/,
    double dropout, bool causal, const Tensor& dropout_keys, const Tensor& /*philox_offset*/,
    std::optional<double> scale) {
  if (!upstream.defined()) return {};
  const Operands in(query, key, value, mask);
  const Geometry& geometry = in.geometry;
  const int64_t heads = geometry.heads();
  TORCH_CHECK(upstream.sizes() == output.sizes() && output.size(-1) == value.size(-1) &&
                  upstream.dtype() == query.dtype() && output.dtype() == query.dtype(),
              "keel: fused attention's backward needs an output and a gradient of the forward's "
              "shape and type, but got ",
              output.sizes(), " and ", upstream.sizes());

  Tensor to_query;
  Tensor to_key;
  Tensor to_value;
  Tensor to_mask;
  if (wanted[3] && mask.defined()) {
    to_mask = at::empty(in.mask.sizes(), query.options().dtype(at::kFloat));
  }
  if (wanted[0] || to_mask.defined()) {
    to_query = empty_gradient(in.query, heads, in.query.numel() != query.numel());
  }
  if (wanted[1] || wanted[2]) {
    const bool summed = heads != geometry.key_heads() || in.key.numel() != key.numel();
    to_key = empty_gradient(in.key, heads, summed);
    to_value = empty_gradient(in.value, heads, summed);
  }

  const Tensor flat_output = geometry.flat_queries(output);
  const Tensor flat_upstream = geometry.flat_queries(upstream);
  ops::attention_backward(
      stream_of(query), in.describe(dropout, dropout_keys, causal, scale),
      {view_of(flat_output), *in.per_query(logsumexp, at::kFloat),
       residual.defined() && mask.defined() ? in.per_query(residual, at::kFloat) : std::nullopt},
      view_of(flat_upstream),
      {optional_view_of(to_query), optional_view_of(to_key), optional_view_of(to_value),
       optional_view_of(to_mask)});

  return {wanted[0] ? finish_gradient(to_query, geometry, heads, query) : Tensor(),
          wanted[1] ? finish_gradient(to_key, geometry, geometry.key_heads(), key) : Tensor(),
          wanted[2] ? finish_gradient(to_value, geometry, geometry.key_heads(), value) : Tensor(),
          to_mask.defined() ? finish_gradient(to_mask, geometry, heads, mask) : Tensor()};
}

// For tracers, which otherwise break the graph here.
void backward_shapes(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const std::vector<c10::IValue> arguments =
      torch::jit::pop(*stack, op.schema().arguments().size());
  const c10::List<bool> wanted = arguments[5].toBoolList();
  for (size_t i = 0; i < wanted.size(); ++i) {
    const c10::IValue& input = arguments[i + 1];
    const bool present = wanted[i] && input.isTensor() && input.toTensor().defined();
    stack->emplace_back(present ? at::empty_like(input.toTensor()) : Tensor());
  }
}

constexpr const char* kBackward = "_scaled_dot_product_fused_attention_overrideable_backward";

}  // namespace

TORCH_LIBRARY_IMPL(aten, Meta, library) {
  if (!detail::find_operator(kBackward).hasKernelForDispatchKey(c10::DispatchKey::Meta)) {
    library.impl(kBackward, torch::CppFunction::makeFromBoxedFunction<&backward_shapes>());
  }
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  // scaled_dot_product_attention asks the stub, and never the operator.
  at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(&choose_backend);
  library.impl("_fused_sdp_choice", &choose_backend);
  add_operator(library, "_scaled_dot_product_fused_attention_overrideable", forward);
  add_operator(library, kBackward, backward);
}

}  // namespace keel::aten
