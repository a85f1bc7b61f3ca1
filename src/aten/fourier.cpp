// The three transforms that torch.fft, stft and istft are made of.
#include <ATen/WrapDimUtilsMulti.h>
#include <ATen/native/SpectralOpsUtils.h>
#include <ATen/ops/empty_permuted.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "aten/reduce/shared.h"
#include "ops/fft/fft.h"

namespace keel::aten {
namespace {

using at::IntArrayRef;

constexpr Accepts kChecksItsType{.any_dtype = true};

// The dimensions to transform, with their lengths.
class Signal {
 public:
  Signal(const Tensor& self, IntArrayRef dims, int64_t normalization, bool inverse)
      : lengths_(self.sizes()), normalization_(normalization), inverse_(inverse) {
    const at::ScalarType part = c10::toRealValueType(self.scalar_type());
    TORCH_CHECK(part == at::kFloat || part == at::kDouble, "Unsupported dtype ",
                self.scalar_type());
    at::dim_list_to_bitset(dims, self.dim());  // refuses one that is repeated
    for (const int64_t dim : dims) dims_.push_back(at::maybe_wrap_dim(dim, self.dim(), false));
  }

  const at::DimVector& dims() const { return dims_; }
  void set_length(int64_t dim, int64_t length) { lengths_[dim] = length; }

  // The last of a call's transforms also normalises.
  Tensor transform(const Tensor& input, int64_t dim, const Tensor& output, bool is_last) const {
    TORCH_CHECK(lengths_[dim] > 0, "Invalid number of data points (", lengths_[dim], ") specified");
    ops::fourier_transform(
        stream_of(input), view_of(input), view_of(output),
        {static_cast<size_t>(dim), lengths_[dim], inverse_, is_last ? scale() : 1});
    return output;
  }

  // Complex to complex, along all dimensions but the last.
  Tensor transform_others(Tensor values, bool is_last) const {
    for (size_t i = dims_.size() - 1; i-- > 0;) {
      values = transform(values, dims_[i], values.new_empty(values.sizes()), is_last && i == 0);
    }
    return values;
  }

 private:
  double scale() const {
    using at::native::fft_norm_mode;
    double count = 1;
    for (const int64_t dim : dims_) count *= static_cast<double>(lengths_[dim]);
    const auto mode = static_cast<fft_norm_mode>(normalization_);
    if (mode == fft_norm_mode::none) return 1;
    return 1 / (mode == fft_norm_mode::by_n ? count : std::sqrt(count));
  }

  at::DimVector dims_;
  at::DimVector lengths_;
  int64_t normalization_;
  bool inverse_;
};

// torch.compile expects the transformed dimensions innermost, and both kinds in the input's order.
Tensor empty_spectrum(const Tensor& self, const at::DimVector& dims) {
  at::DimVector order;
  for (int64_t dim = 0; dim < self.dim(); ++dim) {
    if (std::ranges::find(dims, dim) == dims.end()) order.push_back(dim);
  }
  order.append(dims);
  const auto outer_first = [&](int64_t a, int64_t b) { return self.stride(a) > self.stride(b); };
  std::stable_sort(order.begin(), order.end() - dims.size(), outer_first);
  std::stable_sort(order.end() - dims.size(), order.end(), outer_first);
  return at::empty_permuted(self.sizes(), order, self.options());
}

Tensor complex_to_complex(const Tensor& self, IntArrayRef dims, int64_t normalization,
                          bool forward) {
  TORCH_CHECK(self.is_complex(), "_fft_c2c expects a complex tensor, but got ", self.scalar_type());
  if (dims.empty()) return self.clone();
  const Signal signal(self, dims, normalization, !forward);
  return signal.transform(signal.transform_others(self, false), signal.dims().back(),
                          empty_spectrum(self, signal.dims()), true);
}

Tensor real_to_complex(const Tensor& self, IntArrayRef dims, int64_t normalization, bool onesided) {
  TORCH_CHECK(self.is_floating_point() && !dims.empty(),
              "_fft_r2c expects a real tensor and at least one dimension");
  const Signal signal(self, dims, normalization, false);
  const int64_t last = signal.dims().back();
  at::DimVector sizes(self.sizes());
  if (onesided) sizes[last] = (sizes[last] / 2) + 1;
  const Tensor spectrum = self.new_empty(sizes, c10::toComplexType(self.scalar_type()));
  return signal.transform_others(signal.transform(self, last, spectrum, dims.size() == 1), true);
}

Tensor complex_to_real(const Tensor& self, IntArrayRef dims, int64_t normalization,
                       int64_t length) {
  TORCH_CHECK(self.is_complex() && !dims.empty(),
              "_fft_c2r expects a complex tensor and at least one dimension");
  Signal signal(self, dims, normalization, true);
  const int64_t last = signal.dims().back();
  TORCH_CHECK(length > 0 && self.size(last) > length / 2, "_fft_c2r cannot make ", length,
              " points from ", self.size(last), " terms");
  signal.set_length(last, length);
  at::DimVector sizes(self.sizes());
  sizes[last] = length;
  const Tensor result = self.new_empty(sizes, c10::toRealValueType(self.scalar_type()));
  const Tensor terms = self.narrow(last, 0, (length / 2) + 1);
  return signal.transform(signal.transform_others(terms, false), last, result, true);
}

template <class Last>
void add_transform(torch::Library& library, const std::string& name,
                   Tensor (*kernel)(const Tensor&, IntArrayRef, int64_t, Last)) {
  add_operator(library, name.c_str(), kernel, kChecksItsType);
  const auto into = [kernel](const Tensor& self, IntArrayRef dims, int64_t normalization, Last last,
                             Tensor& out) -> Tensor& {
    const Tensor result = kernel(self, dims, normalization, last);
    copy_to_out(result.to(out.scalar_type()), out);
    return out;
  };
  add_operator(library, (name + ".out").c_str(), into, kChecksItsType);
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_transform(library, "_fft_c2c", complex_to_complex);
  add_transform(library, "_fft_r2c", real_to_complex);
  add_transform(library, "_fft_c2r", complex_to_real);
}

}  // namespace
}  // namespace keel::aten
