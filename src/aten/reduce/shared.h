// What the operators of reductions, softmax, losses and norms share.
#pragma once

#include <ATen/TensorIterator.h>
#include <ATen/core/Tensor.h>

#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "aten/common/registry.h"
#include "aten/common/tensors.h"
#include "ops/reduce/reduce.h"

namespace keel::aten {

// Raises what the CPU raises for a type that `op` has no kernel for.
void check_floating(const char* op, const Tensor& tensor);
// Raises unless `tensor` is undefined or has that type.
void check_scalar_type(const Tensor& tensor, at::ScalarType type);

// The tensor's elements, contiguous. An absent tensor gives an undefined one.
Tensor contiguous_or_undefined(const std::optional<Tensor>& tensor);

inline Tensor dense_floats(const Tensor& tensor) { return tensor.to(at::kFloat).contiguous(); }

// A dense tensor's elements in the order of memory, as a contiguous view of that shape.
View shaped(const Tensor& tensor, const Dims& sizes);
std::optional<View> shaped_if_defined(const Tensor& tensor, const Dims& sizes);

// The dimensions that a call reduces.
class ReducedDims {
 public:
  // No dimensions mean all of them, unless `empty_means_none` and the list is there but empty.
  ReducedDims(const Tensor& self, at::OptionalIntArrayRef dims, bool keepdim,
              bool empty_means_none = false);
  static ReducedDims one_or_all(const Tensor& self, std::optional<int64_t> dim, bool keepdim);

  at::DimVector result_sizes() const;
  // The number of elements in each result.
  int64_t count() const;

  // `self` has the shape that was given to the constructor, and the outputs have result_sizes().
  void reduce(ops::Reduction kind, const Tensor& self, const Tensor& output,
              const Tensor& second = {}, ops::ReduceOptions options = {}) const;

 private:
  View view_for_kernel(const Tensor& tensor, bool is_result) const;

  at::DimVector sizes_;
  at::TensorIteratorBase::DimMask mask_;
  bool keepdim_;
};

// Resizes `out` as PyTorch does, and copies `result`, which must have its type, into it.
void copy_to_out(const Tensor& result, const Tensor& out);

namespace detail {

template <size_t, class T>
using Each = T;

template <size_t... I, class Result, class... Args>
void add_copying_out(torch::Library& library, const char* name, Result (*kernel)(Args...),
                     std::index_sequence<I...> /*outputs*/) {
  using Given = std::conditional_t<sizeof...(I) == 1, Tensor&, std::tuple<Each<I, Tensor&>...>>;
  add_operator(library, name, [kernel](Args... args, Each<I, Tensor&>... out) -> Given {
    const std::tuple<Each<I, Tensor>...> results(kernel(args...));
    (copy_to_out(std::get<I>(results), out), ...);
    return Given(out...);
  });
}

}  // namespace detail

// Registers a functional kernel, and an out= form that copies its results.
template <size_t OutputCount = 1, class Result, class... Args>
void add_with_copying_out(torch::Library& library, const char* name, const char* out_name,
                          Result (*kernel)(Args...)) {
  add_operator(library, name, kernel);
  detail::add_copying_out(library, out_name, kernel, std::make_index_sequence<OutputCount>());
}

}  // namespace keel::aten
