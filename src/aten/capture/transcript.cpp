#include "aten/capture/transcript.h"

#include <torch/csrc/autograd/python_variable.h>

#include <utility>

#include "aten/capture/generators.h"
#include "aten/common/errors.h"

namespace keel::aten {

const at::Tensor& Match::tensor(size_t index) const {
  return THPVariable_Unpack(objects[guards->tensors()[index].node].ptr());
}

std::optional<std::string> Transcript::difference(const Transcript& other) const {
  if (auto found = recording.difference(other.recording)) return found;
  if (blueprints != other.blueprints || results != other.results) {
    return "its results or gradients changed in layout";
  }
  if (segments != other.segments) return "its effect on gradients or generators changed";
  if (read_on_host != other.read_on_host) return "it read other CPU tensors";
  return std::nullopt;
}

Playback::Playback(std::shared_ptr<const Transcript> transcript, Match& match)
    : transcript_(std::move(transcript)),
      match_(std::move(match)),
      replay_(transcript_->recording),
      builder_(transcript_->recording, replay_),
      built_(transcript_->blueprints.size()) {
  // Gradients that are only thrown away must not add to the step's peak.
  for (const size_t node : transcript_->unused_gradients) match_.objects[node] = {};
}

std::vector<double> Playback::count(const std::vector<size_t>& counters) const {
  std::vector<double> values;
  values.reserve(counters.size());
  for (const size_t index : counters) {
    const at::Tensor& counter = match_.tensor(index);
    values.push_back(counter.scalar_type() == at::kFloat ? ++*counter.mutable_data_ptr<float>()
                                                         : ++*counter.mutable_data_ptr<double>());
  }
  return values;
}

// Python has run since the last segment, and may have given a tensor other memory.
void Playback::rematch() {
  const Guards& guards = *match_.guards;
  bool unchanged = true;
  for (size_t i = 0; i < guards.tensors().size(); ++i) {
    const Guards::Watched& watched = guards.tensors()[i];
    if (match_.objects[watched.node]) unchanged &= guards.matches(watched, match_.tensor(i));
  }
  TORCH_CHECK(unchanged && !guards.locate_inputs(match_.objects, match_.starts),
              "keel: an optimizer's or scheduler's step() changed a tensor's shape, dtype or "
              "aliasing in the middle of a replay. Do not capture a function that calls it.");
}

void Playback::run_segment(const std::vector<double>& numbers) {
  if (segment_ > 0) rematch();
  const Transcript::Segment& segment = transcript_->segments.at(segment_++);
  TORCH_CHECK(numbers.size() == segment.numbers, "keel: a replay was given ", numbers.size(),
              " optimizer scalars for ", segment.numbers, " slots");
  for (const auto& change : segment.gradients) {
    match_.tensor(change.tensor).mutable_grad().reset();
  }
  for (const auto& [index, bumps] : segment.version_bumps) {
    c10::TensorImpl* tensor = match_.tensor(index).unsafeGetTensorImpl();
    for (uint32_t i = 0; i < bumps; ++i) tensor->bump_version();
  }
  const std::vector<runtime::Philox> keys = reserve_keys(transcript_->generators, segment.advances);
  {
    const pybind11::gil_scoped_release no_gil;
    translated([&] { replay_.append_segment({match_.starts, keys, numbers}); });
  }
  for (const auto& [tensor, blueprint] : segment.gradients) {
    if (blueprint) match_.tensor(tensor).mutable_grad() = build(*blueprint);
  }
}

std::vector<at::Tensor> Playback::results() {
  std::vector<at::Tensor> tensors;
  tensors.reserve(transcript_->results.size());
  for (const size_t blueprint : transcript_->results) tensors.push_back(build(blueprint));
  return tensors;
}

const at::Tensor& Playback::build(size_t index) {
  const Blueprint& blueprint = transcript_->blueprints[index];
  if (blueprint.given && !blueprint.slot) return match_.tensor(*blueprint.given);
  at::Tensor& built = built_[index];
  if (built.defined()) return built;
  built = blueprint.given ? Builder::view(blueprint, match_.tensor(*blueprint.given),
                                          match_.starts[blueprint.slot.value()])
                          : builder_.created(blueprint);
  return built;
}

}  // namespace keel::aten
