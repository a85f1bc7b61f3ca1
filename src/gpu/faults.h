// Faults injected in software, so that no test has to harm a real GPU.
#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

namespace keel::gpu {

enum class Fault : uint8_t {
  LoseInSubmit,
  LoseInWait,
  LoseInCreate,  // of a device or a pipeline
  LoseSilently,  // the work is skipped, yet its wait succeeds
  Stall,
  RefuseMemory,
  WakeEarly,  // a wait ends before the work has
  CrashInCompile,
  // In the self-test:
  WrongSubgroups,
  WrongArithmetic,
  WrongHalves,
  WrongMatrices,
  WrongMatrixOperations,
  WrongOrder,
};

// A schedule of faults. It outlives the devices that it breaks.
class Faults {
 public:
  // KEEL_FAULT: a comma-separated list of KIND@N, which strikes the Nth such call from now, or
  // KIND@N+, which strikes it and all later ones. Throws BadValue for anything else.
  void schedule(const std::string& text);

  // Counts one call, and says whether it is to fail.
  bool strikes(Fault fault);

 private:
  struct Planned {
    Fault fault;
    int64_t calls_left;
    bool repeats;
  };

  std::mutex mutex_;
  std::vector<Planned> planned_;
};

}  // namespace keel::gpu
