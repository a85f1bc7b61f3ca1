// Builds one kernel's tape entry. Binding an argument declares the access, so launchers never
// think about barriers or addresses.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>

#include "codegen/kernel.h"
#include "memory/view.h"
#include "support/arithmetic.h"

namespace keel::runtime {

class Stream;
struct Entry;
enum class Use : uint8_t;

// Each call appends one member to the shader's `struct Args`, in order, in scalar layout.
class [[nodiscard]] Launch {
 public:
  Launch(Stream& stream, std::shared_ptr<const codegen::Kernel> kernel);
  Launch(Launch&& other) noexcept;
  Launch& operator=(Launch&& other) noexcept;
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;
  ~Launch();

  // Each appends an Address: that of the view's first element, or 0 for an absent or empty view.
  // The kernel may touch the bytes from there to the view's last element.
  Launch& reads(const View& view);
  Launch& writes(const View& view);
  Launch& updates(const View& view);
  Launch& reads(const std::optional<View>& view) { return view ? reads(*view) : i64(0); }
  Launch& writes(const std::optional<View>& view) { return view ? writes(*view) : i64(0); }
  Launch& updates(const std::optional<View>& view) { return view ? updates(*view) : i64(0); }

  // These append nothing. They promise that the kernel reaches a view, which is already bound, only
  // through the hooks of codegen/glsl/hooks.glsl, `lanes` (1 or 4) elements at a time, and each
  // element once. Neighbouring maps may then run inside the kernel.
  Launch& fuses_input(const View& view, int64_t lanes);
  Launch& fuses_output(const View& view, int64_t lanes);
  // Each element of the fused output comes from one row of the fused input, and the kernel calls
  // SWEEP on that row afterwards.
  Launch& sweeps_rows();

  Launch& u32(int64_t value) { return arg(to_u32(value)); }
  Launch& i32(int64_t value);
  Launch& i64(int64_t value) { return arg(value); }
  Launch& f32(double value) { return arg(static_cast<float>(value)); }
  Launch& divisor(int64_t value) { return arg(Divisor(value)); }
  // Any plain struct or array that has a GLSL twin.
  template <class T>
    requires std::is_trivially_copyable_v<T>
  Launch& arg(const T& value) {
    return append(&value, sizeof(T), alignof(T));
  }
  // Appends two uint64_t, which a replay of a captured step moves on.
  Launch& random_key(uint64_t seed, uint64_t offset);

  // Appends the Address that report_bad_index() takes. The next synchronisation then raises
  // BadIndex naming `op`, a literal.
  Launch& checks_indices(const char* op);

  // The work of the whole grid. `bytes` defaults to the size of the bound views.
  Launch& cost(double flops, std::optional<double> bytes = std::nullopt);

  // Records the kernel. Its run(group) is called for each group in [0, groups), in any order and
  // possibly over several submissions, so workgroups must not wait for each other.
  void dispatch(int64_t groups);

 private:
  Launch& bind(const View& view, Use use);
  Launch& append(const void* value, size_t size, size_t alignment);

  Stream* stream_;
  std::unique_ptr<Entry> entry_;
  double flops_ = 0;
  std::optional<double> bytes_;
};

}  // namespace keel::runtime
