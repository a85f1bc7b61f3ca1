#include "aten/capture/blueprint.h"

#include <utility>

#include "aten/capture/guards.h"
#include "aten/common/errors.h"
#include "aten/device/allocator.h"

namespace keel::aten {
namespace {

// `offset` is in bytes.
at::Tensor laid_out(const Blueprint& blueprint, c10::Storage storage, int64_t offset) {
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
      caffe2::TypeMeta::fromScalarType(blueprint.dtype));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(blueprint.sizes, blueprint.strides,
                                                      offset / tensor.element_size());
  return tensor;
}

at::Tensor alias_of(const at::Tensor& base, const Blueprint& blueprint, int64_t offset) {
  at::Tensor alias = laid_out(blueprint, base.storage(), offset);
  if (!alias.is_inference() && !base.is_inference()) {
    alias.unsafeGetTensorImpl()->set_version_counter(base.unsafeGetTensorImpl()->version_counter());
  }
  return alias;
}

}  // namespace

bool is_recordable(const at::Tensor& tensor) {
  return tensor.is_privateuseone() && tensor.layout() == at::kStrided && !tensor.is_nested() &&
         !tensor.is_conj() && !tensor.is_neg() && !tensor._is_zerotensor() &&
         !tensor.key_set().has_any(c10::python_ks);
}

Blueprint Blueprint::of(const at::Tensor& tensor, runtime::Recorder& recorder) {
  if (!is_recordable(tensor)) {
    recorder.refuse("a result or a gradient is not a plain Keel tensor");
    return {};
  }
  Blueprint blueprint{.sizes = tensor.sizes().vec(),
                      .strides = tensor.strides().vec(),
                      .dtype = tensor.scalar_type(),
                      .device = tensor.device().index()};
  const std::byte* first = first_byte(tensor);
  if (first == nullptr) return blueprint;
  const auto place = recorder.keep(memory::Pointer::from_raw(first), spanned_bytes(tensor));
  if (!place) {
    recorder.refuse("a result or a gradient is a tensor that its guards cannot find");
    return {};
  }
  blueprint.slot = place->slot;
  blueprint.offset = place->offset;
  return blueprint;
}

at::Tensor Builder::created(const Blueprint& blueprint) {
  const auto wrap = [&](void* data, int64_t bytes) {
    c10::Storage storage(c10::Storage::use_byte_size_t(), bytes,
                         own_block(data, bytes, blueprint.device), device_allocator(), true);
    return laid_out(blueprint, std::move(storage), blueprint.offset);
  };
  if (!blueprint.slot) return wrap(nullptr, 0);
  const uint32_t slot = *blueprint.slot;
  at::Tensor& first = first_in_slot_[slot];
  if (first.defined()) return alias_of(first, blueprint, blueprint.offset);
  first = wrap(translated([&] { return replay_->take(slot).raw(); }), recording_->bytes_of(slot));
  return first;
}

at::Tensor Builder::view(const Blueprint& blueprint, const at::Tensor& base,
                         const std::byte* start) {
  const auto* storage = static_cast<const std::byte*>(base.storage().data());
  return alias_of(base, blueprint, blueprint.offset + (start - storage));
}

}  // namespace keel::aten
