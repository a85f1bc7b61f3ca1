#include "aten/device/generator.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>

#include <cstring>
#include <mutex>
#include <vector>

#include "aten/device/guard.h"
#include "runtime/capture/recorder.h"
#include "support/settings.h"

namespace keel::aten {
namespace {

// What get_state() returns, followed by the state of the CPU twin if there is one.
struct SavedState {
  static constexpr uint64_t kVersion = 1;

  uint64_t version = kVersion;
  PhiloxState philox;
};

class Generator final : public c10::GeneratorImpl {
 public:
  Generator(c10::DeviceIndex index, uint64_t seed)
      : c10::GeneratorImpl({c10::kPrivateUse1, index},
                           c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)),
        philox_{.seed = seed} {}

  static c10::DeviceType device_type() { return c10::kPrivateUse1; }

  void set_current_seed(uint64_t seed) override {
    philox_ = {.seed = seed};
    twin_.reset();
  }
  uint64_t current_seed() const override { return philox_.seed; }
  uint64_t seed() override {
    set_current_seed(c10::detail::getNonDeterministicRandom());
    return philox_.seed;
  }
  void set_offset(uint64_t offset) override { philox_.offset = offset; }
  uint64_t get_offset() const override { return philox_.offset; }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const SavedState saved{.philox = philox_};
    const at::Tensor twin = twin_ ? twin_->get_state() : at::Tensor();
    const int64_t twin_bytes = twin_ ? twin.numel() : 0;
    const at::TensorBase state = at::detail::empty_cpu({kSavedBytes + twin_bytes}, at::kByte);
    auto* bytes = state.mutable_data_ptr<uint8_t>();
    std::memcpy(bytes, &saved, sizeof saved);
    if (twin_) std::memcpy(bytes + kSavedBytes, twin.const_data_ptr(), twin_bytes);
    return state.getIntrusivePtr();
  }

  void set_state(const c10::TensorImpl& state) override {
    at::detail::check_rng_state(state);
    SavedState saved{.version = 0};
    if (state.numel() >= kSavedBytes) std::memcpy(&saved, state.data(), sizeof saved);
    if (state.numel() == sizeof saved.philox) {  // CUDA's form, which the drop-in saves
      saved = {};
      std::memcpy(&saved.philox, state.data(), sizeof saved.philox);
    }
    TORCH_CHECK(saved.version == SavedState::kVersion, "keel: this RNG state of ", state.numel(),
                " bytes was not saved by a Keel generator in format ", SavedState::kVersion,
                ". The state of another device cannot be restored: set a seed instead.");
    std::optional<at::Generator> twin;
    if (state.numel() > kSavedBytes) {
      const at::Tensor rest(at::detail::empty_cpu({state.numel() - kSavedBytes}, at::kByte));
      std::memcpy(rest.mutable_data_ptr(), static_cast<const uint8_t*>(state.data()) + kSavedBytes,
                  rest.numel());
      twin = at::detail::createCPUGenerator();
      twin->set_state(rest);
    }
    philox_ = saved.philox;
    twin_ = std::move(twin);
  }

  PhiloxState reserve(uint64_t increment) {
    const std::scoped_lock lock(mutex_);
    const PhiloxState before = philox_;
    philox_.offset += increment;
    return before;
  }

  // The generator that the same seed gives on the CPU, for KEEL_RNG=cpu.
  at::Generator twin() {
    const std::scoped_lock lock(mutex_);
    if (!twin_) twin_ = at::detail::createCPUGenerator(philox_.seed);
    return *twin_;
  }

 private:
  static constexpr int64_t kSavedBytes = sizeof(SavedState);

  Generator* clone_impl() const override {
    auto* copy = new Generator(device().index(), philox_.seed);
    copy->philox_ = philox_;
    if (twin_) copy->twin_ = twin_->clone();
    return copy;
  }

  PhiloxState philox_;
  std::optional<at::Generator> twin_;
};

Generator* choose(const std::optional<at::Generator>& generator, at::Device device) {
  return at::get_generator_or_default<Generator>(generator, default_generator(device.index()));
}

// The CPU's generator keeps only the low half of a seed, so both words must reach those bits.
uint64_t mix(const PhiloxState& state) {
  uint64_t bits = state.seed + ((state.offset + 1) * 0x9E3779B97F4A7C15ULL);
  bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9ULL;
  bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBULL;
  return bits ^ (bits >> 31U);
}

}  // namespace

PhiloxState reserve_philox(const std::optional<at::Generator>& generator, at::Device device,
                           uint64_t increment) {
  Generator* chosen = choose(generator, device);
  if (auto* recorder = runtime::Recorder::active()) {
    recorder->will_draw(static_cast<const c10::GeneratorImpl*>(chosen));
  }
  return chosen->reserve(increment);
}

at::Generator host_generator(const std::optional<at::Generator>& generator, at::Device device) {
  runtime::Recorder::refuse_active("it draws random numbers on the host");
  Generator* chosen = choose(generator, device);
  if (!settings().cpu_rng) return at::detail::createCPUGenerator(mix(chosen->reserve(4)));
  return chosen == choose(std::nullopt, device) ? at::detail::getDefaultCPUGenerator()
                                                : chosen->twin();
}

const at::Generator& default_generator(c10::DeviceIndex index) {
  static const auto* const generators = [] {
    auto* made = new std::vector<at::Generator>;
    for (c10::DeviceIndex device = 0; device < kMaxDevices; ++device) {
      made->push_back(new_generator(device));
      made->back().seed();
    }
    return made;
  }();
  return (*generators)[resolve_device(index)];
}

at::Generator new_generator(c10::DeviceIndex index) {
  return at::make_generator<Generator>(resolve_device(index), c10::default_rng_seed_val);
}

}  // namespace keel::aten
