// The exceptions that the core throws. aten/ turns each into the Python exception named here.
#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace keel {

// RuntimeError.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// ValueError: a setting or an argument that Keel refuses.
class BadValue : public Error {
  using Error::Error;
};

// IndexError: a kernel met an index outside its tensor.
class BadIndex : public Error {
  using Error::Error;
};

// torch.OutOfMemoryError.
class OutOfMemory : public Error {
  using Error::Error;
};

// torch.keel.DeviceLostError.
class DeviceLost : public Error {
  using Error::Error;
};

// No kernel covers this call, so the operator takes the counted CPU fallback. Throw it before
// recording any write to an argument.
class Unsupported : public Error {
  using Error::Error;
};

}  // namespace keel
