#include "aten/capture/session.h"

#include <torch/csrc/autograd/python_variable.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>
#include <utility>

#include "aten/capture/generators.h"
#include "support/os/system.h"
#include "support/settings.h"

namespace keel::aten {
namespace {

// Comparing this much at every call takes about as long as a small replay does.
constexpr int64_t kMaxComparedBytes = kMiB;

// These do not look at a CPU tensor's values, except by calling an operator that is not here.
constexpr auto kPassThrough = std::to_array<std::string_view>(
    {"aten::_copy_from", "aten::_reshape_alias", "aten::_to_copy",   "aten::alias",
     "aten::as_strided", "aten::chunk",          "aten::contiguous", "aten::detach",
     "aten::expand",     "aten::flatten",        "aten::movedim",    "aten::narrow",
     "aten::permute",    "aten::reshape",        "aten::select",     "aten::slice",
     "aten::split",      "aten::squeeze",        "aten::t",          "aten::to",
     "aten::transpose",  "aten::type_as",        "aten::unbind",     "aten::unsqueeze",
     "aten::view"});

thread_local CaptureSession* current = nullptr;

uint32_t version_of(const at::Tensor& tensor) {
  if (!tensor.defined() || tensor.is_inference()) return 0;
  return tensor.unsafeGetTensorImpl()->version_counter().current_version();
}

// Tensor::grad() warns for a tensor that is no leaf.
at::Tensor gradient_of(const at::Tensor& tensor) {
  const bool may_have_one =
      tensor.defined() && tensor.unsafeGetTensorImpl()->autograd_meta() != nullptr;
  return may_have_one ? tensor.mutable_grad() : at::Tensor();
}

}  // namespace

CaptureSession::CaptureSession(Match& match, std::vector<at::Generator> generators,
                               std::function<std::string()> whereabouts)
    : guards_(match.guards), generators_(with_default_generators(std::move(generators))) {
  for (size_t i = 0; i < guards_->tensors().size(); ++i) {
    const at::Tensor& tensor = match.tensor(i);
    tracked_.push_back({.tensor = Weak(tensor.getIntrusivePtr()), .first = first_byte(tensor)});
    index_of_[tensor.unsafeGetTensorImpl()] = i;
    if (!tensor.is_cpu() || first_byte(tensor) == nullptr) continue;
    on_host_.emplace(tensor.storage().data(), i);
    if (const int64_t bytes = spanned_bytes(tensor); bytes <= kMaxComparedBytes) {
      tracked_[i].contents.emplace(reinterpret_cast<const char*>(first_byte(tensor)), bytes);
    }
  }
  recorder_.emplace(runtime::Recorder::Mode::Run, identities_of(generators_),
                    std::move(whereabouts));
  for (const auto& input : guards_->inputs_at(match.starts)) recorder().add_input(input);
  match.objects.clear();

  current = this;
  if (!on_host_.empty()) {
    callback_ = at::addThreadLocalCallback(at::RecordFunctionCallback(on_operator)
                                               .needsInputs(true)
                                               .scopes({at::RecordScope::FUNCTION}));
  }
}

void CaptureSession::close() noexcept {
  if (callback_) at::removeCallback(*callback_);
  if (current == this) current = nullptr;
  callback_.reset();
  recorder_.reset();
}

// A dispatch mode would see the same calls, but composite operators take other paths under one.
std::unique_ptr<at::ObserverContext> CaptureSession::on_operator(const at::RecordFunction& call) {
  if (current == nullptr || !current->watches_host_) return nullptr;
  const std::string_view name = call.name();
  const bool uploads = name == "aten::copy_" && call.inputs()[0].toTensor().is_privateuseone();
  if (uploads || std::ranges::find(kPassThrough, name) != kPassThrough.end()) return nullptr;
  for (const c10::IValue& input : call.inputs()) {
    const auto items = input.isList() ? input.toListRef() : c10::ArrayRef<c10::IValue>(&input, 1);
    for (const c10::IValue& item : items) {
      if (item.isTensor()) current->note_host_read(item.toTensor());
    }
  }
  return nullptr;
}

void CaptureSession::note_host_read(const at::Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_cpu() || !tensor.has_storage()) return;
  const auto [begin, end] = on_host_.equal_range(tensor.storage().data());
  for (auto found = begin; found != end; ++found) {
    Tracked& tracked = tracked_[found->second];
    tracked.read_on_host = true;
    if (!tracked.contents) {
      recorder().refuse("it computes on a CPU tensor of more than " +
                        format_size(kMaxComparedBytes));
    }
  }
}

void CaptureSession::begin_segment() {
  for (size_t i = 0; i < tracked_.size(); ++i) {
    const at::Tensor tensor = tensor_at(i);
    Tracked& tracked = tracked_[i];
    tracked.version = version_of(tensor);
    const std::optional<size_t> gradient = describe(gradient_of(tensor));
    if (!transcript_->segments.empty() && gradient != tracked.gradient) {
      recorder().refuse("an optimizer's or scheduler's step() replaces a gradient");
    }
    tracked.gradient = gradient;
  }
  segment_start_ = states_of(generators_);
  recorder().begin_segment(segment_start_);
  watches_host_ = true;
}

void CaptureSession::end_segment() {
  watches_host_ = false;
  recorder().end_segment();
  Transcript::Segment& segment = transcript_->segments.emplace_back();
  segment.numbers = std::exchange(numbers_, 0);
  for (size_t i = 0; i < tracked_.size(); ++i) {
    const at::Tensor tensor = tensor_at(i);
    Tracked& tracked = tracked_[i];
    if (!tensor.defined()) continue;
    if (const uint32_t bumps = version_of(tensor) - tracked.version; bumps != 0) {
      segment.version_bumps.emplace_back(i, bumps);
    }
    const at::Tensor latest = gradient_of(tensor);
    if (latest.defined() && latest.requires_grad()) recorder().refuse("a gradient has a graph");
    const std::optional<size_t> gradient = describe(latest);
    if (gradient != tracked.gradient) segment.gradients.push_back({i, gradient});
    tracked.gradient = gradient;
  }
  const std::vector<runtime::Philox> states = states_of(generators_);
  for (size_t i = 0; i < states.size(); ++i) {
    if (states[i].seed != segment_start_[i].seed) recorder().refuse("it seeds a generator");
    segment.advances.push_back(states[i].offset - segment_start_[i].offset);
  }
}

Blueprint CaptureSession::blueprint_of(const at::Tensor& tensor) {
  if (const auto found = index_of_.find(tensor.unsafeGetTensorImpl()); found != index_of_.end()) {
    return {.given = found->second};
  }
  Blueprint blueprint = Blueprint::of(tensor, recorder());
  if (!blueprint.slot) return blueprint;
  const std::vector<Guards::Watched>& watched = guards_->tensors();
  const auto base = std::ranges::find(watched, blueprint.slot, &Guards::Watched::input);
  if (base != watched.end()) blueprint.given = base - watched.begin();
  return blueprint;
}

// A tensor keeps its blueprint while it keeps its layout, so that a replay builds it once.
std::optional<size_t> CaptureSession::describe(const at::Tensor& tensor) {
  if (!tensor.defined()) return std::nullopt;
  Blueprint blueprint = blueprint_of(tensor);
  std::vector<Blueprint>& blueprints = transcript_->blueprints;
  const auto known = described_.find(tensor.unsafeGetTensorImpl());
  if (known != described_.end() && blueprints[known->second.second] == blueprint) {
    return known->second.second;
  }
  described_.insert_or_assign(tensor.unsafeGetTensorImpl(),
                              std::pair(Weak(tensor.getIntrusivePtr()), blueprints.size()));
  blueprints.push_back(std::move(blueprint));
  return blueprints.size() - 1;
}

std::optional<std::pair<size_t, uint32_t>> CaptureSession::find(const at::Tensor& tensor) const {
  const auto found = index_of_.find(tensor.unsafeGetTensorImpl());
  if (found == index_of_.end()) return std::nullopt;
  return std::pair(found->second, guards_->tensors()[found->second].input.value_or(UINT32_MAX));
}

std::optional<size_t> CaptureSession::changed(pybind11::handle root, const Originals& originals) {
  Guards::Objects objects;
  if (const auto node = guards_->check_all_but_gradients(root, objects)) return node;
  for (const auto& [node, original] : originals) {
    if (!objects.at(node).is(original)) return node;
  }
  for (size_t i = 0; i < tracked_.size(); ++i) {
    const Guards::Watched& watched = guards_->tensors()[i];
    const Tracked& tracked = tracked_[i];
    const at::Tensor tensor = tensor_at(i);
    if (guards_->is_gradient(watched)) {
      if (!tensor.defined()) continue;
      if (!guards_->matches(watched, tensor)) return watched.node;
    } else if (!THPVariable_Unpack(objects[watched.node].ptr()).is_same(tensor)) {
      return watched.node;
    }
    if (first_byte(tensor) != tracked.first) return watched.node;
    if (tracked.read_on_host && tracked.contents &&
        std::memcmp(tracked.first, tracked.contents->data(), watched.bytes) != 0) {
      return watched.node;
    }
  }
  return std::nullopt;
}

std::optional<size_t> CaptureSession::foreign_graph() const {
  const auto found = std::ranges::find(guards_->tensors(), false, &Guards::Watched::is_leaf);
  if (found == guards_->tensors().end()) return std::nullopt;
  return found->node;
}

std::optional<size_t> CaptureSession::hooked_accumulator() const {
  const auto found =
      std::ranges::find(guards_->tensors(), true, &Guards::Watched::has_accumulator_hooks);
  if (found == guards_->tensors().end()) return std::nullopt;
  return found->node;
}

void CaptureSession::set_results(const std::vector<at::Tensor>& results) {
  for (const at::Tensor& result : results) transcript_->results.push_back(describe(result).value());
}

std::optional<int64_t> CaptureSession::stray_bytes() const {
  std::vector<uint32_t> slots;
  const auto expect = [&](size_t blueprint) {
    if (const auto slot = transcript_->blueprints[blueprint].slot) slots.push_back(*slot);
  };
  std::ranges::for_each(transcript_->results, expect);
  for (const Tracked& tracked : tracked_) {
    if (tracked.gradient) expect(*tracked.gradient);
  }
  return recorder_.value().stray_bytes(slots);
}

void CaptureSession::note_unused_gradients() {
  std::vector<bool> needed(tracked_.size());
  const auto need = [&](size_t blueprint) {
    if (const auto given = transcript_->blueprints[blueprint].given) needed[*given] = true;
  };
  std::ranges::for_each(transcript_->results, need);
  for (const Transcript::Segment& segment : transcript_->segments) {
    for (const auto& [tensor, bumps] : segment.version_bumps) needed[tensor] = true;
    for (const auto& [tensor, blueprint] : segment.gradients) {
      needed[tensor] = true;
      if (blueprint) need(*blueprint);
    }
  }
  for (size_t i = 0; i < tracked_.size(); ++i) {
    const Guards::Watched& watched = guards_->tensors()[i];
    if (guards_->is_gradient(watched) && !needed[i] && watched.input && !watched.device.is_cpu() &&
        !transcript_->recording.touches(*watched.input)) {
      transcript_->unused_gradients.push_back(watched.node);
    }
  }
}

std::shared_ptr<Transcript> CaptureSession::finish() {
  for (size_t i = 0; i < generators_.size(); ++i) {
    const auto advances = [i](const Transcript::Segment& one) { return one.advances[i] != 0; };
    const bool used =
        recorder().has_drawn_from(i) || std::ranges::any_of(transcript_->segments, advances);
    transcript_->generators.push_back(used ? std::optional(generators_[i]) : std::nullopt);
  }
  for (size_t i = 0; i < tracked_.size(); ++i) {
    Tracked& tracked = tracked_[i];
    if (!tracked.read_on_host) continue;
    guards_->require_contents(i, std::move(tracked.contents).value());
    transcript_->read_on_host.push_back(i);
  }
  transcript_->recording = recorder().finish();
  note_unused_gradients();
  close();
  return std::move(transcript_);
}

}  // namespace keel::aten
