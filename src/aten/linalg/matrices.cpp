#include "aten/linalg/matrices.h"

#include <c10/util/accumulate.h>

namespace keel::aten {
namespace {

Tensor as_stored(const Tensor& tensor) {
  if (!tensor.is_conj() && !tensor.is_neg()) return tensor;
  Tensor stored = tensor.alias();
  stored._set_conj(false);
  stored._set_neg(false);
  return stored;
}

Tensor broadcast(const Tensor& tensor, int64_t rank, const Tensor& like) {
  at::DimVector sizes(like.sizes().begin(), like.sizes().end() - 2);
  sizes.append(tensor.sizes().end() - rank, tensor.sizes().end());
  return tensor.expand(sizes);
}

}  // namespace

void check_lapack_type(const char* op, const Tensor& tensor) {
  const at::ScalarType part = c10::toRealValueType(tensor.scalar_type());
  TORCH_CHECK_NOT_IMPLEMENTED(part == at::kFloat || part == at::kDouble, '"', op,
                              "\" not implemented for '", tensor.scalar_type(), "'");
}

Batch::Batch(const Tensor& tensor, int64_t rank) : stored_(as_stored(tensor)) {
  const at::IntArrayRef sizes = tensor.sizes();
  at::DimVector merged{c10::multiply_integers(sizes.begin(), sizes.end() - rank)};
  merged.append(sizes.end() - rank, sizes.end());
  merged_ = stored_.reshape(merged);
}

Batch::Batch(const Tensor& tensor, int64_t rank, const Tensor& like)
    : Batch(broadcast(tensor, rank, like), rank) {}

void Batch::finish() const {
  if (!merged_.is_alias_of(stored_)) stored_.copy_(merged_.view(stored_.sizes()));
}

Tensor stored_conjugate(const Tensor& tensor) { return as_stored(tensor).conj().resolve_conj(); }

const Tensor& fill_identity(const Tensor& matrices) {
  matrices.zero_().diagonal(0, -2, -1).fill_(1);
  return matrices;
}

}  // namespace keel::aten
