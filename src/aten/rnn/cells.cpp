// The fused LSTM and GRU cells, on which PyTorch builds the cell modules and its composite layers.
//
// For float64 and complex types they are spelled out in other operators. So they are for
// forward-mode gradients, for which PyTorch has no formula.
#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/sigmoid_backward.h>
#include <ATen/ops/tanh_backward.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>
#include <array>

#include "aten/common/registry.h"
#include "aten/common/tensors.h"
#include "ops/rnn/cell.h"

namespace keel::aten {
namespace {

using ops::Cell;
using MaybeTensor = std::optional<Tensor>;

// Checks tensors against a cell's [batch, hidden size], and makes them dense.
class Units {
 public:
  Units(const Tensor& model, int64_t parts) : options_(model.options()) {
    TORCH_CHECK(model.dim() == 2 && model.size(1) % parts == 0 &&
                    (model.is_floating_point() || model.is_complex()),
                "keel: a recurrent cell needs a floating-point matrix with a multiple of ", parts,
                " columns, but got ", model.dtype(), " of shape ", model.sizes());
    batch_ = model.size(0);
    size_ = model.size(1) / parts;
  }

  bool has_kernel() const { return is_real(options_.dtype().toScalarType()); }
  Tensor empty(int64_t parts = 1) const { return at::empty({batch_, parts * size_}, options_); }
  Tensor matrix(const char* name, const MaybeTensor& tensor, int64_t parts = 1) const {
    return checked(name, tensor, {batch_, parts * size_});
  }
  Tensor bias(const char* name, const MaybeTensor& tensor, int64_t parts) const {
    return checked(name, tensor, {parts * size_});
  }

 private:
  Tensor checked(const char* name, const MaybeTensor& tensor, at::IntArrayRef sizes) const {
    if (!tensor || !tensor->defined()) return {};
    TORCH_CHECK(tensor->sizes() == sizes && tensor->dtype() == options_.dtype(),
                "keel: a recurrent cell expected ", name, " to be ", options_.dtype(), " of shape ",
                sizes, ", but got ", tensor->dtype(), " of shape ", tensor->sizes());
    return tensor->contiguous();
  }

  at::TensorOptions options_;
  int64_t batch_ = 0;
  int64_t size_ = 0;
};

struct Step {
  Tensor hidden;
  Tensor cell;
  Tensor saved;
};

Step spelled_out(Cell cell, const Tensor& input_gates, const Tensor& hidden_gates,
                 const Tensor& state) {
  const std::vector<Tensor> x = input_gates.tensor_split(ops::gate_count(cell), 1);
  const std::vector<Tensor> h = hidden_gates.tensor_split(ops::gate_count(cell), 1);
  const Tensor first = (x[0] + h[0]).sigmoid();
  const Tensor retain = (x[1] + h[1]).sigmoid();
  if (cell == Cell::Gru) {
    const Tensor candidate = (x[2] + first * h[2]).tanh();
    return {candidate + retain * (state - candidate), Tensor(),
            at::cat({first, retain, candidate, state, h[2]}, 1)};
  }
  const Tensor candidate = (x[2] + h[2]).tanh();
  const Tensor emit = (x[3] + h[3]).sigmoid();
  const Tensor next = retain * state + first * candidate;
  return {emit * next.tanh(), next, at::cat({first, retain, candidate, emit}, 1)};
}

bool has_tangent(const Tensor& tensor) {
  return tensor.defined() && tensor._fw_grad(/*level=*/0).defined();
}

Step forward(Cell cell, const Tensor& input_gates, const Tensor& hidden_gates, const Tensor& state,
             const MaybeTensor& input_bias, const MaybeTensor& hidden_bias) {
  const int64_t gates = ops::gate_count(cell);
  const Units units(input_gates, gates);
  const Tensor x = units.matrix("input_gates", input_gates, gates);
  const Tensor h = units.matrix("hidden_gates", hidden_gates, gates);
  const Tensor x_bias = units.bias("input_bias", input_bias, gates);
  const Tensor h_bias = units.bias("hidden_bias", hidden_bias, gates);
  const Tensor previous = units.matrix("the state", state);
  if (!units.has_kernel() ||
      std::ranges::any_of(std::array{x, h, x_bias, h_bias, previous}, has_tangent)) {
    return spelled_out(cell, x_bias.defined() ? x + x_bias : x, h_bias.defined() ? h + h_bias : h,
                       previous);
  }

  Step step{units.empty(), cell == Cell::Lstm ? units.empty() : Tensor(),
            units.empty(ops::saved_count(cell))};
  ops::cell_forward(
      stream_of(x), cell,
      {view_of(x), view_of(h), optional_view_of(x_bias), optional_view_of(h_bias),
       view_of(previous), view_of(step.hidden), optional_view_of(step.cell), view_of(step.saved)});
  return step;
}

std::tuple<Tensor, Tensor, Tensor> lstm(const Tensor& input_gates, const Tensor& hidden_gates,
                                        const Tensor& cell, const MaybeTensor& input_bias,
                                        const MaybeTensor& hidden_bias) {
  Step step = forward(Cell::Lstm, input_gates, hidden_gates, cell, input_bias, hidden_bias);
  return {std::move(step.hidden), std::move(step.cell), std::move(step.saved)};
}

std::tuple<Tensor, Tensor> gru(const Tensor& input_gates, const Tensor& hidden_gates,
                               const Tensor& hidden, const MaybeTensor& input_bias,
                               const MaybeTensor& hidden_bias) {
  Step step = forward(Cell::Gru, input_gates, hidden_gates, hidden, input_bias, hidden_bias);
  return {std::move(step.hidden), std::move(step.saved)};
}

// With a tangent the cell runs above autograd, which then follows its operators.
template <auto kCell>
void differentiable(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const auto is_dual = [](const c10::IValue& value) {
    return value.isTensor() && has_tangent(value.toTensor());
  };
  if (std::ranges::none_of(torch::jit::last(*stack, op.schema().arguments().size()), is_dual)) {
    return op.callBoxedForDispatchKey(c10::DispatchKey::Autograd, *stack);
  }
  c10::KernelFunction::makeFromUnboxedFunction(TORCH_FN(kCell)).callBoxed(op, {}, stack);
}

Tensor bias_gradient(const Tensor& to_gates, bool has_bias) {
  return has_bias ? to_gates.sum(0) : Tensor();
}

std::tuple<Tensor, Tensor, Tensor> lstm_backward(const MaybeTensor& grad_hy,
                                                 const MaybeTensor& grad_cy, const Tensor& cx,
                                                 const Tensor& cy, const Tensor& workspace,
                                                 bool has_bias) {
  const Units units(workspace, ops::saved_count(Cell::Lstm));
  const Tensor from_hidden = units.matrix("grad_hy", grad_hy);
  const Tensor from_cell = units.matrix("grad_cy", grad_cy);
  if (!from_hidden.defined() && !from_cell.defined()) return {};
  const Tensor cell = units.matrix("cx", cx);
  const Tensor next_cell = units.matrix("cy", cy);
  const Tensor saved = workspace.contiguous();

  Tensor to_gates;
  Tensor to_state;
  if (units.has_kernel()) {
    to_gates = units.empty(ops::gate_count(Cell::Lstm));
    to_state = units.empty();
    ops::cell_backward(
        stream_of(saved), Cell::Lstm,
        {optional_view_of(from_hidden), optional_view_of(from_cell), view_of(cell),
         view_of(next_cell), view_of(saved), view_of(to_gates), std::nullopt, view_of(to_state)});
  } else {
    const std::vector<Tensor> gate = saved.tensor_split(ops::saved_count(Cell::Lstm), 1);
    const Tensor upstream = from_hidden.defined() ? from_hidden : at::zeros_like(cell);
    const Tensor squashed = next_cell.tanh();
    Tensor to_cell = at::tanh_backward(upstream * gate[3].conj(), squashed);
    if (from_cell.defined()) to_cell = to_cell + from_cell;
    to_gates = at::cat({at::sigmoid_backward(to_cell * gate[2].conj(), gate[0]),
                        at::sigmoid_backward(to_cell * cell.conj(), gate[1]),
                        at::tanh_backward(to_cell * gate[0].conj(), gate[2]),
                        at::sigmoid_backward(upstream * squashed.conj(), gate[3])},
                       1);
    to_state = to_cell * gate[1].conj();
  }
  return {to_gates, to_state, bias_gradient(to_gates, has_bias)};
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> gru_backward(const Tensor& grad_hy,
                                                                const Tensor& workspace,
                                                                bool has_bias) {
  const Units units(workspace, ops::saved_count(Cell::Gru));
  const Tensor upstream = units.matrix("grad_hy", grad_hy);
  const Tensor saved = workspace.contiguous();

  Tensor to_input;
  Tensor to_hidden;
  Tensor to_state;
  if (units.has_kernel()) {
    to_input = units.empty(ops::gate_count(Cell::Gru));
    to_hidden = units.empty(ops::gate_count(Cell::Gru));
    to_state = units.empty();
    ops::cell_backward(stream_of(saved), Cell::Gru,
                       {view_of(upstream), std::nullopt, std::nullopt, std::nullopt, view_of(saved),
                        view_of(to_input), view_of(to_hidden), view_of(to_state)});
  } else {
    const std::vector<Tensor> part = saved.tensor_split(ops::saved_count(Cell::Gru), 1);
    const Tensor to_candidate = at::tanh_backward(upstream * (1 - part[1]).conj(), part[2]);
    const Tensor to_reset = at::sigmoid_backward(to_candidate * part[4].conj(), part[0]);
    const Tensor to_retain = at::sigmoid_backward(upstream * (part[3] - part[2]).conj(), part[1]);
    to_input = at::cat({to_reset, to_retain, to_candidate}, 1);
    to_hidden = at::cat({to_reset, to_retain, to_candidate * part[0].conj()}, 1);
    to_state = upstream * part[1].conj();
  }
  return {to_input, to_hidden, to_state, bias_gradient(to_input, has_bias),
          bias_gradient(to_hidden, has_bias)};
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) {
  using torch::CppFunction;
  library.impl("_thnn_fused_lstm_cell",
               CppFunction::makeFromBoxedFunction<&differentiable<lstm>>());
  library.impl("_thnn_fused_gru_cell", CppFunction::makeFromBoxedFunction<&differentiable<gru>>());
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  const Accepts any_dtype{.any_dtype = true};
  add_operator(library, "_thnn_fused_lstm_cell", lstm, any_dtype);
  add_operator(library, "_thnn_fused_lstm_cell_backward_impl", lstm_backward, any_dtype);
  add_operator(library, "_thnn_fused_gru_cell", gru, any_dtype);
  add_operator(library, "_thnn_fused_gru_cell_backward", gru_backward, any_dtype);
}

}  // namespace keel::aten
