#include "ops/rnn/cell.h"

namespace keel::ops {
namespace {

constexpr int64_t kThreads = 128;
constexpr double kFlopsPerUnit = 100;

runtime::Launch start(runtime::Stream& stream, const char* shader, Cell cell, DType dtype) {
  return stream.launch(codegen::Variant(shader, kThreads)
                           .dtype("X", dtype)
                           .define("CELL", static_cast<int64_t>(cell)));
}

// A thread for each element of `state`.
void finish(runtime::Launch& launch, const View& state, const View& saved) {
  to_u32(saved.numel());
  launch.divisor(state.sizes[1])
      .u32(state.numel())
      .cost(kFlopsPerUnit * state.numel())
      .dispatch(ceil_div(state.numel(), kThreads));
}

}  // namespace

void cell_forward(runtime::Stream& stream, Cell cell, const CellForward& step) {
  if (step.state.numel() == 0) return;
  runtime::Launch launch = start(stream, "ops/rnn/cell_forward.comp", cell, step.state.dtype);
  launch.reads(step.input_gates).reads(step.hidden_gates);
  launch.reads(step.input_bias).reads(step.hidden_bias).reads(step.state);
  launch.writes(step.hidden).writes(step.next_cell).writes(step.saved);
  finish(launch, step.state, step.saved);
}

void cell_backward(runtime::Stream& stream, Cell cell, const CellBackward& step) {
  if (step.to_state.numel() == 0) return;
  runtime::Launch launch = start(stream, "ops/rnn/cell_backward.comp", cell, step.to_state.dtype);
  launch.reads(step.from_hidden).reads(step.from_cell);
  launch.reads(step.cell).reads(step.next_cell).reads(step.saved);
  launch.writes(step.to_input_gates).writes(step.to_hidden_gates).writes(step.to_state);
  finish(launch, step.to_state, step.saved);
}

}  // namespace keel::ops
