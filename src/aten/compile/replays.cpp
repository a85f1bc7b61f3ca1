#include "aten/compile/replays.h"

#include <ATen/Context.h>
#include <ATen/record_function.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <c10/util/hash.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <optional>
#include <utility>
#include <variant>

#include "aten/capture/blueprint.h"
#include "aten/capture/generators.h"
#include "aten/capture/guards.h"
#include "aten/common/errors.h"
#include "support/key_table.h"

namespace keel::aten {
namespace {

using c10::IValue;
using runtime::Recorder;

// Enough for a few buckets of lengths. Under more sizes than these, the rest are interpreted.
constexpr size_t kMostCases = 16;
// A case gives way only after so many calls without it, or changing sizes would record for ever.
constexpr uint64_t kIdleCalls = 256;
constexpr size_t kRememberedKeys = 32;
constexpr size_t kUsualKeyPerInput = 12;

std::atomic<int64_t> held_bytes = 0;
std::atomic<int64_t> replayed = 0;

// Profilers, dispatch modes and other recorders must see each operator.
bool is_watched() {
  return runtime::Listener::current() != nullptr || at::hasCallbacks() ||
         c10::impl::TorchDispatchModeTLS::any_modes_set();
}

// Those that launchers read.
std::vector<int64_t> settings_now() {
  const at::Context& context = at::globalContext();
  return {static_cast<int64_t>(
              context.float32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL)),
          static_cast<int64_t>(context.deterministicAlgorithms()),
          static_cast<int64_t>(context.deterministicFillUninitializedMemory()),
          static_cast<int64_t>(c10::get_default_dtype_as_scalartype())};
}

bool holds_tensor(const IValue& value) { return value.isTensor() && value.toTensor().defined(); }

// What shows, after the work, whether an input was written to or handed back. It holds no memory.
struct Witness {
  explicit Witness(const at::Tensor& tensor)
      : identity(tensor.getIntrusivePtr()),
        counter(tensor.unsafeGetTensorImpl()->version_counter()),
        version(counter.enabled() ? counter.current_version() : 0) {}

  uint32_t bumps() const { return counter.enabled() ? counter.current_version() - version : 0; }

  c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> identity;
  c10::VariableVersion counter;
  uint32_t version;
};

}  // namespace

// One call's inputs as a recording sees them. The tensors of one storage make one range.
class Replays::Inputs {
 public:
  static constexpr int64_t kNoRange = -1;

  // Nothing, if one of them is more than a number or a Keel tensor's elements.
  static std::optional<Inputs> of(const Values& values) {
    Inputs inputs;
    inputs.range_of.assign(values.size(), kNoRange);
    inputs.range_by_storage_ = KeyTable<int64_t>(values.size());
    inputs.key.reserve(kUsualKeyPerInput * values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      const IValue& value = values[i];
      if (holds_tensor(value) ? !inputs.add_tensor(i, value.toTensor())
                              : !inputs.add_other(value)) {
        return std::nullopt;
      }
    }
    return inputs;
  }

  std::vector<int64_t> key = settings_now();
  std::vector<Recorder::Input> ranges;
  std::vector<int64_t> range_of;  // by input

 private:
  enum Tag : int8_t { kNone = -1, kInt = -2, kDouble = -3, kBool = -4 };

  bool add_other(const IValue& value) {
    if (value.isInt()) {
      key.insert(key.end(), {kInt, value.toInt()});
    } else if (value.isDouble()) {
      key.insert(key.end(), {kDouble, std::bit_cast<int64_t>(value.toDouble())});
    } else if (value.isBool()) {
      key.insert(key.end(), {kBool, static_cast<int64_t>(value.toBool())});
    } else {
      key.push_back(kNone);
      return value.isNone() || value.isTensor();
    }
    return true;
  }

  bool add_tensor(size_t input, const at::Tensor& tensor) {
    if (!is_recordable(tensor)) return false;
    key.insert(key.end(), {tensor.dim(), static_cast<int64_t>(tensor.scalar_type()),
                           tensor.get_device(), static_cast<int64_t>(tensor.is_inference())});
    key.insert(key.end(), tensor.sizes().begin(), tensor.sizes().end());
    key.insert(key.end(), tensor.strides().begin(), tensor.strides().end());
    if (tensor.numel() == 0) return true;
    const std::byte* first = first_byte(tensor);
    const int64_t bytes = spanned_bytes(tensor);
    if (first == nullptr || !has_own_memory(tensor, bytes)) return false;

    const auto [found, is_new] = range_by_storage_.add(
        std::bit_cast<uintptr_t>(tensor.storage().data()), std::ssize(ranges));
    if (is_new) ranges.push_back({first, bytes});
    Recorder::Input& range = ranges[found];
    range_of[input] = found;
    key.insert(key.end(),
               {found, first - range.start,
                static_cast<int64_t>(std::bit_cast<uintptr_t>(first) % kRecordedAlignment)});
    const std::byte* end = std::max(range.start + range.bytes, first + bytes);
    range.start = std::min(range.start, first);
    range.bytes = end - range.start;
    return true;
  }

  KeyTable<int64_t> range_by_storage_;
};

class Replays::Recorded {
 public:
  Recorded() = default;
  Recorded(const Recorded&) = delete;
  Recorded& operator=(const Recorded&) = delete;
  ~Recorded() { held_bytes -= host_bytes_; }

  // Runs the graph as usual. `values` are its inputs, and become its results.
  bool record(Values& values, const Inputs& inputs, Interpret interpret) {
    std::vector<std::optional<Witness>> witnesses(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      if (holds_tensor(values[i])) witnesses[i].emplace(values[i].toTensor());
    }
    const std::vector<at::Generator> generators = with_default_generators({});
    const std::vector<runtime::Philox> before = states_of(generators);
    Recorder recorder(Recorder::Mode::Run, identities_of(generators), [] { return std::string(); });
    for (const Recorder::Input& range : inputs.ranges) recorder.add_input(range);
    recorder.begin_segment(before);
    values = interpret(std::move(values));
    recorder.end_segment();

    for (const IValue& value : values) describe(value, inputs, witnesses, recorder);
    if (recorder.refusal()) return false;
    const std::vector<runtime::Philox> after = states_of(generators);
    for (size_t i = 0; i < generators.size(); ++i) {
      if (after[i].seed != before[i].seed) return false;
      advances_.push_back(after[i].offset - before[i].offset);
      const bool is_used = recorder.has_drawn_from(i) || advances_[i] != 0;
      generators_.push_back(is_used ? std::optional(generators[i]) : std::nullopt);
    }
    for (size_t i = 0; i < witnesses.size(); ++i) {
      if (const auto& witness = witnesses[i]) bumped_.insert(bumped_.end(), witness->bumps(), i);
    }
    recording_ = recorder.finish();
    plan_releases(inputs);
    host_bytes_ = recording_.host_bytes();
    return (held_bytes += host_bytes_) <= kMaxHostBytes;
  }

  bool fits() const { return recording_.fits(); }

  Values replay(Values values, const Inputs& inputs) const {
    for (const size_t input : bumped_)
      values[input].toTensor().unsafeGetTensorImpl()->bump_version();
    std::vector<const std::byte*> starts;
    starts.reserve(inputs.ranges.size());
    for (const Recorder::Input& range : inputs.ranges) starts.push_back(range.start);
    const std::vector<runtime::Philox> keys = reserve_keys(generators_, advances_);

    runtime::Recording::Replay replay(recording_);
    translated([&] {
      for (const auto& [steps, input] : releases_) {
        replay.append_until(steps, {starts, keys, {}});
        values[input] = IValue();
      }
      replay.append_until(recording_.size(), {starts, keys, {}});
    });

    Builder builder(recording_, replay);
    Values results;
    results.reserve(results_.size());
    for (const Result& result : results_) {
      const auto* blueprint = std::get_if<Blueprint>(&result);
      if (blueprint == nullptr) {
        results.push_back(get<IValue>(result));
      } else if (!blueprint->given) {
        results.emplace_back(builder.created(*blueprint));
      } else if (const IValue& base = values[*blueprint->given]; blueprint->slot) {
        results.emplace_back(Builder::view(*blueprint, base.toTensor(), starts[*blueprint->slot]));
      } else {
        results.push_back(base);
      }
    }
    return results;
  }

 private:
  using Result = std::variant<IValue, Blueprint>;

  void describe(const IValue& value, const Inputs& inputs,
                const std::vector<std::optional<Witness>>& witnesses, Recorder& recorder) {
    if (!holds_tensor(value)) {
      results_.emplace_back(value);
      return;
    }
    const at::Tensor& tensor = value.toTensor();
    const auto same = std::ranges::find_if(witnesses, [&](const std::optional<Witness>& witness) {
      return witness && witness->identity._unsafe_get_target() == tensor.unsafeGetTensorImpl();
    });
    if (same != witnesses.end()) {
      results_.emplace_back(Blueprint{.given = same - witnesses.begin()});
      return;
    }
    Blueprint blueprint = Blueprint::of(tensor, recorder);
    if (blueprint.slot && *blueprint.slot < inputs.ranges.size()) {
      blueprint.given =
          std::ranges::find(inputs.range_of, *blueprint.slot) - inputs.range_of.begin();
    }
    results_.emplace_back(std::move(blueprint));
  }

  void plan_releases(const Inputs& inputs) {
    std::vector<bool> is_needed(inputs.range_of.size());
    for (const Result& result : results_) {
      const auto* blueprint = std::get_if<Blueprint>(&result);
      if (blueprint != nullptr && blueprint->given) is_needed[*blueprint->given] = true;
    }
    for (size_t input = 0; input < is_needed.size(); ++input) {
      const int64_t range = inputs.range_of[input];
      if (is_needed[input] || range == Inputs::kNoRange) continue;
      releases_.emplace_back(recording_.steps_through_last_use(range), input);
    }
    std::ranges::sort(releases_);
  }

  runtime::Recording recording_;
  std::vector<std::optional<at::Generator>> generators_;
  std::vector<uint64_t> advances_;
  std::vector<size_t> bumped_;                       // an input, for each write to it
  std::vector<std::pair<size_t, size_t>> releases_;  // after how many steps, and which input
  std::vector<Result> results_;
  int64_t host_bytes_ = 0;
};

int64_t Replays::host_bytes() { return held_bytes; }
int64_t Replays::count() { return replayed; }

Replays::Case* Replays::find(const std::vector<int64_t>& key) {
  const auto found = std::ranges::find(cases_, key, &Case::key);
  return found == cases_.end() ? nullptr : &*found;
}

// If so, it has a case from now on.
bool Replays::is_worth_recording(const std::vector<int64_t>& key) {
  const size_t hash = c10::get_hash(key);
  if (std::erase(seen_once_, hash) == 0) {
    seen_once_.push_back(hash);
    if (seen_once_.size() > kRememberedKeys) seen_once_.pop_front();
    return false;
  }
  std::erase_if(cases_, [&](const Case& one) { return calls_ - one.last_call > kIdleCalls; });
  if (cases_.size() == kMostCases) return false;
  cases_.push_back({.key = key, .last_call = calls_});
  return true;
}

Replays::Values Replays::run(Values inputs, Interpret interpret) {
  const std::optional<Inputs> seen = is_watched() ? std::nullopt : Inputs::of(inputs);
  if (!seen) return interpret(std::move(inputs));

  std::unique_lock lock(mutex_);
  ++calls_;
  if (Case* known = find(seen->key)) {
    known->last_call = calls_;
    const std::shared_ptr<const Recorded> recorded = known->recorded;
    lock.unlock();
    // Near the limit, an error should come from the operator that asked.
    if (!recorded || !recorded->fits()) return interpret(std::move(inputs));
    ++replayed;
    return recorded->replay(std::move(inputs), *seen);
  }
  const bool records = is_worth_recording(seen->key);
  lock.unlock();
  if (!records) return interpret(std::move(inputs));

  const auto recorded = std::make_shared<Recorded>();
  if (recorded->record(inputs, *seen, interpret)) {
    lock.lock();
    if (Case* known = find(seen->key)) known->recorded = recorded;
  }
  return inputs;
}

}  // namespace keel::aten
