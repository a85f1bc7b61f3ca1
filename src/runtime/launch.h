// Builds one kernel's tape entry. Binding an argument declares the access, so launchers never
// think about barriers or addresses.
#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>

#include "memory/view.h"
#include "runtime/entry.h"
#include "support/arithmetic.h"

namespace keel::runtime {

class Stream;

// Each call appends one member to the shader's `struct Args`, in order, in scalar layout.
class [[nodiscard]] Launch {
 public:
  Launch(Stream& stream, std::shared_ptr<const codegen::Kernel> kernel);

  // Each appends an Address: that of the view's first element, or 0 for an absent or empty view.
  // The kernel may touch the bytes from there to the view's last element.
  Launch& reads(const View& view) { return bind(view, Use::Read); }
  Launch& writes(const View& view) { return bind(view, Use::Write); }
  Launch& updates(const View& view) { return bind(view, Use::Update); }
  Launch& reads(const std::optional<View>& view) { return view ? reads(*view) : i64(0); }
  Launch& writes(const std::optional<View>& view) { return view ? writes(*view) : i64(0); }
  Launch& updates(const std::optional<View>& view) { return view ? updates(*view) : i64(0); }

  Launch& u32(int64_t value) { return arg(to_u32(value)); }
  Launch& i32(int64_t value);
  Launch& i64(int64_t value) { return arg(value); }
  Launch& f32(double value) { return arg(static_cast<float>(value)); }
  Launch& divisor(int64_t value) { return arg(Divisor(value)); }
  // Any plain struct or array that has a GLSL twin.
  template <class T>
    requires std::is_trivially_copyable_v<T>
  Launch& arg(const T& value) {
    dispatch_.arguments.append(&value, sizeof(T), alignof(T));
    return *this;
  }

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

  Stream* stream_;
  Dispatch dispatch_;
  std::vector<Access> accesses_;
  double flops_ = 0;
  std::optional<double> bytes_;
};

}  // namespace keel::runtime
