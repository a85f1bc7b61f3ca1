// The products of a mixture of experts. PyTorch's own reads the offsets back, and so waits.
#include "ops/matmul/grouped.h"

#include <ATen/native/GroupedMMUtils.h>

#include "aten/common/registry.h"
#include "aten/common/tensors.h"
#include "aten/matmul/precision.h"

namespace keel::aten {
namespace {

Tensor grouped_mm(const Tensor& a, const Tensor& b, const std::optional<Tensor>& offsets,
                  const std::optional<Tensor>& bias, std::optional<at::ScalarType> type) {
  at::native::_grouped_mm_validate_inputs(a, b, offsets, bias, type);
  TORCH_CHECK(a.dtype() == b.dtype(),
              "expected m1 and m2 to have the same dtype, but got: ", a.dtype(), " != ", b.dtype());
  TORCH_CHECK(a.device() == b.device(), "Expected all tensors to be on the same device, but found ",
              a.device(), " and ", b.device());
  const Tensor out = at::native::create_grouped_gemm_output_tensor(
      a, b, offsets, at::native::_resolve_grouped_mm_out_dtype(a, b, type));
  runtime::Stream& stream = stream_of(out);
  if (!offsets) {
    ops::matmul(stream, view_of(a), view_of(b), {.target = view_of(out)}, allowed_precision());
    return out;
  }
  const Tensor ends = offsets->to(a.device()).contiguous();
  if (a.dim() == 3) {
    ops::matmul_by_rows(stream, view_of(b.t()), view_of(a.mT()), view_of(ends), view_of(out.t()),
                        allowed_precision());
  } else {
    const auto multiply = b.dim() == 3 ? ops::matmul_by_rows : ops::matmul_by_depth;
    multiply(stream, view_of(a), view_of(b), view_of(ends), view_of(out), allowed_precision());
  }
  return out;
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_operator(library, "_grouped_mm", grouped_mm, {.any_device = true});
}

}  // namespace keel::aten
