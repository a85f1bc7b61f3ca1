// copy_ within a device, to and from the host, and between devices.
#include <ATen/Dispatch_v2.h>
#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/ops/_to_copy_native.h>
#include <ATen/ops/empty_strided.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include <limits>

#include "aten/base/bits.h"
#include "aten/common/errors.h"
#include "aten/common/plain.h"
#include "aten/device/allocator.h"
#include "aten/device/fallback_log.h"
#include "aten/device/pinned_memory.h"
#include "ops/pointwise/table.h"
#include "runtime/background.h"

namespace keel::aten {
namespace {

constexpr codegen::Formula kFlipBits{.name = "flip_bits", .arity = 2, .integer = "a ^ b"};
constexpr codegen::Formula kNegateInteger{.name = "negate_integer", .arity = 1, .integer = "-a"};
// Before 2.13, PyTorch makes NaN of what rounds past the largest e4m3fn. Kernels stop at that.
constexpr codegen::Formula kOverflowToNan{
    .name = "overflow_to_nan", .arity = 1, .real = "abs(a) > 464.0 ? NAN : a"};
const codegen::Formula& kConjugate = ops::formula("conj");

void copy(const Tensor& target, const Tensor& source);

memory::Pointer pointer_of(const Tensor& tensor) {
  return memory::Pointer::from_raw(tensor.const_data_ptr());
}

bool has_same_strides(const Tensor& a, const Tensor& b) {
  if (a.sizes() != b.sizes()) return false;
  for (int64_t dim = 0; dim < a.dim(); ++dim) {
    if (a.size(dim) > 1 && a.stride(dim) != b.stride(dim)) return false;
  }
  return true;
}

// Whether equal bytes at equal places mean equal tensors.
bool has_same_encoding(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.is_conj() == b.is_conj() && a.is_neg() == b.is_neg() &&
         has_same_strides(a, b);
}

// An uninitialised tensor on `device` with the encoding of `dense`.
Tensor twin_on(at::Device device, const Tensor& dense) {
  Tensor twin = at::empty_strided(dense.sizes(), dense.strides(), dense.options().device(device));
  twin._set_conj(dense.is_conj());
  twin._set_neg(dense.is_neg());
  return twin;
}

// The values without gaps or repeats, so that no more bytes cross the bus than must.
Tensor packed(const Tensor& tensor) {
  const Tensor distinct = without_repeats(tensor);
  return distinct.is_non_overlapping_and_dense() ? distinct : distinct.clone();
}

// A storage can be shrunk under its tensor.
void check_within_storage(const Tensor& tensor) {
  const size_t needed = at::detail::computeStorageNbytes(
      tensor.sizes(), tensor.strides(), tensor.itemsize(), tensor.storage_offset());
  TORCH_CHECK(needed <= tensor.storage().nbytes(), "keel: a tensor of shape ", tensor.sizes(),
              " needs ", needed, " bytes, but its storage has ", tensor.storage().nbytes());
}

// A tensor may be sent back before its download has been waited for.
void finish_downloads_to(runtime::Stream& stream, const Tensor& host) {
  stream.finish_downloads(host.storage().data(), static_cast<int64_t>(host.storage().nbytes()));
}

void upload(const Tensor& target, const Tensor& source, bool non_blocking = false) {
  finish_downloads_to(stream_of(target), source);
  Tensor host = packed(source);
  const bool widens = host.itemsize() < target.itemsize() && is_core_type(host.scalar_type()) &&
                      is_core_type(target.scalar_type());
  if (host.dtype() != target.dtype() && !widens) host = host.to(target.dtype());
  const bool direct = has_same_encoding(target, host);
  const Tensor landing = direct ? target : twin_on(target.device(), host);
  const auto bytes = static_cast<int64_t>(host.nbytes());
  if (non_blocking) {
    runtime::start_upload(stream_of(target), pointer_of(landing), host.const_data_ptr(), bytes);
  } else {
    stream_of(target).upload(pointer_of(landing), host.const_data_ptr(), bytes);
  }
  if (!direct) copy(target, landing);
}

void download(const Tensor& target, const Tensor& source) {
  const Tensor dense = packed(source);
  const bool direct = has_same_encoding(target, dense);
  const Tensor landing = direct ? target : twin_on(at::kCPU, dense);
  stream_of(dense).download(landing.mutable_data_ptr(), pointer_of(dense),
                            static_cast<int64_t>(dense.nbytes()));
  if (!direct) target.copy_(landing);
}

// As on CUDA, only a download straight into pinned memory goes on without its caller.
bool starts_download(const Tensor& target, const Tensor& source) {
  if (!target.is_cpu() || !target.is_non_overlapping_and_dense() || target.is_conj() ||
      target.is_neg()) {
    return false;
  }
  std::shared_ptr<void> pinned = hold_pinned(target);
  if (!pinned) return false;
  const bool direct = has_same_encoding(target, source);
  if (!direct && target.dtype() != source.dtype() &&
      !(is_core_type(target.scalar_type()) && is_core_type(source.scalar_type()))) {
    return false;
  }
  const Tensor sent = direct ? source : twin_on(source.device(), target);
  if (!direct) copy(sent, source);
  stream_of(source).start_download(std::move(pinned), pointer_of(sent),
                                   static_cast<int64_t>(sent.nbytes()));
  return true;
}

void copy_through_host(const Tensor& target, const Tensor& source) {
  const Tensor host = without_repeats(source).cpu();
  if (target.is_privateuseone()) {
    upload(target, host.to(target.dtype()));
  } else {
    target.copy_(host);
  }
}

void negate(runtime::Stream& stream, const View& view, bool floating) {
  const View bits = view.as_bits();
  if (floating) {
    const int64_t sign = std::numeric_limits<int64_t>::min() >> (64 - (8 * size_of(bits.dtype)));
    stream.map(kFlipBits, bits.dtype, bits, {bits, sign});
  } else {
    stream.map(kNegateInteger, bits.dtype, bits, {bits});
  }
}

// Whether the stored numbers of that part have the opposite sign to the tensor's values.
bool is_stored_negated(const Tensor& tensor, int64_t part) {
  return tensor.is_neg() != (part == 1 && tensor.is_conj());
}

bool casts_on_device(const Tensor& target, const Tensor& source) {
  const at::ScalarType to = c10::toRealValueType(target.scalar_type());
  const at::ScalarType from = c10::toRealValueType(source.scalar_type());
  if (to == at::kBool && source.scalar_type() == at::kComplexHalf) return false;
  return is_core_type(to) && is_core_type(from);
}

// Copies complex numbers whole, and narrow floats, where one map does it.
bool copy_in_one_map(const Tensor& target, const Tensor& source) {
  if (target.is_neg() || source.is_neg() || target.scalar_type() == at::kComplexHalf ||
      source.scalar_type() == at::kComplexHalf) {
    return false;
  }
  const auto run = [&](const codegen::Formula& formula, DType compute) {
    const View output = view_of(target);
    stream_of(target).map(formula, compute, output, {view_of(source).expand(output.sizes)});
    return true;
  };
  if (target.scalar_type() == at::kFloat8_e4m3fn && source.dtype() != target.dtype() &&
      c10::Float8_e4m3fn(std::numeric_limits<float>::max()).isnan()) {
    return run(kOverflowToNan, DType::F32);
  }
  if (!target.is_complex() && !source.is_complex()) return false;
  const bool conjugates = target.is_complex() && target.is_conj() != source.is_conj();
  return run(conjugates ? kConjugate : codegen::kCopy, dtype_of(target.scalar_type()));
}

void copy_on_device(const Tensor& target, const Tensor& source) {
  if (has_too_many_dimensions(target)) {
    const Tensor expanded = source.expand(target.sizes());
    for (int64_t i = 0; i < target.size(0); ++i) copy_on_device(target[i], expanded[i]);
    return;
  }
  if (target.dtype() != source.dtype()) {
    if (!casts_on_device(target, source)) {
      log_fallback("aten::copy_",
                   c10::str("no cast from ", source.scalar_type(), " to ", target.scalar_type()));
      return copy_through_host(target, source);
    }
    // Negating after a cast to an unsigned type or bool would give something else.
    if (source.is_neg()) return copy_on_device(target, source.resolve_neg());
  }
  if (copy_in_one_map(target, source)) return;
  runtime::Stream& stream = stream_of(target);
  if (c10::isFloat8Type(target.scalar_type()) && target.dtype() == source.dtype() &&
      target.is_neg() == source.is_neg()) {
    return stream.copy(view_of(target).as_bits(), view_of(source).as_bits());
  }
  for (int64_t part = 0; part < part_count(target); ++part) {
    const View output = part_of(target, part);
    if (part < part_count(source)) {
      stream.copy(output, part_of(source, part).expand(output.sizes));
    } else {
      stream.fill(output, 0);
    }
    const bool negated = part < part_count(source) && is_stored_negated(source, part);
    if (negated != is_stored_negated(target, part)) {
      negate(stream, output, target.is_floating_point() || target.is_complex());
    }
  }
}

// PyTorch refuses only the overlaps that it can prove. For the others, read everything first.
bool may_overlap(const Tensor& target, const Tensor& source) {
  if (!target.is_alias_of(source)) return false;
  const auto begin = [](const Tensor& t) { return t.storage_offset() * t.itemsize(); };
  const auto end = [](const Tensor& t) {
    return at::detail::computeStorageNbytes(t.sizes(), t.strides(), t.itemsize(),
                                            t.storage_offset());
  };
  return begin(target) < end(source) && begin(source) < end(target);
}

void copy(const Tensor& target, const Tensor& source) {
  if (target.is_cpu()) {
    download(target, source);
  } else if (target.device() != source.device()) {
    copy_through_host(target, source);
  } else {
    copy_on_device(target, may_overlap(target, source) ? source.clone() : source);
  }
}

Tensor copy_from(const Tensor& source, const Tensor& target, bool non_blocking) {
  if (source.sizes() != target.sizes()) {
    const at::DimVector shape = at::infer_size_dimvector(target.sizes(), source.sizes());
    TORCH_CHECK(target.sizes() == at::IntArrayRef(shape), "output with shape ", target.sizes(),
                " doesn't match the broadcast shape ", at::IntArrayRef(shape));
  }
  if (target.numel() == 0) return target;
  if (target.is_alias_of(source) && target.const_data_ptr() == source.const_data_ptr() &&
      has_same_encoding(target, source)) {
    return target;
  }
  at::assert_no_internal_overlap(target);
  at::assert_no_partial_overlap(target, source);
  check_within_storage(target);
  check_within_storage(source);
  if (source.is_complex() && !target.is_complex() && target.scalar_type() != at::kBool) {
    TORCH_WARN_ONCE("Casting complex values to real discards the imaginary part");
  }
  translated([&] {
    if (source.is_cpu()) return upload(target, source, non_blocking);
    if (!non_blocking || !starts_download(target, source)) copy(target, source);
  });
  return target;
}

Tensor copy_from_and_resize(const Tensor& source, const Tensor& target) {
  return copy_from(source, target.resize_(source.sizes()), false);
}

// A dense tensor's cast needs none of a copy's checks, nor their trips through the dispatcher.
Tensor to_copy(const Tensor& self, std::optional<at::ScalarType> dtype,
               std::optional<at::Layout> layout, std::optional<at::Device> device,
               std::optional<bool> pinned, bool non_blocking,
               std::optional<at::MemoryFormat> format) {
  const bool is_cast = is_bare(self) && device.value_or(self.device()) == self.device() &&
                       layout.value_or(at::kStrided) == at::kStrided && !pinned.value_or(false) &&
                       format.value_or(at::MemoryFormat::Preserve) == at::MemoryFormat::Preserve;
  if (!is_cast || !dtype || !is_real(*dtype) || !is_real(self.scalar_type()) ||
      !self.is_non_overlapping_and_dense() || has_too_many_dimensions(self)) {
    return at::native::_to_copy(self, dtype, layout, device, pinned, non_blocking, format);
  }
  check_within_storage(self);
  const c10::DeviceGuard guard(self.device());
  Tensor result =
      at::detail::empty_strided_generic(self.sizes(), self.strides(), device_allocator(),
                                        c10::DispatchKeySet(c10::DispatchKey::PrivateUse1), *dtype);
  translated([&] { stream_of(self).copy(view_of(result), view_of(self)); });
  return result;
}

at::Scalar first_element(const Tensor& self) {
  TORCH_CHECK(self.numel() > 0, "_local_scalar_dense: Empty tensor not supported");
  at::Scalar result;
  AT_DISPATCH_V2(
      self.scalar_type(), "_local_scalar_dense", AT_WRAP([&] {
        using Stored = std::conditional_t<std::is_same_v<scalar_t, bool>, uint8_t, scalar_t>;
        Stored value{};
        translated([&] { stream_of(self).download(&value, pointer_of(self), sizeof value); });
        result = at::Scalar(static_cast<scalar_t>(value));
      }),
      AT_EXPAND(AT_ALL_TYPES_AND_COMPLEX), AT_EXPAND(AT_FLOAT8_TYPES),
      AT_EXPAND(AT_BAREBONES_UNSIGNED_TYPES), at::kComplexHalf, at::kHalf, at::kBFloat16,
      at::kBool);
  return result;
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("_copy_from", TORCH_FN(copy_from));
  library.impl("_copy_from_and_resize", TORCH_FN(copy_from_and_resize));
  library.impl("_to_copy", TORCH_FN(to_copy));
  library.impl("_local_scalar_dense", TORCH_FN(first_element));
}

// PyTorch resolves these bits by copying, so the copy itself must see them.
void keep_sign_bits(torch::Library& library) {
  library.impl("_copy_from", torch::CppFunction::makeFallthrough());
  library.impl("_copy_from_and_resize", torch::CppFunction::makeFallthrough());
}
TORCH_LIBRARY_IMPL(aten, Conjugate, library) { keep_sign_bits(library); }
TORCH_LIBRARY_IMPL(aten, Negative, library) { keep_sign_bits(library); }

}  // namespace
}  // namespace keel::aten
