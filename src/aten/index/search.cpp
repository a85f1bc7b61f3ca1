// Looking values up in a sorted sequence.
#include <ATen/native/BucketizationUtils.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/isin_meta.h>

#include "aten/index/operands.h"
#include "ops/sort/sort.h"

namespace keel::aten {
namespace {

Tensor as_tensor(const Tensor& tensor, const Tensor& /*other*/) { return tensor; }

// Already in the type that it is compared in.
Tensor as_tensor(const at::Scalar& scalar, const Tensor& other) {
  return other.new_empty({}, at::result_type(other, scalar)).fill_(scalar);
}

template <class Values>
void searchsorted(Outputs& outputs, const Tensor& sequence, const Values& given, bool out_int32,
                  bool right, std::optional<std::string_view> side,
                  const std::optional<Tensor>& optional_sorter) {
  const Tensor values = as_tensor(given, sequence);
  const Tensor sorter = optional_sorter.value_or(Tensor());
  const auto options = sequence.options().dtype(out_int32 ? at::kInt : at::kLong);
  if (!outputs[0].defined()) make_output(outputs, values.sizes(), options, {});
  at::native::searchsorted_pre_check(sequence, values, outputs[0], out_int32, right, side, sorter);
  const Tensor& out = outputs[0];
  at::native::resize_output(out, values.sizes());
  if (values.numel() == 0) return;

  const at::ScalarType type = at::result_type(sequence, values);
  const int64_t rows = c10::multiply_integers(sequence.sizes().slice(0, sequence.dim() - 1));
  const Tensor sorted = sorter.defined() ? sequence.gather(-1, sorter) : sequence;
  const Tensor bounds = apart_from(out, sorted.to(type).contiguous().view({rows, sorted.size(-1)}));
  const Tensor wanted = apart_from(out, values.to(type).contiguous());
  const DenseOutput dense(out);
  ops::search_sorted(stream_of(out), dense.view(), view_of(bounds), view_of(wanted),
                     right || side == "right" ? ops::Search::Right : ops::Search::Left);
  dense.finish();
}

template <class Values>
void bucketize(Outputs& outputs, const Values& values, const Tensor& boundaries, bool out_int32,
               bool right) {
  TORCH_CHECK(boundaries.dim() == 1, "boundaries tensor must be 1 dimension, but got dim(",
              boundaries.dim(), ")");
  searchsorted(outputs, boundaries, values, out_int32, right, std::nullopt, std::nullopt);
}

void isin(const Tensor& elements, const Tensor& tested, bool /*assume_unique*/, bool invert,
          const Tensor& out) {
  const at::ScalarType type = at::result_type(elements, tested);
  const Tensor wanted = apart_from(out, elements.to(type).contiguous());
  const Tensor sorted = std::get<0>(tested.to(type).reshape({1, tested.numel()}).sort());
  const DenseOutput dense(out);
  ops::search_sorted(stream_of(out), dense.view(), view_of(sorted), view_of(wanted),
                     ops::Search::Present);
  dense.finish();
  if (invert) out.logical_not_();
}

void is_scalar(const Tensor& elements, const at::Scalar& tested, bool /*assume_unique*/,
               bool invert, const Tensor& out) {
  out.copy_(invert ? elements.ne(tested) : elements.eq(tested));
}

void scalar_isin(const at::Scalar& element, const Tensor& tested, bool /*assume_unique*/,
                 bool invert, const Tensor& out) {
  out.resize_({});  // meta() leaves the shape to the kernel
  out.copy_(invert ? tested.ne(element).all() : tested.eq(element).any());
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  using namespace at::meta;
  add_forms(library, {.functional = "searchsorted.Tensor", .out = "searchsorted.Tensor_out"},
            searchsorted<Tensor>, kMovesBits);
  add_forms(library, {.functional = "searchsorted.Scalar", .out = "searchsorted.Scalar_out"},
            searchsorted<at::Scalar>, kMovesBits);
  add_forms(library, {.functional = "bucketize.Tensor", .out = "bucketize.Tensor_out"},
            bucketize<Tensor>, kMovesBits);
  add_forms(library, {.functional = "bucketize.Scalar"}, bucketize<at::Scalar>, kMovesBits);
  add_structured<structured_isin_Tensor_Tensor>(
      library, {.functional = "isin.Tensor_Tensor", .out = "isin.Tensor_Tensor_out"}, isin,
      kMovesBits);
  add_structured<structured_isin_Tensor_Scalar>(
      library, {.functional = "isin.Tensor_Scalar", .out = "isin.Tensor_Scalar_out"}, is_scalar);
  add_structured<structured_isin_Scalar_Tensor>(
      library, {.functional = "isin.Scalar_Tensor", .out = "isin.Scalar_Tensor_out"}, scalar_isin);
}

}  // namespace keel::aten
