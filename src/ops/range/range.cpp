#include "ops/range/range.h"

#include <array>
#include <cmath>

namespace keel::ops {
namespace {

constexpr int64_t kThreads = 256;
constexpr int64_t kLongestPart = int64_t{1} << 30U;

// The twins of those in real_range.comp.
enum Mode : uint8_t { kLinear = 0, kExponential = 1, kAnyBase = 2 };

std::array<float, 2> as_pair(double value) {
  const auto high = static_cast<float>(value);
  return {high, std::isfinite(high) ? static_cast<float>(value - high) : 0.0F};
}

// `add_arguments` appends what follows the output, its count and the index of its first element.
template <class AddArguments>
void launch_in_parts(runtime::Stream& stream, const codegen::Variant& variant, const View& output,
                     int64_t first, const AddArguments& add_arguments) {
  for (int64_t done = 0; done < output.numel(); done += kLongestPart) {
    const int64_t count = std::min(kLongestPart, output.numel() - done);
    runtime::Launch launch = stream.launch(variant);
    add_arguments(launch.writes(output.narrow(0, done, count)).i64(count).i64(first + done));
    launch.cost(20.0 * static_cast<double>(count)).dispatch(ceil_div(count, kThreads));
  }
}

}  // namespace

void fill_range(runtime::Stream& stream, const View& output, const RealRange& range) {
  Mode mode = kLinear;
  if (range.base) mode = *range.base > 0 && std::isfinite(*range.base) ? kExponential : kAnyBase;
  const double scale = mode == kExponential ? std::log(*range.base) : 1;
  codegen::Variant variant("ops/range/real_range.comp", kThreads);
  variant.dtype("X", output.dtype).define("MODE", mode);
  launch_in_parts(stream, variant, output, range.first, [&](runtime::Launch& launch) {
    launch.arg(as_pair(range.origin * scale)).arg(as_pair(range.step * scale));
    launch.f32(range.base.value_or(0));
  });
}

void fill_range(runtime::Stream& stream, const View& output, const IntegerRange& range) {
  codegen::Variant variant("ops/range/integer_range.comp", kThreads);
  variant.dtype("X", output.dtype);
  launch_in_parts(stream, variant, output, 0, [&](runtime::Launch& launch) {
    launch.i64(range.origin).i64(range.step).u32(range.numerator).u32(range.denominator);
  });
}

}  // namespace keel::ops
