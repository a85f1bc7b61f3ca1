#include "runtime/submit/self_test.h"

#include <algorithm>
#include <array>

#include "codegen/glslang.h"
#include "codegen/variant.h"
#include "runtime/submit/backend.h"
#include "support/log.h"

namespace keel::runtime {
namespace {

constexpr int64_t kThreads = 128;

codegen::Variant probe(const char* check) {
  return codegen::Variant("runtime/submit/self_test.comp", kThreads).define(check, 1);
}

class Examiner {
 public:
  Examiner(uint32_t index, const Settings& settings, codegen::DiskCache& disk)
      : backend_(
            index,
            {settings, std::make_shared<gpu::Faults>(), disk, pace_, meter_, failures_, closing_},
            {}) {
    backend_.placer.set_limit(kMiB);
  }

  // Each thread leaves its index, plus one, if it got the right answers.
  bool passes(const codegen::Variant& variant) {
    std::array<int32_t, kThreads> verdicts{};
    const memory::Block block{.id = 1, .bytes = sizeof(verdicts)};
    const auto whole = [&](Use use) { return std::vector<Access>{{block, 0, block.bytes, use}}; };
    Dispatch dispatch{
        .kernel = std::make_shared<codegen::Kernel>(variant.label(), variant.source(), kThreads),
        .groups = 1};
    dispatch.arguments.append_address();
    const auto zeros = std::make_shared<std::array<std::byte, sizeof(verdicts)>>();
    const auto target = std::make_shared<HostTarget>();
    target->base = reinterpret_cast<std::byte*>(verdicts.data());
    Window window{.entries = {{Upload{{zeros, zeros->data()}}, whole(Use::Write)},
                              {std::move(dispatch), whole(Use::Update)},
                              {Download{target}, whole(Use::Read)}},
                  .freed = {block}};
    failures_.follow(window);
    if (const auto remainder = backend_.run(window)) std::rethrow_exception(remainder->reason);
    backend_.submitter.drain();
    int32_t expected = 0;
    return std::ranges::all_of(verdicts, [&](int32_t verdict) { return verdict == ++expected; });
  }

 private:
  Pace pace_;
  Meter meter_;
  Failures failures_;
  std::atomic<bool> closing_ = false;
  Backend backend_;
};

Defects examine(Examiner&& examiner, const gpu::Capabilities& device) {
  Defects found;
  found.arithmetic = !examiner.passes(probe("ARITHMETIC"));
  found.subgroups = device.subgroups && !examiner.passes(probe("SUBGROUPS"));
  for (const DType input : {DType::F16, DType::BF16}) {
    const gpu::MatrixShape* shape = device.matrix_shape(input);
    if (shape == nullptr || device.emulates_subgroups || found.subgroups || found.matrices)
      continue;
    found.matrices = !examiner.passes(probe(input == DType::F16 ? "HALF" : "BFLOAT")
                                          .define("M", shape->m)
                                          .define("N", shape->n)
                                          .define("K", shape->k));
  }
  return found;
}

}  // namespace

Defects find_defects(uint32_t index, const gpu::Device& device, const Settings& settings,
                     gpu::Faults& faults, codegen::DiskCache& disk) {
  const gpu::Capabilities& can = device.capabilities();
  const std::string key =
      fmt::format("self-test {} {} {}\n{}", device.identity(), can.subgroup_size,
                  settings.emulate_apple, codegen::compiler_input(probe("ALL").source()));
  Defects found;
  if (const auto cached = disk.load(key); cached && cached->spirv.size() == 3) {
    found = {cached->spirv[0] != 0, cached->spirv[1] != 0, cached->spirv[2] != 0};
  } else {
    found = examine(Examiner(index, settings, disk), can);
    disk.store(key, {.spirv = {found.arithmetic, found.subgroups, found.matrices}});
  }
  found.subgroups = faults.strikes(gpu::Fault::WrongSubgroups) || found.subgroups;
  found.matrices = faults.strikes(gpu::Fault::WrongMatrices) || found.matrices;

  const auto report = [&](bool defect, const char* what, const char* remedy) {
    if (defect)
      warn(fmt::format("keel: {} failed the self-test of {}, so {}", can.driver, what, remedy));
  };
  report(found.arithmetic, "exact arithmetic", "fusion is off");
  report(found.subgroups, "subgroups", "slower kernels are used");
  report(found.matrices, "matrix cores", "slower kernels are used");
  return found;
}

}  // namespace keel::runtime
