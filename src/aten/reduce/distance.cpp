// cdist and pdist.
#include "ops/reduce/distance.h"

#include <ATen/ExpandUtils.h>
#include <c10/util/accumulate.h>

#include "aten/reduce/shared.h"

namespace keel::aten {
namespace {

// Two stacks of matrices, broadcast against each other.
class Matrices {
 public:
  Matrices(const Tensor& first, const Tensor& second, double order, bool condensed)
      : batch_(at::infer_size_dimvector(batch_of(first), batch_of(second))),
        first_(dense_floats(first.expand(with(first.size(-2), first.size(-1))))),
        second_(dense_floats(second.expand(with(second.size(-2), first.size(-1))))),
        problem_{.first = stacked(first_),
                 .second = stacked(second_),
                 .order = order,
                 .condensed = condensed},
        type_(first.scalar_type()) {}

  Tensor distances() const {
    const Tensor result = first_.new_empty(result_sizes());
    ops::distances(stream_of(first_), problem_, view_of(result));
    return result.to(type_);
  }

  Tensor gradient(const Tensor& grad_result, const Tensor& result) const {
    const Dims sizes{c10::multiply_integers(result_sizes())};
    const Tensor dense_gradient = dense_floats(grad_result);
    const Tensor dense_result = dense_floats(result);
    const Tensor grad_first = first_.new_empty(first_.sizes());
    ops::distances_backward(stream_of(first_), problem_, shaped(dense_gradient, sizes),
                            shaped(dense_result, sizes), view_of(grad_first));
    return grad_first.to(type_);
  }

 private:
  static at::IntArrayRef batch_of(const Tensor& tensor) {
    return tensor.sizes().slice(0, tensor.dim() - 2);
  }
  at::DimVector with(int64_t rows, int64_t columns) const {
    at::DimVector sizes = batch_;
    sizes.append({rows, columns});
    return sizes;
  }
  View stacked(const Tensor& tensor) const {
    return shaped(tensor, {c10::multiply_integers(batch_), tensor.size(-2), tensor.size(-1)});
  }
  at::DimVector result_sizes() const {
    const int64_t rows = first_.size(-2);
    return problem_.condensed ? at::DimVector{rows * (rows - 1) / 2} : with(rows, second_.size(-2));
  }

  at::DimVector batch_;
  Tensor first_;
  Tensor second_;
  ops::DistanceProblem problem_;
  at::ScalarType type_;
};

Matrices cdist_matrices(const Tensor& first, const Tensor& second, double order) {
  for (const Tensor& tensor : {first, second}) {
    TORCH_CHECK(tensor.dim() >= 2, "cdist only supports at least 2D tensors, got: ", tensor.dim(),
                "D");
    TORCH_CHECK(tensor.is_floating_point(),
                "cdist only supports floating-point dtypes, got: ", tensor.scalar_type());
  }
  check_scalar_type(second, first.scalar_type());
  TORCH_CHECK(first.size(-1) == second.size(-1), "X1 and X2 must have the same number of columns. ",
              "X1: ", first.size(-1), " X2: ", second.size(-1));
  TORCH_CHECK(order >= 0, "cdist only supports non-negative p values");
  return {first, second, order, false};
}

Matrices pdist_matrices(const Tensor& self, double order) {
  TORCH_CHECK(self.dim() == 2, "pdist only supports 2D tensors, got: ", self.dim(), "D");
  TORCH_CHECK(self.is_floating_point(), "pdist only supports floating-point dtypes");
  TORCH_CHECK(order >= 0, "pdist only supports non-negative p values");
  return {self, self, order, true};
}

// torch.cdist has already turned to a matrix product where `mode` asks for one.
Tensor cdist(const Tensor& first, const Tensor& second, double order, std::optional<int64_t> mode) {
  TORCH_CHECK(!mode || (*mode >= 0 && *mode <= 2), "possible modes: 0, 1, 2, but was: ", *mode);
  return cdist_matrices(first, second, order).distances();
}

Tensor cdist_backward(const Tensor& gradient, const Tensor& first, const Tensor& second,
                      double order, const Tensor& result) {
  return cdist_matrices(first, second, order).gradient(gradient, result);
}

Tensor pdist(const Tensor& self, double order) { return pdist_matrices(self, order).distances(); }

Tensor pdist_backward(const Tensor& gradient, const Tensor& self, double order,
                      const Tensor& result) {
  return pdist_matrices(self, order).gradient(gradient, result);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_operator(library, "_cdist_forward", cdist);
  add_operator(library, "_cdist_backward", cdist_backward);
  add_operator(library, "_pdist_forward", pdist);
  add_operator(library, "_pdist_backward", pdist_backward);
}

}  // namespace keel::aten
