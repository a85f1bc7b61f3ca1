#include "aten/capture/cuda_graph.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "aten/capture/generators.h"
#include "aten/common/errors.h"
#include "aten/device/generator.h"
#include "runtime/devices.h"

namespace keel::aten {
namespace {

thread_local CudaGraph* capturing = nullptr;

}  // namespace

CudaGraph::CudaGraph(std::vector<at::Generator> generators,
                     std::function<std::string()> whereabouts)
    : generators_(with_default_generators(std::move(generators))),
      first_states_(states_of(generators_)) {
  translated([&] {
    recorder_.emplace(runtime::Recorder::Mode::Withhold, identities_of(generators_),
                      std::move(whereabouts));
  });
  recorder_->begin_segment(first_states_);
  capturing = this;
  callback_ = at::addThreadLocalCallback(at::RecordFunctionCallback(on_operator)
                                             .needsInputs(true)
                                             .scopes({at::RecordScope::FUNCTION}));
}

CudaGraph::~CudaGraph() {
  stop_capturing();
  for (const runtime::Recorder::Input& input : inputs_) {
    if (!input.on_host) runtime::release(memory::Pointer::from_raw(input.start));
  }
}

void CudaGraph::stop_capturing() noexcept {
  if (!recorder_) return;
  at::removeCallback(callback_);
  if (capturing == this) capturing = nullptr;
  inputs_ = recorder_->inputs();
  recorder_.reset();
}

std::unique_ptr<at::ObserverContext> CudaGraph::on_operator(const at::RecordFunction& call) {
  if (capturing == nullptr || std::string_view(call.name()) != "aten::copy_") return nullptr;
  const at::Tensor& source = call.inputs()[1].toTensor();
  if (!call.inputs()[0].toTensor().is_privateuseone() || !source.is_cpu() ||
      !source.has_storage() || source.numel() == 0) {
    return nullptr;
  }
  const c10::Storage& storage = source.storage();
  const auto is_it = [&](const Staged& one) { return one.storage.is_alias_of(storage); };
  if (std::ranges::none_of(capturing->staged_, is_it)) {
    const uint32_t input =
        capturing->recorder_->add_input({static_cast<const std::byte*>(storage.data()),
                                         static_cast<int64_t>(storage.nbytes()), true});
    capturing->staged_.push_back({storage, input});
  }
  return nullptr;
}

void CudaGraph::end() {
  TORCH_CHECK(capturing == this, "keel: a graph's capture must end on the thread that began it");
  runtime::Recorder& recorder = recorder_.value();
  recorder.end_segment();
  recorder.hold_survivors();
  // The capture itself draws nothing.
  for (size_t i = 0; i < generators_.size(); ++i) {
    at::Generator& generator = generators_[i];
    if (generator.current_seed() != first_states_[i].seed) {
      recorder.refuse("it seeds a generator");
      continue;
    }
    advances_.push_back(generator.get_offset() - first_states_[i].offset);
    generator.set_offset(first_states_[i].offset);
  }
  for (const Staged& staged : staged_) {
    if (staged.storage.use_count() > 1 && !recorder.has_uploaded(staged.input)) {
      recorder.refuse("it copies a CPU tensor that must first be converted or made contiguous");
    }
  }
  const std::optional<std::string> refusal = recorder.refusal();
  if (!refusal) recording_ = recorder.finish();
  stop_capturing();
  TORCH_CHECK(!refusal, "keel: this work cannot be captured in a graph, because ", *refusal);
}

void CudaGraph::replay() const {
  TORCH_CHECK(recording_, "keel: replay() needs a graph whose capture has succeeded");
  std::vector<const std::byte*> starts;
  starts.reserve(inputs_.size());
  for (const runtime::Recorder::Input& input : inputs_) starts.push_back(input.start);
  for (const auto& [storage, input] : staged_) {
    TORCH_CHECK(std::cmp_greater_equal(storage.nbytes(), inputs_[input].bytes),
                "keel: a CPU tensor that the graph copies has been shrunk");
    starts[input] = static_cast<const std::byte*>(storage.data());
  }
  std::vector<runtime::Philox> keys;
  keys.reserve(generators_.size());
  for (size_t i = 0; i < generators_.size(); ++i) {
    const PhiloxState state = reserve_philox(generators_[i], generators_[i].device(), advances_[i]);
    keys.push_back({state.seed, state.offset});
  }
  translated([&] {
    if (runtime::Listener::current() != nullptr) {
      runtime::Listener::current()->left_the_tape("it replays a graph", true);
    }
    runtime::Recording::Replay(*recording_).append_segment({starts, keys, {}});
  });
}

}  // namespace keel::aten
