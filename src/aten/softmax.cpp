#include "ops/softmax/softmax.h"

#include <ATen/ops/_log_softmax_backward_data_meta.h>
#include <ATen/ops/_log_softmax_meta.h>
#include <ATen/ops/_softmax_backward_data_meta.h>
#include <ATen/ops/_softmax_meta.h>

#include "aten/common/structured.h"
#include "aten/reduce/shared.h"

namespace keel::aten {
namespace {

using ops::Softmax;

// A 0-dim tensor is a slice of one element.
View slices_of(const Tensor& tensor) {
  return tensor.dim() == 0 ? shaped(tensor, {1}) : view_of(tensor);
}

template <Softmax Kind>
void softmax(const Tensor& self, int64_t dim, bool half_to_float, const Tensor& result) {
  if (self.numel() == 0) return;
  check_floating(Kind == Softmax::Log ? "log_softmax" : "softmax", self);
  TORCH_CHECK(!half_to_float || self.scalar_type() != at::kFloat,
              "conversion is supported for Half type only");
  ops::softmax(stream_of(self), Kind, slices_of(self), at::maybe_wrap_dim(dim, self.dim()),
               slices_of(result));
}

Tensor safe_softmax(const Tensor& self, int64_t dim, std::optional<at::ScalarType> dtype) {
  const Tensor source = self.to(dtype.value_or(self.scalar_type()));
  const Tensor result = source.new_empty(source.sizes());
  softmax<Softmax::Safe>(source, at::maybe_wrap_dim(dim, self.dim()), false, result);
  return result;
}

template <Softmax Kind>
void softmax_backward(const Tensor& grad_output, const Tensor& output, int64_t dim,
                      at::ScalarType /*input_dtype*/, const Tensor& grad_input) {
  TORCH_CHECK(grad_output.sizes() == output.sizes(),
              "softmax_backward: expected a gradient of size ", output.sizes(), ", but got ",
              grad_output.sizes());
  if (output.numel() == 0) return;
  check_floating("softmax_backward", output);
  check_scalar_type(grad_output, output.scalar_type());
  ops::softmax_backward(stream_of(output), Kind, slices_of(grad_output), slices_of(output),
                        at::maybe_wrap_dim(dim, output.dim()), slices_of(grad_input));
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_structured<at::meta::structured__softmax>(
      library, {.functional = "_softmax", .out = "_softmax.out"}, softmax<Softmax::Plain>);
  add_structured<at::meta::structured__log_softmax>(
      library, {.functional = "_log_softmax", .out = "_log_softmax.out"}, softmax<Softmax::Log>);
  add_operator(library, "_safe_softmax", safe_softmax);
  add_structured<at::meta::structured__softmax_backward_data>(
      library, {.functional = "_softmax_backward_data", .out = "_softmax_backward_data.out"},
      softmax_backward<Softmax::Plain>);
  add_structured<at::meta::structured__log_softmax_backward_data>(
      library,
      {.functional = "_log_softmax_backward_data", .out = "_log_softmax_backward_data.out"},
      softmax_backward<Softmax::Log>);
}

}  // namespace keel::aten
