// Operators that find the non-zero elements of a tensor. Most must wait for their number.
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>

#include "aten/index/operands.h"
#include "ops/index/nonzero.h"

namespace keel::aten {
namespace {

Tensor without_complex(const Tensor& self) { return self.is_complex() ? self.ne(0) : self; }

void nonzero(Outputs& outputs, const Tensor& self) {
  if (outputs[0].defined()) {
    TORCH_CHECK(outputs[0].scalar_type() == at::kLong,
                "nonzero: Expected out tensor to have scalar type Long but got scalar type",
                outputs[0].scalar_type());
    at::assert_no_internal_overlap(outputs[0]);
    at::assert_no_overlap(outputs[0], self);
  }
  const Tensor input = without_complex(self);
  const ops::Nonzeros nonzeros(stream_of(input), view_of(input));
  const int64_t count = nonzeros.count();
  // Column by column, as on the CPU, so that torch.where() gives dense indices.
  outputs.announce(0, {count, self.dim()}, {1, count}, self.options().dtype(at::kLong), false);
  nonzeros.write_coordinates(view_of(outputs[0]));
}

void nonzero_static(Outputs& outputs, const Tensor& self, int64_t size, int64_t fill_value) {
  TORCH_CHECK(size >= 0, "nonzero_static: 'size' must be an non-negative integer");
  const Tensor& out =
      make_output(outputs, {size, self.dim()}, self.options().dtype(at::kLong), {&self});
  const Tensor input = without_complex(self);
  out.fill_(fill_value);
  ops::Nonzeros(stream_of(input), view_of(input)).write_coordinates(view_of(out));
}

// The elements of a tensor where a mask of the same shape is true, as a vector.
class Masked {
 public:
  Masked(const Tensor& tensor, const Tensor& mask) : table_(bits_of(tensor)), dims_(mask.dim()) {
    const ops::Nonzeros nonzeros(stream_of(tensor), view_of(mask));
    offsets_ = mask.new_empty({nonzeros.count()}, at::kInt);
    nonzeros.write_offsets(view_of(offsets_), table_.strides);
  }

  int64_t count() const { return offsets_.numel(); }

  ops::Selection selection(const char* op) const {
    ops::Selection selection =
        ops::select_slices(op, table_, {view_of(offsets_), 0, ops::IndexKind::Offsets, dims_});
    selection.distinct = true;
    return selection;
  }

 private:
  View table_;
  size_t dims_;
  Tensor offsets_;
};

void masked_select(Outputs& outputs, const Tensor& self, const Tensor& mask) {
  TORCH_CHECK(mask.scalar_type() == at::kBool, "masked_select: expected BoolTensor for mask");
  const at::DimVector sizes = at::infer_size_dimvector(self.sizes(), mask.sizes());
  const Masked masked(self.expand(sizes), mask.expand(sizes));
  const Tensor& out = make_output(outputs, {masked.count()}, self.options(), {&self, &mask});
  ops::gather(stream_of(self), bits_of(out), masked.selection("masked_select"));
}

Tensor& masked_scatter(Tensor& self, const Tensor& mask, const Tensor& source) {
  at::assert_no_internal_overlap(self);
  TORCH_CHECK(self.dtype() == source.dtype(),
              "masked_scatter: expected self and source to have same dtypes but got",
              self.scalar_type(), " and ", source.scalar_type());
  TORCH_CHECK(mask.scalar_type() == at::kBool,
              "masked_scatter_ only supports boolean masks, but got mask with dtype ",
              mask.scalar_type());
  const Masked masked(self, mask.expand(self.sizes()));
  TORCH_CHECK(masked.count() <= source.numel(),
              "Number of elements of source < number of ones in mask");
  const Tensor values =
      apart_from(self, source.reshape(source.numel()).narrow(0, 0, masked.count()));
  ops::scatter(stream_of(self), masked.selection("masked_scatter"), bits_of(values));
  return self;
}

// It waits for the value, so that the error can carry the caller's message.
void assert_with_message(const Tensor& self, std::string_view message) {
  TORCH_CHECK(self.is_nonzero(), message.empty() ? "Assertion is failed" : message);
}

void assert_nonzero(const Tensor& self) {
  assert_with_message(self, "Expected Tensor with single nonzero value, but got zero");
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_forms(library, {.functional = "nonzero", .out = "nonzero.out"}, nonzero, kMovesBits);
  add_forms(library, {.functional = "nonzero_static", .out = "nonzero_static.out"}, nonzero_static,
            kMovesBits);
  add_forms(library, {.functional = "masked_select", .out = "masked_select.out"}, masked_select,
            kMovesBits);
  add_operator(library, "masked_scatter_", masked_scatter, kMovesBits);
  add_operator(library, "_assert_async", assert_nonzero, kMovesBits);
  add_operator(library, "_assert_async.msg", assert_with_message, kMovesBits);
}

}  // namespace keel::aten
