// arange, range, linspace, logspace and eye. PyTorch derives their other overloads from these.
#include <ATen/native/RangeUtils.h>

#include "aten/common/registry.h"
#include "aten/common/tensors.h"
#include "aten/pointwise/iterate.h"
#include "ops/range/range.h"

namespace keel::aten {
namespace {

using at::Scalar;

// An output that already has `count` elements keeps its shape.
template <class Fill>
Tensor& fill_elements(const char* op, Tensor& out, int64_t count, const Fill& fill) {
  if (out.scalar_type() == at::kBool) refuse_type(op, at::kBool);
  if (out.numel() != count) out.resize_({count});
  const DenseOutput dense(out);
  const View view = dense.view();
  fill(stream_of(out), View::contiguous(view.data, view.dtype, {count}));
  dense.finish();
  return out;
}

Tensor& fill_steps(const char* op, Tensor& out, int64_t count, const Scalar& start,
                   const Scalar& step) {
  return fill_elements(op, out, count, [&](runtime::Stream& stream, const View& view) {
    if (out.is_floating_point()) {
      ops::fill_range(stream, view, ops::RealRange{start.toDouble(), step.toDouble()});
    } else {
      ops::fill_range(stream, view, ops::IntegerRange{start.toLong(), step.toLong()});
    }
  });
}

// PyTorch counts an int64 range in integers, where a step below 1 would divide by zero.
void check_integer_step(const Tensor& out, const Scalar& step) {
  TORCH_CHECK(step.toDouble() != 0, "step must be nonzero");
  TORCH_CHECK_VALUE(out.scalar_type() != at::kLong || step.toLong() != 0, "step must be nonzero");
}

Tensor& arange(const Scalar& start, const Scalar& end, const Scalar& step, Tensor& out) {
  check_integer_step(out, step);
  const int64_t count = out.scalar_type() == at::kLong
                            ? at::native::compute_arange_size<int64_t>(start, end, step)
                            : at::native::compute_arange_size<double>(start, end, step);
  if (out.numel() != count && out.numel() > 0) {
    TORCH_WARN("The out tensor of shape ", out.sizes(), " will be resized to the ", count,
               " elements that arange computes");
  }
  return fill_steps("arange", out, count, start, step);
}

Tensor& range(const Scalar& start, const Scalar& end, const Scalar& step, Tensor& out) {
  const auto value = [&](const Scalar& number) {
    return out.is_floating_point() ? number.toDouble() : std::trunc(number.toDouble());
  };
  at::native::arange_check_bounds(value(start), value(end), value(step));
  const double count = ((value(end) - value(start)) / value(step)) + 1;
  TORCH_CHECK(count < 0x1p63, "invalid size, possible overflow?");
  return fill_steps("range", out, static_cast<int64_t>(count), start, step);
}

// The second half counts back from the end, so that both ends are exact.
void fill_between(runtime::Stream& stream, const View& view, double start, double end,
                  std::optional<double> base) {
  const int64_t count = view.numel();
  const int64_t back = count / 2;
  const double step = count > 1 ? (end - start) / static_cast<double>(count - 1) : 0;
  ops::fill_range(stream, view.narrow(0, 0, count - back), ops::RealRange{start, step, 0, base});
  ops::fill_range(stream, view.narrow(0, count - back, back),
                  ops::RealRange{end, step, 1 - back, base});
}

ops::IntegerRange integers_between(int64_t start, int64_t end, int64_t count) {
  const int64_t gaps = std::max<int64_t>(count - 1, 1);
  const __int128 distance = static_cast<__int128>(end) - start;
  const __int128 numerator = ((distance % gaps) + gaps) % gaps;
  return {.origin = start,
          .step = static_cast<int64_t>((distance - numerator) / gaps),
          .numerator = static_cast<int64_t>(numerator),
          .denominator = gaps};
}

Tensor& linspace(const Scalar& start, const Scalar& end, int64_t steps, Tensor& out) {
  TORCH_CHECK(steps >= 0, "number of steps must be non-negative");
  const Scalar first = checked_cast(start, out.scalar_type());
  const Scalar last = checked_cast(steps > 1 ? end : start, out.scalar_type());
  return fill_elements("linspace", out, steps, [&](runtime::Stream& stream, const View& view) {
    if (out.is_floating_point()) {
      fill_between(stream, view, first.toDouble(), last.toDouble(), std::nullopt);
    } else {
      ops::fill_range(stream, view, integers_between(first.toLong(), last.toLong(), steps));
    }
  });
}

Tensor& logspace(const Scalar& start, const Scalar& end, int64_t steps, double base, Tensor& out) {
  TORCH_CHECK(steps >= 0, "number of steps must be non-negative");
  if (!out.is_floating_point()) throw Unsupported("integer powers of a real need float64");
  const auto exponent = [&](const Scalar& value) {
    return (steps > 1 ? checked_cast(value, out.scalar_type()) : value).toDouble();
  };
  return fill_elements("logspace", out, steps, [&](runtime::Stream& stream, const View& view) {
    fill_between(stream, view, exponent(start), exponent(end), base);
  });
}

Tensor& eye(int64_t rows, int64_t columns, Tensor& out) {
  TORCH_CHECK(rows >= 0, "n must be greater or equal to 0, got ", rows);
  TORCH_CHECK(columns >= 0, "m must be greater or equal to 0, got ", columns);
  out.resize_({rows, columns}).zero_().diagonal().fill_(1);
  return out;
}

Tensor& square_eye(int64_t size, Tensor& out) { return eye(size, size, out); }

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_operator(library, "arange.start_out", arange);
  add_operator(library, "range.out", range);
  add_operator(library, "linspace.out", linspace);
  add_operator(library, "logspace.out", logspace);
  add_operator(library, "eye.m_out", eye, {.any_dtype = true});
  add_operator(library, "eye.out", square_eye, {.any_dtype = true});
}

}  // namespace keel::aten
