// What the core's tests share: a stream with settings of their own, and vectors of floats on it.
#pragma once

#include <gtest/gtest.h>

#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "gpu/capabilities.h"
#include "runtime/stream.h"
#include "runtime/submit/stats.h"
#include "support/overrides.h"
#include "support/settings.h"

namespace keel::test {

using Floats = std::vector<float>;
using runtime::Scratch;
using runtime::Stream;

inline constexpr codegen::Formula kAdd{.name = "add", .arity = 2, .real = "a + b"};
inline constexpr codegen::Formula kSub{.name = "sub", .arity = 2, .real = "a - b"};
inline constexpr codegen::Formula kMul{.name = "mul", .arity = 2, .real = "a * b"};

// The defaults, but on the device and with the cache that the environment chooses.
inline Settings plain() { return {.device = settings().device, .cache_dir = settings().cache_dir}; }

inline Floats iota(int64_t count, float first = 0) {
  Floats values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

inline Scratch put(Stream& stream, const Floats& values) {
  const auto count = static_cast<int64_t>(values.size());
  Scratch tensor = stream.scratch(DType::F32, {count});
  stream.upload(tensor.view().data, values.data(), count * 4);
  return tensor;
}

inline Floats get(Stream& stream, const Scratch& tensor) {
  Floats values(tensor.view().numel());
  stream.download(values.data(), tensor.view().data, tensor.view().numel() * 4);
  return values;
}

inline Scratch apply(Stream& stream, const codegen::Formula& formula, const View& a,
                     const runtime::Operand& b) {
  Scratch result = stream.scratch(DType::F32, a.sizes);
  stream.map(formula, DType::F32, result.view(), {a, b});
  return result;
}

// A kernel of one thread a group, whose arguments are `members`.
inline runtime::Launch kernel(Stream& stream, const std::string& members, const std::string& body) {
  return stream.launch_source("test",
                              "struct Args {" + members +
                                  "};\n#include \"codegen/glsl/arguments.glsl\"\n"
                                  "void run(uint group) {" +
                                  body + "}",
                              1);
}

class Overridden {
 public:
  Overridden(const char* name, int64_t value) : name_(name) { set_override(name, value); }
  Overridden(const Overridden&) = delete;
  Overridden& operator=(const Overridden&) = delete;
  ~Overridden() { set_override(name_, std::nullopt); }

 private:
  const char* name_;
};

// The message of the `Exception` that `action` throws.
template <class Exception, class Action>
std::string message_of(Action action) {
  try {
    action();
  } catch (const Exception& error) {
    return error.what();
  }
  return "nothing was thrown";
}

#define EXPECT_MENTIONS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)

}  // namespace keel::test
