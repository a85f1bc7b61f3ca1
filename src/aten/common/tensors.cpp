#include "aten/common/tensors.h"

#include "runtime/devices.h"

namespace keel::aten {

DType dtype_of(at::ScalarType type) {
  switch (type) {
    case at::kBool:
      return DType::Bool;
    case at::kByte:
      return DType::U8;
    case at::kChar:
      return DType::I8;
    case at::kShort:
      return DType::I16;
    case at::kInt:
      return DType::I32;
    case at::kLong:
      return DType::I64;
    case at::kHalf:
      return DType::F16;
    case at::kBFloat16:
      return DType::BF16;
    case at::kFloat:
      return DType::F32;
    case at::kDouble:
      return DType::F64;
    case at::kUInt16:
      return DType::U16;
    case at::kUInt32:
      return DType::U32;
    case at::kUInt64:
      return DType::U64;
    case at::kComplexFloat:
      return DType::C64;
    case at::kComplexDouble:
      return DType::C128;
    case at::kFloat8_e4m3fn:
      return DType::E4M3;
    case at::kFloat8_e5m2:
      return DType::E5M2;
    case at::kFloat8_e4m3fnuz:
      return DType::E4M3UZ;
    case at::kFloat8_e5m2fnuz:
      return DType::E5M2UZ;
    case at::kFloat8_e8m0fnu:
      return DType::E8M0;
    default:
      throw Unsupported("no kernel for {}", c10::toString(type));
  }
}

namespace {

void check_on_keel(const at::TensorBase& tensor) {
  TORCH_CHECK(tensor.is_privateuseone(),
              "Expected all tensors to be on the same device, but found at least two devices, "
              "keel and ",
              tensor.device(), "!");
}

}  // namespace

View view_of(const at::TensorBase& tensor) {
  check_on_keel(tensor);
  return {.data = memory::Pointer::from_raw(tensor.const_data_ptr()),
          .dtype = dtype_of(tensor.scalar_type()),
          .sizes = Dims(tensor.sizes().begin(), tensor.sizes().end()),
          .strides = Dims(tensor.strides().begin(), tensor.strides().end())};
}

std::optional<View> optional_view_of(const std::optional<Tensor>& tensor) {
  if (!tensor || !tensor->defined()) return std::nullopt;
  return view_of(*tensor);
}

runtime::Stream& stream_of(const at::TensorBase& tensor) {
  check_on_keel(tensor);
  return runtime::stream(static_cast<uint8_t>(tensor.device().index()));
}

DenseOutput::DenseOutput(const Tensor& output, at::MemoryFormat format)
    : output_(output),
      dense_(output.is_contiguous(format) ? output
                                          : output.new_empty({0}).resize_(output.sizes(), format)) {
}

void DenseOutput::finish() const {
  if (!dense_.is_same(output_)) output_.copy_(dense_);
}

}  // namespace keel::aten
