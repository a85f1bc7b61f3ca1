#include "ops/optim/optim.h"

#include <array>
#include <cmath>

namespace keel::ops {
namespace {

// The twins of those in quads.glsl.
constexpr int64_t kThreads = 256;
constexpr int64_t kGroupElements = kThreads * 4;

// The twins of those in step.comp.
enum Flag : uint32_t {
  kAligned = 1,
  kMaximize = 2,
  kDecoupledDecay = 4,
  kNesterov = 8,
  kFirstStep = 16,
};

// An optimizer as its shader takes it.
struct Rule {
  const char* name;
  uint32_t flags;
  std::array<double, 6> coefficients;
};

// Differences from 1 and logarithms are taken here, in double: in fp32, 1 - 0.999 is off by 1e-5.
Rule rule_of(const Adam& adam) {
  return {"adam",
          adam.decoupled_decay ? kDecoupledDecay : 0U,
          {1 - adam.beta1, adam.beta2, 1 - adam.beta2, std::log(adam.beta1), std::log(adam.beta2),
           adam.eps}};
}
Rule rule_of(const Sgd& sgd) {
  return {"sgd",
          (sgd.nesterov ? kNesterov : 0U) | (sgd.first_step ? kFirstStep : 0U),
          {sgd.momentum, 1 - sgd.dampening}};
}
Rule rule_of(const Adagrad& adagrad) { return {"adagrad", 0, {adagrad.rate_decay, adagrad.eps}}; }

bool holds_quads(const View& view) { return view.is_aligned(4 * size_of(view.dtype)); }

}  // namespace

void optimizer_step(runtime::Stream& stream, const Optimizer& optimizer, const StepOptions& options,
                    const StepTensors& tensors) {
  const int64_t count = tensors.parameter.numel();
  if (count == 0) return;
  const Rule rule = std::visit([](const auto& chosen) { return rule_of(chosen); }, optimizer);
  const bool aligned = holds_quads(tensors.parameter) && holds_quads(tensors.gradient) &&
                       std::ranges::all_of(tensors.states, holds_quads);
  const View& any_state = tensors.states.empty() ? tensors.parameter : tensors.states[0];

  runtime::Launch launch =
      stream.launch(codegen::Variant("ops/optim/step.comp", kThreads)
                        .text("RULE", rule.name)
                        .define("STATES", static_cast<int64_t>(tensors.states.size()))
                        .dtype("P", tensors.parameter.dtype)
                        .dtype("G", tensors.gradient.dtype)
                        .dtype("S", any_state.dtype));
  launch.updates(tensors.parameter);
  if (options.grad_scale) {
    launch.updates(tensors.gradient);
  } else {
    launch.reads(tensors.gradient);
  }
  for (const View& state : tensors.states) launch.updates(state);
  launch.reads(tensors.step).reads(options.rate_on_device);
  launch.reads(options.grad_scale).reads(options.found_inf);
  launch.u32(count).u32(rule.flags | (aligned ? kAligned : 0U) |
                        (options.maximize ? kMaximize : 0U));
  launch.f32(options.rate).f32(options.weight_decay);
  for (const double coefficient : rule.coefficients) launch.f32(coefficient);
  launch.cost(60.0 * static_cast<double>(count)).dispatch(ceil_div(count, kGroupElements));
}

void unscale(runtime::Stream& stream, std::span<const View> gradients, const View& inverse_scale,
             const View& found_inf) {
  // All that the launches share is the flag, which none reads and each can only set to 1.
  const runtime::Siblings siblings;
  for (const View& gradient : gradients) {
    const int64_t count = gradient.numel();
    if (count == 0) continue;
    stream.launch(codegen::Variant("ops/optim/unscale.comp", kThreads).dtype("G", gradient.dtype))
        .updates(gradient)
        .reads(inverse_scale)
        .updates(found_inf)
        .u32(count)
        .u32(holds_quads(gradient))
        .cost(static_cast<double>(count))
        .dispatch(ceil_div(count, kGroupElements));
  }
}

void update_scale(runtime::Stream& stream, const View& scale, const View& good_steps,
                  const View& found_inf, double growth, double backoff, int64_t interval) {
  stream.launch(codegen::Variant("ops/optim/update_scale.comp", 1))
      .updates(scale)
      .updates(good_steps)
      .reads(found_inf)
      .i64(interval)
      .f32(growth)
      .f32(backoff)
      .cost(1)
      .dispatch(1);
}

}  // namespace keel::ops
