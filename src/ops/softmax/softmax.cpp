#include "ops/softmax/softmax.h"

#include <algorithm>
#include <initializer_list>

#include "gpu/capabilities.h"
#include "ops/reduce/reduce.h"
#include "ops/reduce/rows.h"
#include "runtime/reach.h"

namespace keel::ops {
namespace {

using codegen::Formula;

// a is the element, b the largest of its slice, and c the slice's sum or the logarithm of that.
constexpr Formula kPlain{.name = "softmax",
                         .arity = 3,
                         .real = "m_div(m_exp(a - b), c)",
                         .include = "codegen/glsl/math.glsl"};
constexpr Formula kSafe{.name = "safe_softmax",
                        .arity = 3,
                        .real = "b == -INF ? 0.0 : m_div(m_exp(a - b), c)",
                        .include = "codegen/glsl/math.glsl"};
constexpr Formula kShift{.name = "log_softmax", .arity = 3, .real = "(a - b) - c"};
constexpr Formula kLogarithm{
    .name = "log_of_sum", .arity = 1, .real = "m_log(a)", .include = "codegen/glsl/math.glsl"};

// a is the gradient, b the output, and c the slice's sum.
constexpr Formula kWeighted{.name = "weighted_gradient", .arity = 2, .real = "a * b"};
constexpr Formula kPlainBackward{.name = "softmax_backward", .arity = 3, .real = "(a - c) * b"};
constexpr Formula kLogBackward{.name = "log_softmax_backward",
                               .arity = 3,
                               .real = "fma(-m_exp(b), c, a)",
                               .include = "codegen/glsl/math.glsl"};

// Rows that fit in registers take one kernel. Anything else is a reduction and then a map.
std::optional<Rows> plan_rows(const runtime::Stream& stream, std::initializer_list<View> views,
                              size_t dim, int64_t arrays) {
  const View& first = *views.begin();
  const int64_t length = first.sizes[dim];
  const bool dense = std::ranges::all_of(views, &View::is_contiguous) &&
                     std::ranges::all_of(views, runtime::in_reach);
  if (!dense || (length > 1 && first.strides[dim] != 1)) return std::nullopt;
  return Rows::plan(stream.capabilities(), first.numel() / length, length, arrays);
}

runtime::Scratch one_for_each_slice(runtime::Stream& stream, Dims sizes, size_t dim) {
  sizes[dim] = 1;
  return stream.scratch(DType::F32, sizes);
}

}  // namespace

void softmax(runtime::Stream& stream, Softmax kind, const View& input, size_t dim,
             const View& output) {
  if (input.numel() == 0) return;
  if (const auto rows = plan_rows(stream, {input, output}, dim, 1)) {
    runtime::Launch launch =
        stream.launch(rows->variant("ops/softmax/softmax.comp", {input, output})
                          .dtype("X", input.dtype)
                          .dtype("Y", output.dtype)
                          .define("LOG", kind == Softmax::Log));
    launch.reads(input).writes(output).u32(kind == Softmax::Safe);
    rows->offer_fusion(launch, {input, output});
    rows->dispatch(launch);
    return;
  }
  const runtime::Scratch largest = one_for_each_slice(stream, input.sizes, dim);
  const runtime::Scratch sum = one_for_each_slice(stream, input.sizes, dim);
  reduce(stream, Reduction::SoftmaxSum, input, sum.view(), {.second = largest.view()});
  if (kind == Softmax::Log) stream.map(kLogarithm, DType::F32, sum.view(), {sum.view()});
  const Formula& formula = kind == Softmax::Log ? kShift : kind == Softmax::Safe ? kSafe : kPlain;
  stream.map(formula, DType::F32, output,
             {input, largest.view().expand(input.sizes), sum.view().expand(input.sizes)});
}

void softmax_backward(runtime::Stream& stream, Softmax kind, const View& grad_output,
                      const View& output, size_t dim, const View& grad_input) {
  if (output.numel() == 0) return;
  const bool log = kind == Softmax::Log;
  const auto rows = plan_rows(stream, {grad_output, output, grad_input}, dim, log ? 1 : 2);
  if (rows && grad_output.dtype == output.dtype) {
    runtime::Launch launch = stream.launch(
        rows->variant("ops/softmax/softmax_backward.comp", {grad_output, output, grad_input})
            .dtype("X", grad_input.dtype)
            .dtype("Y", output.dtype)
            .define("LOG", log));
    rows->dispatch(launch.reads(grad_output).reads(output).writes(grad_input));
    return;
  }
  const runtime::Scratch sum = one_for_each_slice(stream, output.sizes, dim);
  if (log) {
    reduce(stream, Reduction::Sum, grad_output, sum.view());
  } else {
    const runtime::Scratch weighted = stream.scratch(DType::F32, output.sizes);
    stream.map(kWeighted, DType::F32, weighted.view(), {grad_output, output});
    reduce(stream, Reduction::Sum, weighted.view(), sum.view());
  }
  stream.map(log ? kLogBackward : kPlainBackward, DType::F32, grad_input,
             {grad_output, output, sum.view().expand(output.sizes)});
}

}  // namespace keel::ops
