// Layers that add noise while training: dropout and the randomised leaky ReLU.
#include <ATen/native/Resize.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/ones_like.h>

#include "aten/common/registry.h"
#include "aten/random/key.h"

namespace keel::aten {
namespace {

// A product rather than a choice, so that a dropped NaN stays NaN as on the CPU.
constexpr codegen::Formula kDrop{.name = "dropout", .arity = 3, .real = "a * b * c"};
constexpr codegen::Formula kSlope{.name = "rrelu_slope", .arity = 2, .real = "a <= 0.0 ? b : 1.0"};
constexpr codegen::Formula kLeak{.name = "rrelu", .arity = 2, .real = "a * b"};

// A pointwise entry of its own, which the runtime can fuse with its neighbours.
Tensor apply_mask(const Tensor& values, const Tensor& mask, double scale) {
  if (!values.is_floating_point()) return values.mul(mask).mul(scale);
  Tensor result = at::empty_like(values);
  const View target = view_of(result);
  stream_of(values).map(kDrop, target.dtype, target,
                        {view_of(values), view_of(mask.expand(values.sizes())), scale});
  return result;
}

std::tuple<Tensor, Tensor> dropout(const Tensor& input, double p, std::optional<bool> train) {
  const auto flags = input.options().dtype(at::kBool);
  if (!train.value_or(true) || input.numel() == 0) {
    return {input.clone(), at::ones_like(input, flags)};
  }
  check_continuous(input, "dropout");
  const Tensor mask = at::empty_like(input, flags).bernoulli_(1 - p);
  return {apply_mask(input, mask, p == 1 ? 0 : 1 / (1 - p)), mask};
}

Tensor& rrelu_out(const Tensor& self, Tensor& noise, const at::Scalar& lower,
                  const at::Scalar& upper, bool training, OptionalGenerator generator,
                  Tensor& out) {
  TORCH_CHECK(self.sizes() == noise.sizes(),
              "noise tensor shape must match self tensor shape. Got self.shape = ", self.sizes(),
              " noise.shape = ", noise.sizes());
  if (!training) return at::leaky_relu_out(out, self, (lower.toDouble() + upper.toDouble()) / 2);
  check_continuous(self, "rrelu_with_noise");
  TORCH_CHECK(out.dtype() == self.dtype() && noise.dtype() == self.dtype(),
              "Expected out and noise to have dtype ", self.dtype());
  defer_to_cpu_stream();
  at::native::resize_output(out, self.sizes());
  noise.uniform_(lower.toDouble(), upper.toDouble(), std::move(generator));
  const View input = view_of(self);
  stream_of(self).map(kSlope, input.dtype, view_of(noise), {input, view_of(noise)});
  stream_of(self).map(kLeak, input.dtype, view_of(out), {input, view_of(noise)});
  return out;
}

Tensor rrelu(const Tensor& self, Tensor& noise, const at::Scalar& lower, const at::Scalar& upper,
             bool training, OptionalGenerator generator) {
  Tensor out = at::empty_like(self, at::MemoryFormat::Contiguous);
  return rrelu_out(self, noise, lower, upper, training, std::move(generator), out);
}

Tensor& rrelu_in_place(Tensor& self, Tensor& noise, const at::Scalar& lower,
                       const at::Scalar& upper, bool training, OptionalGenerator generator) {
  return rrelu_out(self, noise, lower, upper, training, std::move(generator), self);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_operator(library, "native_dropout", dropout);
  add_operator(library, "native_dropout_backward", apply_mask);
  add_operator(library, "rrelu_with_noise", rrelu);
  add_operator(library, "rrelu_with_noise_", rrelu_in_place);
  add_operator(library, "rrelu_with_noise.out", rrelu_out);
}

}  // namespace keel::aten
