// A device's one in-order tape: all that launchers and aten/ see of the runtime.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "codegen/formula.h"
#include "codegen/variant.h"
#include "memory/view.h"
#include "runtime/launch.h"
#include "runtime/operand.h"
#include "runtime/scratch.h"
#include "runtime/siblings.h"
#include "runtime/tape/mark.h"

// Declared only, since nearly every file includes this one and few need them.
namespace keel {
struct Holding;
struct Settings;
namespace gpu {
struct Capabilities;
}
}  // namespace keel

namespace keel::runtime {

struct Access;
struct Counters;
struct Entry;
struct KernelTime;
struct MemoryStats;
enum class Use : uint8_t;

// Every method may be called from any thread. Recording returns at once unless too much work is
// queued. See interrupts.h for how waits end early.
class Stream {
 public:
  // `index` counts the devices of gpu::list_devices(). `max_blocks` shrinks the id space in tests.
  Stream(uint32_t index, const Settings& settings, std::optional<uint32_t> max_blocks = {});
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  const gpu::Capabilities& capabilities() const;

  // Charges the budget, or throws OutOfMemory. Zero bytes give the null pointer.
  memory::Pointer allocate(int64_t bytes);
  void release(memory::Pointer pointer) noexcept;
  Scratch scratch(DType dtype, const Dims& sizes) { return {*this, dtype, sizes}; }

  Launch launch(const codegen::Variant& variant);
  // A kernel whose text is only known at run time. `source` is what a .comp file would hold.
  Launch launch_source(const std::string& name, const std::string& source, int64_t workgroup_size);

  // output = formula(inputs), element by element, on any strides. Views are converted to `compute`
  // first, and the result is rounded to it before it is converted to the output's type. Inputs may
  // be the output itself, but must not otherwise overlap it.
  void map(const codegen::Formula& formula, DType compute, const View& output,
           std::span<const Operand> inputs);
  void map(const codegen::Formula& formula, DType compute, const View& output,
           std::initializer_list<Operand> inputs) {
    map(formula, compute, output, std::span(inputs.begin(), inputs.size()));
  }
  // Broadcasts and casts between any two types.
  void copy(const View& output, const View& input);
  // Converts `value` to the output's type as C++ would.
  void fill(const View& output, double value);
  void fill_integer(const View& output, int64_t value);

  // `source` may be overwritten as soon as this returns.
  void upload(memory::Pointer target, const void* source, int64_t bytes);
  // Waits for the bytes. Throws instead if any of them came from an entry that failed.
  void download(void* target, memory::Pointer source, int64_t bytes);
  // The bytes are there after the next wait, or else that wait throws.
  void start_download(std::shared_ptr<void> target, memory::Pointer source, int64_t bytes);
  // Waits for the downloads into that range that were started, if there are any.
  void finish_downloads(const void* target, int64_t bytes);
  // After the device is lost for good: the bytes as they were at the last snapshot.
  void salvage(void* target, memory::Pointer source, int64_t bytes);

  std::shared_ptr<const Mark> mark();
  bool reached(const Mark& mark);
  void wait(const Mark& mark);
  // This and wait() also throw the first failure that nobody has seen.
  void synchronize();
  // Waits until no more work is queued than should be.
  void catch_up();

  // These first submit what is recorded, so that they do not depend on timing.
  Counters counters();
  MemoryStats memory_stats();
  std::vector<Holding> holdings();
  // Costs nothing and waits for nothing, but lags behind the tape.
  Counters counters_so_far();
  MemoryStats memory_stats_so_far();

  void reset_peak_memory_stats();
  void reset_accumulated_memory_stats();
  // No value means the default, which leaves room for the rest of the machine.
  void set_memory_limit(std::optional<int64_t> bytes);
  // Gives the driver back every slab that is not needed.
  void empty_cache();

  // In between, kernels run one at a time and are timed. Both synchronise.
  void start_profile();
  std::vector<KernelTime> stop_profile();

  // Destroys the device and its memory, as a GPU reset would.
  void lose_device();
  // Replaces the schedule that KEEL_FAULT gave.
  void inject_faults(const std::string& schedule);

  // Drops what is still queued and closes the device. Later use throws.
  void close() noexcept;

  // For the runtime's own files: see stream_state.h.
  struct State;
  State& state() { return *state_; }
  Access access(memory::Pointer pointer, int64_t bytes, Use use);
  void record(Entry&& entry);

 private:
  std::unique_ptr<State> state_;
};

}  // namespace keel::runtime
