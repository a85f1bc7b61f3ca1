#include "aten/capture/program.h"

#include <torch/csrc/autograd/python_variable.h>

#include <utility>

#include "aten/common/errors.h"
#include "aten/device/allocator.h"
#include "aten/device/generator.h"

namespace keel::aten {

const at::Tensor& Binding::tensor(size_t index) const {
  return THPVariable_Unpack(objects[guards->tensors()[index].node].ptr());
}

std::optional<std::string> Program::difference(const Program& other) const {
  if (auto found = recording.difference(other.recording)) return found;
  if (blueprints != other.blueprints || results != other.results) {
    return "its results or gradients changed in layout";
  }
  if (segments != other.segments) return "its effect on gradients or generators changed";
  if (read_on_host != other.read_on_host) return "it read other CPU tensors";
  return std::nullopt;
}

ProgramRun::ProgramRun(std::shared_ptr<const Program> program, Binding& binding)
    : program_(std::move(program)),
      binding_(std::move(binding)),
      replay_(program_->recording),
      built_(program_->blueprints.size()) {
  // Gradients that are only thrown away must not add to the step's peak.
  for (const size_t node : program_->unused_gradients) binding_.objects[node] = {};
}

std::vector<double> ProgramRun::count(const std::vector<size_t>& counters) const {
  std::vector<double> values;
  values.reserve(counters.size());
  for (const size_t index : counters) {
    const at::Tensor& counter = binding_.tensor(index);
    values.push_back(counter.scalar_type() == at::kFloat ? ++*counter.mutable_data_ptr<float>()
                                                         : ++*counter.mutable_data_ptr<double>());
  }
  return values;
}

// Python has run since the last segment, and may have given a tensor other memory.
void ProgramRun::rebind() {
  const Guards& guards = *binding_.guards;
  bool unchanged = true;
  for (size_t i = 0; i < guards.tensors().size(); ++i) {
    const Guards::Watched& watched = guards.tensors()[i];
    if (binding_.objects[watched.node]) unchanged &= guards.matches(watched, binding_.tensor(i));
  }
  TORCH_CHECK(unchanged && !guards.locate_inputs(binding_.objects, binding_.starts),
              "keel: an optimizer's or scheduler's step() changed a tensor's shape, dtype or "
              "aliasing in the middle of a replay. Do not capture a function that calls it.");
}

void ProgramRun::run_segment(const std::vector<double>& numbers) {
  if (segment_ > 0) rebind();
  const Program::Segment& segment = program_->segments.at(segment_++);
  for (const auto& change : segment.gradients)
    binding_.tensor(change.tensor).mutable_grad().reset();
  for (const auto& [index, bumps] : segment.version_bumps) {
    c10::TensorImpl* tensor = binding_.tensor(index).unsafeGetTensorImpl();
    for (uint32_t i = 0; i < bumps; ++i) tensor->bump_version();
  }
  std::vector<runtime::Philox> keys(program_->generators.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    const std::optional<at::Generator>& generator = program_->generators[i];
    if (!generator) continue;
    const PhiloxState state = reserve_philox(generator, generator->device(), segment.advances[i]);
    keys[i] = {state.seed, state.offset};
  }
  {
    const pybind11::gil_scoped_release no_gil;
    translated([&] { replay_.append_segment({binding_.starts, keys, numbers}); });
  }
  for (const auto& [tensor, blueprint] : segment.gradients) {
    if (blueprint) binding_.tensor(tensor).mutable_grad() = build(*blueprint);
  }
}

std::vector<at::Tensor> ProgramRun::results() {
  std::vector<at::Tensor> tensors;
  tensors.reserve(program_->results.size());
  for (const size_t blueprint : program_->results) tensors.push_back(build(blueprint));
  return tensors;
}

c10::Storage ProgramRun::storage_of(const Program::Blueprint& blueprint) {
  if (blueprint.watched) return binding_.tensor(*blueprint.watched).storage();
  const auto wrap = [&](void* data, int64_t bytes) {
    return c10::Storage(c10::Storage::use_byte_size_t(), bytes,
                        own_block(data, bytes, blueprint.device), device_allocator(), true);
  };
  if (!blueprint.slot) return wrap(nullptr, 0);
  const uint32_t slot = *blueprint.slot;
  c10::Storage& storage = storages_[slot];
  if (!storage) {
    storage = wrap(translated([&] { return replay_.take(slot).raw(); }),
                   program_->recording.bytes_of(slot));
  }
  return storage;
}

const at::Tensor& ProgramRun::build(size_t index) {
  const Program::Blueprint& blueprint = program_->blueprints[index];
  if (blueprint.watched && !blueprint.slot) return binding_.tensor(*blueprint.watched);
  at::Tensor& built = built_[index];
  if (built.defined()) return built;

  c10::Storage storage = storage_of(blueprint);
  int64_t offset = blueprint.offset;
  if (blueprint.watched) {
    offset +=
        binding_.starts[blueprint.slot.value()] - static_cast<const std::byte*>(storage.data());
  }
  built = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
      caffe2::TypeMeta::fromScalarType(blueprint.dtype));
  c10::TensorImpl* impl = built.unsafeGetTensorImpl();
  impl->set_sizes_and_strides(blueprint.sizes, blueprint.strides, offset / built.element_size());
  if (blueprint.watched && !built.is_inference()) {
    const at::Tensor& base = binding_.tensor(*blueprint.watched);
    if (!base.is_inference())
      impl->set_version_counter(base.unsafeGetTensorImpl()->version_counter());
  }
  return built;
}

}  // namespace keel::aten
