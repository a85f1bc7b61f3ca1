// The input's products and the weights' gradients are each one product over all steps.
#include "aten/rnn/layer.h"

#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>

#include "aten/common/errors.h"
#include "aten/common/plain.h"
#include "aten/common/tensors.h"
#include "ops/rnn/sequence.h"

namespace keel::aten {
namespace {

using ops::Cell;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

enum Parameter : uint8_t { kInputWeights, kHiddenWeights, kInputBias, kHiddenBias };

// A layer's arguments, or their gradients, as one list: the input, the states and the parameters.
struct Arguments {
  const RecurrentKind* kind;
  variable_list all;

  size_t place(int64_t direction, Parameter parameter) const {
    return 1 + kind->states() + (direction * kind->parameters_per_direction()) + parameter;
  }
  const Tensor& input() const { return all[0]; }
  at::TensorList states() const { return at::TensorList(all).slice(1, kind->states()); }
  at::TensorList parameters() const { return at::TensorList(all).slice(1 + kind->states()); }
  const Tensor& at(int64_t direction, Parameter parameter) const {
    return all[place(direction, parameter)];
  }
  int64_t units() const { return all[1].size(2); }

  std::vector<View> hidden_weights() const {
    std::vector<View> views;
    for (const int64_t direction : c10::irange(kind->directions)) {
      views.push_back(view_of(at(direction, kHiddenWeights)));
    }
    return views;
  }
};

ops::RecurrentState state_of(at::TensorList states) {
  return {optional_view_of(states[0]),
          states.size() == 2 ? optional_view_of(states[1]) : std::nullopt};
}

// What the backward pass needs beside the arguments: see ops::RecurrentPass.
struct Trace {
  Tensor gates;
  Tensor saved;
};

variable_list run_forward(const Arguments& layer, const Trace& trace) {
  const RecurrentKind& kind = *layer.kind;
  variable_list biases;
  for (const int64_t direction : c10::irange(kind.directions)) {
    Tensor terms = trace.gates[direction];
    const Tensor weights = layer.at(direction, kInputWeights).t();
    if (kind.has_biases) {
      at::addmm_out(terms, layer.at(direction, kInputBias), layer.input(), weights);
      biases.push_back(layer.at(direction, kHiddenBias));
    } else {
      at::mm_out(terms, layer.input(), weights);
    }
  }
  const Tensor bias = biases.empty() ? Tensor() : at::stack(biases);
  variable_list results{
      trace.gates.new_empty({layer.input().size(0), kind.directions * layer.units()})};
  for (const Tensor& state : layer.states()) results.push_back(state.new_empty(state.sizes()));
  translated([&] {
    ops::recurrent_forward(stream_of(trace.gates),
                           {kind.cell, kind.batch_sizes, layer.hidden_weights(),
                            view_of(trace.gates), optional_view_of(trace.saved)},
                           optional_view_of(bias), state_of(layer.states()), view_of(results[0]),
                           state_of(at::TensorList(results).slice(1)));
  });
  return results;
}

variable_list run_backward(const Arguments& layer, const Trace& trace,
                           const variable_list& upstream, const std::vector<bool>& wanted) {
  const RecurrentKind& kind = *layer.kind;
  Arguments gradients{&kind, variable_list(layer.all.size())};
  for (size_t i = 1; i <= kind.states(); ++i) {
    if (wanted[i]) gradients.all[i] = trace.gates.new_empty(layer.all[i].sizes());
  }
  const Tensor from_output = upstream[0].defined() ? upstream[0].contiguous() : Tensor();
  const Tensor to_input_gates = at::empty_like(trace.gates);
  const bool differ = kind.cell == Cell::Gru;
  const Tensor to_hidden_gates = differ ? at::empty_like(trace.gates) : to_input_gates;
  translated([&] {
    ops::recurrent_backward(
        stream_of(trace.gates),
        {kind.cell, kind.batch_sizes, layer.hidden_weights(), view_of(trace.gates),
         view_of(trace.saved)},
        {.from_output = optional_view_of(from_output),
         .from_last = state_of(at::TensorList(upstream).slice(1)),
         .to_input_gates = view_of(to_input_gates),
         .to_hidden_gates = differ ? optional_view_of(to_hidden_gates) : std::nullopt,
         .to_first = state_of(gradients.states())});
  });

  for (const int64_t direction : c10::irange(kind.directions)) {
    const auto give = [&](Parameter parameter, const auto& compute) {
      const size_t place = layer.place(direction, parameter);
      if (wanted[place]) gradients.all[place] = compute();
    };
    const Tensor to_input = to_input_gates[direction];
    const Tensor to_hidden = to_hidden_gates[direction];
    if (wanted[0]) {
      const Tensor& weights = layer.at(direction, kInputWeights);
      Tensor& sum = gradients.all[0];
      sum = sum.defined() ? sum.addmm_(to_input, weights) : to_input.mm(weights);
    }
    give(kInputWeights, [&] { return to_input.t().mm(layer.input()); });
    give(kHiddenWeights, [&] { return to_hidden.t().mm(trace.saved[direction].select(1, 0)); });
    if (!kind.has_biases) continue;
    give(kInputBias, [&] { return to_input.sum(0); });
    give(kHiddenBias, [&] {
      const Tensor& same = gradients.at(direction, kInputBias);
      return !differ && same.defined() ? same.clone() : to_hidden.sum(0);
    });
  }
  return std::move(gradients.all);
}

variable_list run_composite(const Arguments& layer) {
  const RecurrentKind& kind = *layer.kind;
  const Tensor sizes = at::tensor(at::IntArrayRef(kind.batch_sizes), at::kLong);
  const bool both = kind.directions == 2;
  if (kind.cell == Cell::Lstm) {
    const auto [output, hidden, cell] =
        at::native::lstm(layer.input(), sizes, layer.states(), layer.parameters(), kind.has_biases,
                         1, 0, true, both);
    return {output, hidden, cell};
  }
  using Packed = std::tuple<Tensor, Tensor> (*)(const Tensor&, const Tensor&, const Tensor&,
                                                at::TensorList, bool, int64_t, double, bool, bool);
  Packed composite = at::native::gru;
  if (kind.cell == Cell::Tanh) composite = at::native::rnn_tanh;
  if (kind.cell == Cell::Relu) composite = at::native::rnn_relu;
  const auto [output, hidden] = composite(layer.input(), sizes, layer.states()[0],
                                          layer.parameters(), kind.has_biases, 1, 0, true, both);
  return {output, hidden};
}

// Runs the layer again as PyTorch's composite, whose gradients can be differentiated and batched.
variable_list composite_backward(Arguments layer, const variable_list& upstream,
                                 const std::vector<bool>& wanted) {
  const bool create_graph = at::GradMode::is_enabled();
  const at::AutoGradMode recording(true);
  // One argument may depend on another. Their aliases do not, and have no hooks.
  variable_list inputs;
  for (size_t i = 0; i < layer.all.size(); ++i) {
    if (wanted[i]) inputs.push_back(layer.all[i] = layer.all[i].alias());
  }
  const variable_list results = run_composite(layer);
  variable_list outputs;
  variable_list slopes;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!upstream[i].defined() || !results[i].requires_grad()) continue;
    outputs.push_back(results[i]);
    slopes.push_back(upstream[i]);
  }
  variable_list gradients(layer.all.size());
  if (outputs.empty()) return gradients;
  const variable_list found =
      torch::autograd::grad(outputs, inputs, slopes, create_graph, create_graph, true);
  for (size_t i = 0, next = 0; i < gradients.size(); ++i) {
    if (wanted[i]) gradients[i] = found[next++];
  }
  return gradients;
}

struct RecurrentLayer : torch::autograd::Function<RecurrentLayer> {
  static variable_list forward(AutogradContext* context, at::TensorList tensors,
                               const RecurrentKind* kind, bool saves) {
    Arguments layer{kind, tensors.vec()};
    const Tensor& input = tensors[0];
    const c10::DeviceGuard guard(input.device());
    const int64_t rows = input.size(0);
    Trace trace{.gates = input.new_empty(
                    {kind->directions, rows, ops::gate_count(kind->cell) * layer.units()})};
    if (!saves) return run_forward(layer, trace);
    trace.saved =
        input.new_empty({kind->directions, rows, ops::saved_parts(kind->cell), layer.units()});
    variable_list results = run_forward(layer, trace);
    layer.all.insert(layer.all.end(), {trace.gates, trace.saved});
    context->save_for_backward(std::move(layer.all));
    context->set_materialize_grads(false);
    context->saved_data["cell"] = static_cast<int64_t>(kind->cell);
    context->saved_data["has_biases"] = kind->has_biases;
    context->saved_data["batch_sizes"] = kind->batch_sizes;
    return results;
  }

  static variable_list backward(AutogradContext* context, variable_list upstream) {
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    variable_list tensors = context->get_saved_variables();
    const bool fuses = !at::GradMode::is_enabled() && std::ranges::all_of(upstream, is_plain) &&
                       std::ranges::all_of(tensors, is_plain);
    const Trace trace{tensors.end()[-2].contiguous(), tensors.back().contiguous()};
    tensors.resize(tensors.size() - 2);
    const RecurrentKind kind{.cell = static_cast<Cell>(context->saved_data["cell"].toInt()),
                             .has_biases = context->saved_data["has_biases"].toBool(),
                             .directions = trace.gates.size(0),
                             .batch_sizes = context->saved_data["batch_sizes"].toIntVector()};
    std::vector<bool> wanted(tensors.size());
    for (size_t i = 0; i < tensors.size(); ++i) wanted[i] = context->needs_input_grad(i);
    const Arguments layer{&kind, std::move(tensors)};
    const c10::DeviceGuard guard(trace.gates.device());
    variable_list gradients = fuses ? run_backward(layer, trace, upstream, wanted)
                                    : composite_backward(layer, upstream, wanted);
    gradients.resize(gradients.size() + 2);  // for `kind` and `saves`
    return gradients;
  }
};

}  // namespace

std::vector<Tensor> recurrent_layer(const RecurrentKind& kind, const Tensor& input,
                                    at::TensorList states, at::TensorList parameters) {
  variable_list tensors{input};
  tensors.insert(tensors.end(), states.begin(), states.end());
  tensors.insert(tensors.end(), parameters.begin(), parameters.end());
  const bool saves =
      at::GradMode::is_enabled() && std::ranges::any_of(tensors, &Tensor::requires_grad);
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  return RecurrentLayer::apply(at::TensorList(tensors), &kind, saves);
}

}  // namespace keel::aten
