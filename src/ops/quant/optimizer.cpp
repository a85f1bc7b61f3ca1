#include "ops/quant/optimizer.h"

#include <algorithm>
#include <cmath>

namespace keel::ops {
namespace {

constexpr int64_t kThreads = 256;

struct Rule {
  const char* name;
  size_t states;
  bool decays_weights;  // rather than adding to the gradient
};

constexpr auto kRules = std::to_array<Rule>({
    {"adam", 2, true},
    {"ademamix", 3, true},
    {"lion", 1, true},
    {"momentum", 1, false},
    {"rmsprop", 1, false},
    {"adagrad", 1, false},
});

const Rule& find_rule(std::string_view name, size_t states) {
  for (const Rule& rule : kRules) {
    if (rule.name != name) continue;
    if (rule.states == states) return rule;
    throw BadValue("the optimizer {} has {} states, not {}", name, rule.states, states);
  }
  throw BadValue("{} is none of adam, ademamix, lion, momentum, rmsprop and adagrad", name);
}

bool holds_quads(const View& view) { return view.is_aligned(4 * size_of(view.dtype)); }

}  // namespace

void blockwise_step(runtime::Stream& stream, const BlockwiseStep& step, const View& parameter,
                    const View& gradient, std::span<const BlockwiseState> states) {
  const Rule& rule = find_rule(step.rule, states.size());
  const int64_t count = parameter.numel();
  if (count == 0) return;
  const bool aligned = holds_quads(parameter) && holds_quads(gradient) &&
                       std::ranges::all_of(states, holds_quads, &BlockwiseState::values);
  runtime::Launch launch = stream.launch(codegen::Variant("ops/quant/blockwise_step.comp", kThreads)
                                             .text("RULE", rule.name)
                                             .define("STATES", static_cast<int64_t>(states.size()))
                                             .dtype("P", parameter.dtype)
                                             .dtype("S", states[0].values.dtype));
  launch.updates(parameter).reads(gradient);
  for (const BlockwiseState& state : states) {
    launch.updates(state.values).updates(state.scales).reads(state.table);
  }
  launch.u32(count).u32(aligned).u32(step.step == 1);
  // Differences from 1 are taken in double: in fp32, 1 - 0.999 is off by 1e-5.
  for (const double beta : step.betas) launch.f32(beta);
  for (const double beta : step.betas) launch.f32(1 - beta);
  const auto correction = [&](size_t i) {
    return 1 - std::pow(step.betas[i], static_cast<double>(step.step));
  };
  launch.f32(1 / correction(0)).f32(1 / std::sqrt(correction(1)));
  launch.f32(step.alpha).f32(step.eps).f32(step.rate).f32(step.gradient_scale);
  launch.f32(rule.decays_weights ? 1 - (step.rate * step.weight_decay) : 1);
  launch.f32(rule.decays_weights ? 0 : step.weight_decay);
  launch.cost(150.0 * static_cast<double>(count)).dispatch(ceil_div(count, 4 * kThreads));
}

}  // namespace keel::ops
