// Drivers that give wrong answers, and drivers that crash.
#include <csignal>
#include <filesystem>
#include <thread>

#include "codegen/compiler.h"
#include "codegen/vetting/self_test.h"
#include "harness.h"
#include "support/log.h"
#include "support/os/crash_note.h"
#include "support/os/environment.h"
#include "support/os/process.h"

namespace keel::test {
namespace {

namespace fs = std::filesystem;
using gpu::Feature;

gpu::Features defects_under(const Settings& chosen) {
  const auto faults = std::make_shared<gpu::Faults>();
  faults->schedule(chosen.fault);
  codegen::DiskCache cache(chosen.cache_dir, kGiB);
  take_warnings();
  return codegen::find_defects(0, gpu::Device(0, chosen, faults), chosen, *faults, cache);
}

TEST(SelfTest, PassesASoundDriver) {
  for (const bool apple : {false, true}) {
    Settings chosen = plain();
    chosen.emulate_apple = apple;
    EXPECT_EQ(defects_under(chosen).names(), "");
    EXPECT_FALSE(has_warnings());
  }
}

// A fault spoils a probe's inputs, so this shows that each looks at its results.
TEST(SelfTest, FindsEachFeatureThatGivesWrongAnswers) {
  for (const auto& [fault, feature] :
       {std::pair("subgroups@1", Feature::Subgroups), std::pair("halves@1", Feature::Halves),
        std::pair("matrices@1", Feature::Matrices), std::pair("order@1", Feature::DispatchOrder),
        std::pair("matrices2@1", Feature::MatrixOperations)}) {
    Settings chosen = plain();
    chosen.fault = fault;
    chosen.emulate_apple = feature == Feature::DispatchOrder;
    const bool offered = features_of(gpu::list_devices(chosen).at(0)).has(feature);
    EXPECT_EQ(defects_under(chosen).names(), offered ? name_of(feature) : "");
    if (offered) EXPECT_MENTIONS(take_warnings().at(0), name_of(feature));
  }
  Settings chosen = plain();
  chosen.fault = "arithmetic@1";
  const gpu::Features defects = defects_under(chosen);
  EXPECT_TRUE(defects.has(Feature::ExactArithmetic) && defects.has(Feature::SpecialValues));
  EXPECT_EQ(defects.has(Feature::Doubles), gpu::list_devices(chosen).at(0).float64);
  EXPECT_MENTIONS(take_warnings().at(0), "fusion is off");
}

TEST(SelfTest, HidesOnlyWhatTheDriverGetsWrong) {
  const gpu::Capabilities offered = Stream(0, plain()).capabilities();
  Settings chosen = plain();
  chosen.fault = "matrices@1,halves@1";
  Stream stream(0, chosen);
  EXPECT_TRUE(stream.capabilities().matrix_shapes.empty());
  EXPECT_FALSE(stream.capabilities().float16);
  EXPECT_EQ(stream.capabilities().subgroups, offered.subgroups);
  take_warnings();
}

// Each statement that is expected to die runs in a new process, which starts the test again.
class DriverCrash : public testing::Test {
 protected:
  DriverCrash() { chosen_.cache_dir = folder_; }
  ~DriverCrash() override { fs::remove_all(folder_); }

  void compile(const std::string& body, const std::string& fault) const {
    const auto faults = std::make_shared<gpu::Faults>();
    faults->schedule(fault);
    codegen::DiskCache cache(folder_, kGiB);
    const codegen::Kernel kernel(
        "culprit",
        "struct Args { Address x; };\n#include \"codegen/glsl/arguments.glsl\"\n"
        "void run(uint group) { store_i32(args.x, 0, " +
            body + "); }",
        64);
    codegen::compile(kernel, codegen::Passing::Push, 8, gpu::Device(0, chosen_, faults), cache);
  }

  // Those processes inherit its name.
  static std::string shared_folder() {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    if (!testing::internal::InDeathTestChild()) {
      set_environment_variable("CRASH_FOLDER",
                               fmt::format("{}keel-crash-{}", testing::TempDir(), process_id()));
    }
    return environment_variable("CRASH_FOLDER").value_or("");
  }

  std::string folder_ = shared_folder();
  Settings chosen_ = plain();
};

TEST_F(DriverCrash, HidesTheFeatureThatTheKernelUsed) {
  EXPECT_DEATH(compile("subgroupAdd(1)", "crash@1"),
               "crashed while compiling the kernel 'culprit'");
  EXPECT_EQ(defects_under(chosen_).names(), "subgroups");
  EXPECT_MENTIONS(take_warnings().at(0), "kernel 'culprit', so Keel takes plain kernels");
  fs::remove_all(folder_ + "/crashes");
  EXPECT_EQ(defects_under(chosen_).names(), "");
}

TEST_F(DriverCrash, APlainKernelIsTriedUnoptimisedAndThenRefused) {
  EXPECT_DEATH(compile("1", "crash@1"), "without optimisation");
  EXPECT_DEATH((compile("1", ""), compile("1", "crash@1")), "does not use it");
  EXPECT_MENTIONS(message_of<Error>([&] { compile("1", ""); }), "'culprit', even without");
  EXPECT_NO_THROW(compile("2", ""));
}

// NOLINTNEXTLINE(misc-no-recursion): it is meant to overflow the stack
int descend(int depth) {
  // With smaller frames, ThreadSanitizer's own record of the calls would overflow first.
  const std::array<volatile int, 256> kept{depth};
  return depth < 0 ? 0 : descend(depth + 1) ^ kept.at(depth % kept.size());
}

TEST_F(DriverCrash, OnlyACrashOfTheThreadItselfLeavesANote) {
  const std::string path = folder_ + "/deep/note";
  const auto holding_note = [&](auto action) {
    const CrashNote note(path, "text", "last words");
    action();
  };
  for (const int signal : {SIGKILL, SIGINT, SIGTERM}) {
    EXPECT_EXIT(holding_note([&] { (void)std::signal(signal, SIG_DFL), (void)std::raise(signal); }),
                testing::KilledBySignal(signal), "");
  }
  EXPECT_DEATH(holding_note([] { std::thread(std::abort).join(); }), "");
  EXPECT_DEATH((holding_note([] {}), std::abort()), "");
  if (!testing::internal::InDeathTestChild()) EXPECT_FALSE(fs::exists(path));
  EXPECT_DEATH(std::thread([&] { holding_note([] { descend(0); }); }).join(), "last words");
  EXPECT_EQ(fs::file_size(path), 4);
}

TEST_F(DriverCrash, StillReachesTheProgramsOwnHandler) {
  const auto crash = [&] {
    (void)std::signal(SIGSEGV, [](int) { std::_Exit(7); });
    compile("1", "crash@1");
  };
  EXPECT_EXIT(crash(), testing::ExitedWithCode(7), "culprit");
}

}  // namespace
}  // namespace keel::test
