// fill_ and zero_, for every type.
#include <ATen/Dispatch_v2.h>
#include <torch/library.h>

#include <cstring>

#include "aten/base/bits.h"
#include "aten/common/errors.h"

namespace keel::aten {
namespace {

// The CPU refuses a value that the type cannot hold, except that one narrow float may overflow.
template <class T>
T convert(const at::Scalar& value, bool single) {
  if constexpr (std::is_class_v<T> && !c10::is_complex<T>::value) {
    if (single) return static_cast<T>(value.toDouble());
  }
  return value.to<T>();
}

template <class T>
void fill_view(runtime::Stream& stream, const View& view, T value) {
  if constexpr (std::is_integral_v<T>) {
    stream.fill_integer(view, static_cast<int64_t>(value));
  } else if (is_real(view.dtype)) {
    stream.fill(view, static_cast<double>(value));
  } else {
    int64_t bits = 0;
    std::memcpy(&bits, &value, sizeof value);
    stream.fill_integer(view.as_bits(), bits);
  }
}

template <class T>
void fill_with(const Tensor& self, T value) {
  if (self.numel() == 0) return;
  if (has_too_many_dimensions(self)) {
    for (int64_t i = 0; i < self.size(0); ++i) fill_with(self[i], value);
  } else if constexpr (std::is_same_v<T, c10::complex<float>>) {
    stream_of(self).map(codegen::kCopy, DType::C64, view_of(self),
                        {runtime::ComplexNumber{value.real(), value.imag()}});
  } else if constexpr (c10::is_complex<T>::value) {
    fill_view(stream_of(self), part_of(self, 0), value.real());
    fill_view(stream_of(self), part_of(self, 1), value.imag());
  } else {
    fill_view(stream_of(self), part_of(self, 0), value);
  }
}

Tensor& fill(Tensor& self, const at::Scalar& value) {
  translated([&] {
    AT_DISPATCH_V2(self.scalar_type(), "fill_", AT_WRAP([&] {
                     fill_with(without_repeats(self), convert<scalar_t>(value, self.numel() == 1));
                   }),
                   AT_EXPAND(AT_ALL_TYPES_AND_COMPLEX), AT_EXPAND(AT_FLOAT8_TYPES),
                   AT_EXPAND(AT_BAREBONES_UNSIGNED_TYPES), at::kComplexHalf, at::kHalf,
                   at::kBFloat16, at::kBool);
  });
  return self;
}

Tensor& fill_from_tensor(Tensor& self, const Tensor& value) {
  TORCH_CHECK(value.dim() == 0, "fill_ only supports 0-dimension value tensor but got tensor with ",
              value.dim(), " dimensions.");
  if (self.device() != value.device()) return self.fill_(value.item());
  without_repeats(self).copy_(value.is_alias_of(self) ? value.clone() : value);
  return self;
}

Tensor& zero(Tensor& self) {
  if (self.itemsize() > 1) return fill(self, 0);
  // Some one-byte types have no arithmetic, or no zero, but their bits are cleared all the same.
  translated([&] { fill_with(without_repeats(self), uint8_t{0}); });
  return self;
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("fill_.Scalar", TORCH_FN(fill));
  library.impl("fill_.Tensor", TORCH_FN(fill_from_tensor));
  library.impl("zero_", TORCH_FN(zero));
}

}  // namespace
}  // namespace keel::aten
