#include "codegen/vetting/self_test.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "codegen/glslang.h"
#include "codegen/pipelines.h"
#include "codegen/variant.h"
#include "codegen/vetting/crashes.h"
#include "gpu/batch.h"
#include "support/arithmetic.h"
#include "support/errors.h"
#include "support/log.h"

namespace keel::codegen {
namespace {

using gpu::Fault;
using gpu::Feature;

constexpr int64_t kThreads = 128;
// Enough groups and steps that two dispatches in a row would overlap, if they could.
constexpr uint32_t kRelayGroups = 256;
constexpr uint32_t kRelaySteps = 16;
constexpr int64_t kVerdictBytes = kKiB;
constexpr int64_t kRelayBytes = 2 * kRelayGroups * kThreads * 4;
// A driver on the CPU compiles as it runs, on cores that it may have to share.
constexpr int kPatienceSeconds = 30;
constexpr int kPatienceSecondsOnCpu = 600;

struct Subject {
  Feature feature;
  const char* consequence;  // null where a driver may do as it likes
  Fault fault;
};

constexpr const char* kSlower = "slower kernels are used";

// Each probe relies only on what has passed before it.
constexpr auto kSubjects = std::to_array<Subject>({
    {Feature::Subgroups, kSlower, Fault::WrongSubgroups},
    {Feature::ExactArithmetic, "fusion is off", Fault::WrongArithmetic},
    {Feature::SpecialValues, "results that involve them may differ from the CPU's",
     Fault::WrongArithmetic},
    {Feature::Denormals, "they may become zero", Fault::WrongArithmetic},
    {Feature::FusedMultiplyAdd, nullptr, Fault::WrongArithmetic},
    {Feature::Halves, kSlower, Fault::WrongHalves},
    {Feature::Matrices, kSlower, Fault::WrongMatrices},
    {Feature::MatrixOperations, kSlower, Fault::WrongMatrixOperations},
    {Feature::DispatchOrder, "barriers are put between them", Fault::WrongOrder},
    {Feature::Doubles, kSlower, Fault::WrongArithmetic},
});

// A kernel is dispatched once for each question from `first` to `last`.
struct Probe {
  Variant variant;
  uint32_t first = 0;
  uint32_t last = first;
  uint32_t groups = 1;
};

Variant shader(const char* part) {
  return Variant("codegen/vetting/self_test.comp", kThreads).define(part, 1);
}

std::vector<Probe> matrix_probes(bool operations, const gpu::Capabilities& device) {
  std::vector<Probe> probes;
  for (const DType input : {DType::F16, DType::BF16}) {
    // No kernel uses the shapes that are left out.
    const gpu::MatrixShape* shape = device.matrix_shape(input);
    if (shape == nullptr || (shape->m | shape->n | shape->k) % 8 != 0) continue;
    if (operations && shape->n != shape->k) continue;
    probes.push_back({shader("MATRICES")
                          .define("OPERATIONS", operations)
                          .dtype("IN", input)
                          .define("M", shape->m)
                          .define("N", shape->n)
                          .define("K", shape->k)});
  }
  return probes;
}

std::vector<Probe> probes_of(Feature feature, const gpu::Capabilities& device) {
  const bool real_subgroups = !device.emulates_subgroups;
  switch (feature) {
    case Feature::Subgroups:
      return {{shader("SUBGROUPS")}};
    case Feature::ExactArithmetic:
      return {{shader("ARITHMETIC"), 0}};
    case Feature::SpecialValues:
      return {{shader("ARITHMETIC"), 1}};
    case Feature::Denormals:
      return {{shader("ARITHMETIC"), 2}};
    case Feature::FusedMultiplyAdd:
      return {{shader("ARITHMETIC"), 3}};
    case Feature::Halves:
      return {{shader("HALVES")}};
    case Feature::Doubles:
      return {{shader("DOUBLES")}};
    case Feature::Matrices:
    case Feature::MatrixOperations:
      if (real_subgroups) return matrix_probes(feature == Feature::MatrixOperations, device);
      break;
    case Feature::DispatchOrder:
      return {{shader("RELAY").define("GROUPS", kRelayGroups).define("STEPS", kRelaySteps), 0,
               kRelaySteps, kRelayGroups}};
  }
  return {};
}

class Examiner {
 public:
  Examiner(uint32_t index, const Settings& settings, DiskCache& cache)
      : cache_(cache), device_(index, settings, std::make_shared<gpu::Faults>()) {}

  const gpu::Device& device() const { return device_; }
  bool is_busy() const { return busy_; }

  // `spoilt` gives the kernel wrong inputs, to stand in for a driver's wrong results.
  bool passes(const Probe& probe, bool spoilt) {
    struct Push {
      PushHeader header;
      uint64_t verdicts;
      uint64_t relay;
      uint64_t question;
    } push{{.zero = spoilt ? 1U : 0U}, memory_.address(), memory_.address() + kVerdictBytes, 0};
    auto& pipeline = pipelines_[probe.variant.label()];
    if (!pipeline) {
      pipeline = compile(Kernel(probe.variant.label(), probe.variant.source(), kThreads),
                         Passing::Push, sizeof(push) - sizeof(PushHeader), device_, cache_);
    }
    std::memset(verdicts_.data(), 0, kVerdictBytes);
    batch_.begin(1);
    batch_.fill({&memory_, 0}, memory_.size(), 0);
    for (push.question = probe.first; push.question <= probe.last; ++push.question) {
      batch_.barrier();
      batch_.dispatch(*pipeline, std::as_bytes(std::span(&push, 1)), probe.groups);
    }
    batch_.barrier();
    batch_.copy({&verdicts_, 0}, {&memory_, 0}, kVerdictBytes);
    batch_.host_barrier();
    finish(batch_.submit());
    int32_t expected = 0;
    return std::ranges::all_of(std::span(reinterpret_cast<int32_t*>(verdicts_.data()), kThreads),
                               [&](int32_t verdict) { return verdict == ++expected; });
  }

 private:
  void finish(uint64_t ticket) {
    const int patience = device_.capabilities().on_cpu ? kPatienceSecondsOnCpu : kPatienceSeconds;
    for (int waited = 0; !device_.wait(ticket, 1); ++waited) {
      busy_ = waited == patience;
      if (busy_) throw DeviceLost("the device stalled");
    }
  }

  DiskCache& cache_;
  gpu::Device device_;
  gpu::Buffer memory_{device_.context(), kVerdictBytes + kRelayBytes, gpu::MemoryKind::Device};
  gpu::Buffer verdicts_{device_.context(), kVerdictBytes, gpu::MemoryKind::Staging};
  gpu::Batch batch_{device_.context()};
  std::map<std::string, std::shared_ptr<gpu::Pipeline>> pipelines_;
  bool busy_ = false;
};

struct Verdict {
  gpu::Features wrong;
  bool lasting = true;  // no probe ended in an error, which might not come again
};

Verdict examine(uint32_t index, const Settings& settings, DiskCache& cache, gpu::Features hidden,
                gpu::Features spoilt) {
  Verdict verdict;
  std::unique_ptr<Examiner> examiner;
  for (const Subject& subject : kSubjects) {
    if (!examiner) examiner = std::make_unique<Examiner>(index, settings, cache);
    hidden.add(verdict.wrong);
    examiner->device().distrust(hidden);
    const gpu::Capabilities& can = examiner->device().capabilities();
    if (!features_of(can).has(subject.feature)) continue;
    try {
      for (const Probe& probe : probes_of(subject.feature, can)) {
        if (!examiner->passes(probe, spoilt.has(subject.feature)))
          verdict.wrong.add(subject.feature);
      }
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      log(LogLevel::Events, "the self-test of {} failed: {}", name_of(subject.feature),
          error.what());
      verdict.wrong.add(subject.feature);
      verdict.lasting = false;
      // What a stalled device is still using must stay.
      if (examiner->is_busy()) std::ignore = examiner.release();
      examiner = nullptr;
    }
  }
  return verdict;
}

gpu::Features injected(gpu::Faults& faults) {
  gpu::Features features;
  std::map<Fault, bool> strikes;
  for (const Subject& subject : kSubjects) {
    if (!strikes.contains(subject.fault)) strikes[subject.fault] = faults.strikes(subject.fault);
    if (strikes[subject.fault]) features.add(subject.feature);
  }
  return features;
}

}  // namespace

gpu::Features find_defects(uint32_t index, const gpu::Device& device, const Settings& settings,
                           gpu::Faults& faults, DiskCache& cache) {
  const gpu::Capabilities& can = device.capabilities();
  gpu::Features defects = Crashes(device, cache).recall();
  const gpu::Features spoilt = injected(faults);
  const std::string key = fmt::format(
      "self-test {} {} {} {} {} {} {}\n{}", device.identity(), can.subgroup_size,
      can.emulates_subgroups, settings.emulate_apple, features_of(can).bits(), defects.bits(),
      spoilt.bits(),
      compiler_input(assemble({"", shader("ALL").source(), kThreads}, Passing::Push, can)));
  Verdict verdict;
  if (const auto cached = cache.load(key); cached && cached->spirv.size() == 1) {
    verdict.wrong = gpu::Features(cached->spirv[0]);
  } else {
    verdict = examine(index, settings, cache, defects, spoilt);
    if (verdict.lasting) cache.store(key, {.spirv = {verdict.wrong.bits()}});
  }
  for (const Subject& subject : kSubjects) {
    if (!verdict.wrong.has(subject.feature) || subject.consequence == nullptr) continue;
    warn(fmt::format("keel: {} failed the self-test of {}, so {}", can.driver,
                     name_of(subject.feature), subject.consequence));
  }
  defects.add(verdict.wrong);
  return defects;
}

}  // namespace keel::codegen
