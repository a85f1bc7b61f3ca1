// nn.LSTM, nn.GRU and nn.RNN as stacks of fused layers. Whatever is unusual or wrong, projections
// included, goes to PyTorch's composite, which also has the error messages.
#include <ATen/autocast_mode.h>
#include <ATen/ops/_unsafe_view.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/gru_native.h>
#include <ATen/ops/lstm_native.h>
#include <ATen/ops/rnn_relu_native.h>
#include <ATen/ops/rnn_tanh_native.h>
#include <torch/library.h>

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>

#include "aten/common/plain.h"
#include "aten/common/tensors.h"
#include "aten/rnn/layer.h"
#include "gpu/capabilities.h"

namespace keel::aten {
namespace {

using at::TensorList;
using ops::Cell;
using Tensors = std::vector<Tensor>;

// All of a call but its input.
struct Stack {
  RecurrentKind kind;
  Tensors states;
  Tensors parameters;
  int64_t layers = 0;
  double dropout = 0;  // between layers
};

Tensor for_autocast(const Tensor& tensor) {
  if (!at::autocast::is_autocast_enabled(at::kPrivateUse1)) return tensor;
  return at::autocast::cached_cast(at::autocast::get_autocast_dtype(at::kPrivateUse1), tensor,
                                   at::kPrivateUse1);
}

bool all_plain(const Tensor& input, TensorList states, TensorList parameters) {
  const auto fits = [&](const Tensor& tensor) {
    return tensor.defined() && is_plain(tensor) && tensor.device() == input.device() &&
           tensor.numel() > 0;
  };
  return fits(input) && std::ranges::all_of(states, fits) && std::ranges::all_of(parameters, fits);
}

bool has_kernels(const Tensor& input, const Stack& stack) {
  const at::ScalarType type = input.scalar_type();
  const auto has_type = [&](const Tensor& tensor) { return tensor.scalar_type() == type; };
  const int64_t gates = stack.kind.directions * input.size(0) * stack.parameters[0].size(0);
  return is_real(type) && std::ranges::all_of(stack.states, has_type) &&
         std::ranges::all_of(stack.parameters, has_type) &&
         gates <= std::numeric_limits<int32_t>::max() &&
         gates * input.element_size() <= stream_of(input).capabilities().max_allocation_bytes;
}

bool shapes_fit(const Tensor& input, const Stack& stack) {
  const RecurrentKind& kind = stack.kind;
  const std::vector<int64_t>& sizes = kind.batch_sizes;
  const size_t each = kind.parameters_per_direction();
  const int64_t passes = stack.layers * kind.directions;
  if (stack.layers < 1 || stack.states.size() != kind.states() || stack.states[0].dim() != 3 ||
      stack.parameters.size() != passes * each || sizes.empty() || sizes.back() < 1 ||
      !std::ranges::is_sorted(sizes, std::greater()) || sizes[0] > input.size(0) ||
      std::reduce(sizes.begin(), sizes.end()) != input.size(0)) {
    return false;
  }
  const int64_t units = stack.states[0].size(2);
  const int64_t gates = ops::gate_count(kind.cell) * units;
  for (size_t i = 0; i < stack.parameters.size(); ++i) {
    const int64_t features = i < kind.directions * each ? input.size(1) : kind.directions * units;
    at::DimVector shape{gates};
    if (i % each < 2) shape.push_back(i % each == 0 ? features : units);
    if (stack.parameters[i].sizes() != at::IntArrayRef(shape)) return false;
  }
  return std::ranges::all_of(stack.states, [&](const Tensor& state) {
    return state.sizes().equals({passes, sizes[0], units});
  });
}

// The packed output and the last states, or nothing if the composite must run.
std::optional<Tensors> run(const Tensor& packed, Stack stack) {
  if (!shapes_fit(packed, stack)) return std::nullopt;
  Tensor rows = for_autocast(packed);
  for (Tensors* list : {&stack.states, &stack.parameters}) {
    std::ranges::transform(*list, list->begin(), for_autocast);
  }
  if (!has_kernels(rows, stack)) return std::nullopt;

  const int64_t directions = stack.kind.directions;
  const size_t each = directions * stack.kind.parameters_per_direction();
  std::vector<Tensors> last(stack.states.size());
  for (const int64_t layer : c10::irange(stack.layers)) {
    if (layer > 0 && stack.dropout != 0) rows = at::dropout(rows, stack.dropout, true);
    Tensors first;
    for (const Tensor& state : stack.states) {
      first.push_back(state.narrow(0, layer * directions, directions));
    }
    const Tensors results = recurrent_layer(stack.kind, rows, first,
                                            TensorList(stack.parameters).slice(layer * each, each));
    rows = results[0];
    for (size_t i = 0; i < last.size(); ++i) last[i].push_back(results[1 + i]);
  }
  Tensors results{rows};
  for (const Tensors& layers : last) results.push_back(at::cat(layers));
  return results;
}

// An LSTM has a list of states, and the other cells one.
template <Cell kCell>
struct Signature {
  static constexpr bool kIsLstm = kCell == Cell::Lstm;
  using States = std::conditional_t<kIsLstm, TensorList, const Tensor&>;
  using Result =
      std::conditional_t<kIsLstm, std::tuple<Tensor, Tensor, Tensor>, std::tuple<Tensor, Tensor>>;

  static Result padded(const Tensor& input, States states, TensorList parameters, bool has_biases,
                       int64_t layers, double dropout, bool train, bool bidirectional,
                       bool batch_first) {
    if (all_plain(input, states, parameters) && input.dim() == 3) {
      const Tensor steps = batch_first ? input.transpose(0, 1) : input;
      const RecurrentKind kind{kCell, has_biases, bidirectional ? 2 : 1,
                               std::vector<int64_t>(steps.size(0), steps.size(1))};
      if (auto results = run(steps.flatten(0, 1), {kind, TensorList(states).vec(), parameters.vec(),
                                                   layers, train ? dropout : 0})) {
        Tensor& output = results->front();
        output = at::_unsafe_view(output, {steps.size(0), steps.size(1), output.size(1)});
        if (batch_first) output = output.transpose(0, 1);
        return result_of(*results);
      }
    }
    return composite(input, states, parameters, has_biases, layers, dropout, train, bidirectional,
                     batch_first);
  }

  static Result packed(const Tensor& data, const Tensor& batch_sizes, States states,
                       TensorList parameters, bool has_biases, int64_t layers, double dropout,
                       bool train, bool bidirectional) {
    if (all_plain(data, states, parameters) && data.dim() == 2 && batch_sizes.is_cpu() &&
        batch_sizes.dim() == 1 && batch_sizes.scalar_type() == at::kLong &&
        batch_sizes.is_contiguous() && !at::isTensorSubclassLike(batch_sizes)) {
      const at::IntArrayRef sizes(batch_sizes.const_data_ptr<int64_t>(), batch_sizes.numel());
      const RecurrentKind kind{kCell, has_biases, bidirectional ? 2 : 1, sizes.vec()};
      if (const auto results = run(data, {kind, TensorList(states).vec(), parameters.vec(), layers,
                                          train ? dropout : 0})) {
        return result_of(*results);
      }
    }
    return composite(data, batch_sizes, states, parameters, has_biases, layers, dropout, train,
                     bidirectional);
  }

 private:
  static Result result_of(const Tensors& results) {
    if constexpr (kIsLstm) {
      return {results[0], results[1], results[2]};
    } else {
      return {results[0], results[1]};
    }
  }

  static Result composite(const auto&... arguments) {
    if constexpr (kCell == Cell::Lstm) {
      return at::native::lstm(arguments...);
    } else if constexpr (kCell == Cell::Gru) {
      return at::native::gru(arguments...);
    } else if constexpr (kCell == Cell::Tanh) {
      return at::native::rnn_tanh(arguments...);
    } else {
      return at::native::rnn_relu(arguments...);
    }
  }
};

template <Cell kCell>
void add_stack(torch::Library& library, const std::string& name) {
  library.impl((name + ".input").c_str(), Signature<kCell>::padded);
  library.impl((name + ".data").c_str(), Signature<kCell>::packed);
}

void add_stacks(torch::Library& library) {
  add_stack<Cell::Lstm>(library, "lstm");
  add_stack<Cell::Gru>(library, "gru");
  add_stack<Cell::Tanh>(library, "rnn_tanh");
  add_stack<Cell::Relu>(library, "rnn_relu");
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) { add_stacks(library); }
// Inference mode skips autograd's key.
TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) { add_stacks(library); }

}  // namespace keel::aten
