#include "aten/index/operands.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/native/ReductionType.h>

namespace keel::aten {

View bits_of(const Tensor& tensor) {
  if (!tensor.is_privateuseone()) return view_of(tensor);  // raises
  return {.data = memory::Pointer::from_raw(tensor.const_data_ptr()),
          .dtype = bits_of_size(tensor.element_size()),
          .sizes = Dims(tensor.sizes().begin(), tensor.sizes().end()),
          .strides = Dims(tensor.strides().begin(), tensor.strides().end())};
}

Tensor scalar_like(const Tensor& like, const at::Scalar& value) {
  return like.new_empty({}).fill_(value);
}

Tensor scalar_like(const Tensor& like, const Tensor& value) {
  if (value.is_cpu()) return scalar_like(like, value.item());
  return apart_from(like, value.to(like.scalar_type()));
}

void check_index_type(const char* op, const Tensor& index) {
  TORCH_CHECK(index.scalar_type() == at::kLong || index.scalar_type() == at::kInt, op,
              "(): Expected dtype int32 or int64 for index, but got ", index.scalar_type());
}

const Tensor& make_output(Outputs& outputs, at::IntArrayRef sizes, const at::TensorOptions& options,
                          std::initializer_list<const Tensor*> inputs, size_t position) {
  if (const Tensor& given = outputs[position]; given.defined()) {
    at::assert_no_internal_overlap(given);
    for (const Tensor* input : inputs) at::assert_no_overlap(given, *input);
  }
  outputs.announce(position, sizes, {}, options, false);
  return outputs[position];
}

ops::Combine combine_named(std::string_view name) {
  using at::native::ReductionType;
  switch (at::native::get_reduction_enum(name)) {
    case ReductionType::SUM:
      return ops::Combine::Sum;
    case ReductionType::MEAN:
      return ops::Combine::Mean;
    case ReductionType::PROD:
      return ops::Combine::Product;
    case ReductionType::MAX:
      return ops::Combine::Max;
    default:
      return ops::Combine::Min;
  }
}

}  // namespace keel::aten
