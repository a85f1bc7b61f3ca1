// tensor[indices] and tensor[indices] = values, with NumPy's rules.
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>

#include <algorithm>
#include <sstream>
#include <vector>

#include "aten/index/operands.h"
#include "ops/index/nonzero.h"

namespace keel::aten {
namespace {

using IndexList = c10::List<std::optional<Tensor>>;

// An index tensor or a mask, and the first dimension that it indexes.
struct Entry {
  Tensor tensor;
  int64_t dim = 0;

  bool is_mask() const {
    return tensor.scalar_type() == at::kBool || tensor.scalar_type() == at::kByte;
  }
  int64_t dims() const { return is_mask() ? tensor.dim() : 1; }
};
using Entries = c10::SmallVector<Entry, 4>;

void check_mask(const Tensor& self, const Entry& mask) {
  if (mask.tensor.scalar_type() == at::kByte) {
    TORCH_WARN(
        "indexing with dtype torch.uint8 is now deprecated, please use a dtype torch.bool "
        "instead.");
  }
  for (int64_t i = 0; i < mask.dims(); ++i) {
    TORCH_CHECK_INDEX(mask.tensor.size(i) == self.size(mask.dim + i), "The shape of the mask ",
                      mask.tensor.sizes(), " at index ", i,
                      " does not match the shape of the indexed tensor ", self.sizes(),
                      " at index ", mask.dim + i);
  }
}

Entries checked_entries(const Tensor& self, const IndexList& indices) {
  Entries entries;
  int64_t dim = 0;
  for (const std::optional<Tensor> index : indices) {
    const bool given = index && index->defined();
    if (given) entries.push_back({*index, dim});
    dim += given ? entries.back().dims() : 1;
  }
  TORCH_CHECK_INDEX(dim <= self.dim(), "too many indices for tensor of dimension ", self.dim(),
                    " (got ", dim, ")");
  for (const Entry& entry : entries) {
    const at::ScalarType type = entry.tensor.scalar_type();
    TORCH_CHECK_INDEX(entry.is_mask() || type == at::kLong || type == at::kInt,
                      "tensors used as indices must be long, int, byte or bool tensors");
    TORCH_CHECK(entry.tensor.is_cpu() || entry.tensor.device() == self.device(),
                "indices should be either on cpu or on the same device as the indexed tensor (",
                self.device(), ")");
    if (entry.is_mask()) check_mask(self, entry);
  }
  return entries;
}

// The entries as a selection, with the temporaries that it refers to.
class Picked {
 public:
  Picked(const char* op, const Tensor& self, const Entries& entries) : self_(self) {
    const View table = bits_of(self);
    subscripts_.reserve(entries.size());
    for (const Entry& entry : entries) {
      if (!entry.is_mask()) {
        add_index(entry.tensor, entry.dim);
      } else if (entry.tensor.is_cpu()) {
        add_host_mask(entry);
      } else {
        add_mask(entry, table);
      }
    }
    const Dims shape = broadcast_shape();
    selection_ = ops::select_slices(op, table, subscripts_, shape);
    selection_.distinct = entries.size() == 1 && entries[0].is_mask();
    sizes_.assign(selection_.sizes.begin(), selection_.sizes.end());
    const bool picks = std::ranges::find(shape, 0) == shape.end();
    for (const ops::Index& index : selection_.indices) {
      TORCH_CHECK_INDEX(!picks || index.size > 0,
                        "index is out of bounds for dimension with size 0");
    }
  }

  at::IntArrayRef sizes() const { return sizes_; }
  ops::Selection take_selection() { return std::move(selection_); }

 private:
  void add_index(const Tensor& index, size_t dim) {
    held_.push_back(index.is_cpu() ? index.to(self_.device()) : apart_from(self_, index));
    subscripts_.push_back({view_of(held_.back()), dim, ops::IndexKind::Wrapping});
  }

  // Its indices are found where it is, which saves waiting for the device.
  void add_host_mask(const Entry& mask) {
    const Tensor coordinates = mask.tensor.nonzero().to(self_.device());
    for (int64_t i = 0; i < mask.dims(); ++i) add_index(coordinates.select(1, i), mask.dim + i);
  }

  void add_mask(const Entry& mask, const View& table) {
    const ops::Nonzeros nonzeros(stream_of(self_), view_of(mask.tensor));
    held_.push_back(self_.new_empty({nonzeros.count()}, at::kInt));
    const View offsets = view_of(held_.back());
    const int64_t* strides = table.strides.begin() + mask.dim;
    nonzeros.write_offsets(offsets, Dims(strides, strides + mask.dims()));
    subscripts_.push_back({offsets, static_cast<size_t>(mask.dim), ops::IndexKind::Offsets,
                           static_cast<size_t>(mask.dims())});
  }

  Dims broadcast_shape() const {
    at::DimVector shape;
    for (const Tensor& index : held_) {
      TORCH_CHECK_INDEX(at::are_expandable(shape, index.sizes()),
                        "shape mismatch: indexing tensors could not be broadcast together with "
                        "shapes ",
                        shapes());
      shape = at::infer_size_dimvector(shape, index.sizes());
    }
    return {shape.begin(), shape.end()};
  }

  std::string shapes() const {
    std::ostringstream text;
    for (const Tensor& index : held_) text << (&index == held_.data() ? "" : ", ") << index.sizes();
    return text.str();
  }

  const Tensor& self_;
  c10::SmallVector<Tensor, 4> held_;  // one for each subscript
  std::vector<ops::Subscript> subscripts_;
  ops::Selection selection_;
  at::DimVector sizes_;
};

void index(Outputs& outputs, const Tensor& self, const IndexList& indices) {
  const Entries entries = checked_entries(self, indices);
  if (outputs[0].defined()) {
    for (const Entry& entry : entries) at::assert_no_overlap(outputs[0], entry.tensor);
  }
  Picked picked("index", self, entries);
  const Tensor& out = make_output(outputs, picked.sizes(), self.options(), {&self});
  ops::gather(stream_of(self), bits_of(out), picked.take_selection());
}

// self[mask] = value needs no count of the mask, and so no wait for the device.
void fill_where(Tensor& self, const Entry& mask, const Tensor& value) {
  Tensor aligned = apart_from(self, mask.tensor.to(at::kBool));
  for (int64_t dim = mask.dim + mask.dims(); dim < self.dim(); ++dim) {
    aligned = aligned.unsqueeze(-1);
  }
  self.masked_fill_(aligned, value);
}

Tensor& index_put(Tensor& self, const IndexList& indices, const Tensor& values, bool accumulate,
                  bool /*unsafe*/) {
  const Entries entries = checked_entries(self, indices);
  if (at::has_internal_overlap(self) == at::MemOverlap::Yes) {
    TORCH_WARN(
        "Use of index_put_ on expanded tensors is deprecated. Please clone() the tensor before "
        "performing this operation. This also applies to advanced indexing e.g. tensor[indices] = "
        "tensor");
  }
  const bool fills = !accumulate && values.dim() == 0 && entries.size() == 1 &&
                     entries[0].is_mask() && !entries[0].tensor.is_cpu();
  if (fills && self.scalar_type() != at::kComplexHalf) {
    fill_where(self, entries[0], apart_from(self, values));
    return self;
  }
  TORCH_CHECK(values.dtype() == self.dtype(),
              "Index put requires the source and destination dtypes match, got ",
              self.scalar_type(), " for the destination and ", values.scalar_type(),
              " for the source.");
  at::assert_no_overlap(self, values);
  for (const Entry& entry : entries) at::assert_no_overlap(self, entry.tensor);
  if (accumulate) check_arithmetic(self);

  Picked picked("index_put_", self, entries);
  TORCH_CHECK(at::is_expandable_to(values.sizes(), picked.sizes()),
              "shape mismatch: value tensor of shape ", values.sizes(),
              " cannot be broadcast to indexing result of shape ", picked.sizes());
  const Tensor source = values.is_cpu() ? scalar_like(self, values) : apart_from(self, values);
  if (accumulate) {
    ops::scatter_reduce(stream_of(self), picked.take_selection(), view_of(source),
                        ops::Combine::Sum, true);
  } else {
    ops::scatter(stream_of(self), picked.take_selection(), bits_of(source));
  }
  return self;
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_forms(library, {.functional = "index.Tensor", .out = "index.Tensor_out"}, index, kMovesBits);
  add_operator(library, "_index_put_impl_", index_put, kMovesBits);
}

}  // namespace keel::aten
