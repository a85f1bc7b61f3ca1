// Rare operators that are a few views and maps.
#include <ATen/native/Resize.h>
#include <ATen/ops/linalg_cross_meta.h>

#include "aten/common/structured.h"
#include "aten/common/tensors.h"

namespace keel::aten {
namespace {

constexpr codegen::Formula kMinor{.name = "cross",
                                  .arity = 4,
                                  .real = "a * b - c * d",
                                  .integer = "a * b - c * d",
                                  .float64 = "n_sub(n_mul(a, b), n_mul(c, d))",
                                  .complex = "n_sub(n_mul(a, b), n_mul(c, d))"};

void cross(const Tensor& self, const Tensor& other, int64_t dim, const Tensor& out) {
  TORCH_CHECK(self.dtype() == other.dtype(), "Found dtype ", other.scalar_type(), " but expected ",
              self.scalar_type());
  TORCH_CHECK_NOT_IMPLEMENTED(self.scalar_type() != at::kBool,
                              "\"cross\" not implemented for 'Bool'");
  const auto component = [&](const Tensor& vectors, int64_t i) {
    return view_of(vectors.expand(out.sizes()).select(dim, i % 3));
  };
  for (int64_t i = 0; i < 3; ++i) {
    const View target = component(out, i);
    stream_of(out).map(kMinor, target.dtype, target,
                       {component(self, i + 1), component(other, i + 2), component(self, i + 2),
                        component(other, i + 1)});
  }
}

Tensor& narrow_copy_out(const Tensor& self, int64_t dim, int64_t start, int64_t length,
                        Tensor& out) {
  TORCH_CHECK(out.dtype() == self.dtype(), "Expected out tensor to have dtype ", self.dtype(),
              ", but got ", out.dtype(), " instead");
  const Tensor part = self.narrow(dim, start, length);
  at::native::resize_output(out, part.sizes());
  return out.copy_(part);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_structured<at::meta::structured_linalg_cross>(
      library, {.functional = "linalg_cross", .out = "linalg_cross.out"}, cross,
      {.any_dtype = true});
  add_operator(library, "narrow_copy.out", narrow_copy_out, {.any_dtype = true});
}

}  // namespace keel::aten
