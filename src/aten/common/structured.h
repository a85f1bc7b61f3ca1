// Makes the functional, in-place and out= forms of an operator from PyTorch's own meta class, which
// checks the arguments and works out the results' shapes, types and strides.
#pragma once

#include <ATen/TensorIterator.h>
#include <ATen/TensorMeta.h>
#include <ATen/core/IListRef.h>
#include <torch/version.h>

#include <functional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "aten/common/outputs.h"
#include "aten/common/registry.h"

namespace keel::aten {

// The overloads to register. One that the operator lacks stays null.
struct Forms {
  const char* functional = nullptr;
  const char* in_place = nullptr;
  const char* out = nullptr;
};

namespace detail {

// torch 2.13 dropped named tensors, and with them the last parameter.
#if TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 13
#define KEEL_NAMES_PARAMETER , at::DimnameList
#define KEEL_NO_NAMES , at::DimnameList()
#else
#define KEEL_NAMES_PARAMETER
#define KEEL_NO_NAMES
#endif

template <class Meta>
class Bound final : public Meta {
 public:
  explicit Bound(Outputs& outputs) : outputs_(&outputs) {}

  const at::Tensor& maybe_get_output(int64_t index) override { return (*outputs_)[index]; }
  void set_output_strided(int64_t index, at::IntArrayRef sizes, at::IntArrayRef strides,
                          at::TensorOptions options KEEL_NAMES_PARAMETER) override {
    announce(index, sizes, strides, options, true);
  }
  void set_output_raw_strided(int64_t index, at::IntArrayRef sizes, at::IntArrayRef strides,
                              at::TensorOptions options KEEL_NAMES_PARAMETER) override {
    announce(index, sizes, strides, options, false);
  }

 private:
  void announce(int64_t index, at::IntArrayRef sizes, at::IntArrayRef strides,
                const at::TensorOptions& options, bool exact) {
    outputs_->announce(index, sizes, strides, options, exact);
    if constexpr (std::is_base_of_v<at::TensorIteratorBase, Meta>) {
      at::TensorIteratorBase::set_output_raw_strided(index, sizes, strides, options KEEL_NO_NAMES);
    }
  }

  Outputs* outputs_;
};

// meta() takes some optional arguments by other types than the dispatcher does.
template <class MetaArgument>
struct Argument {
  using Type = MetaArgument;
  static MetaArgument for_meta(Type value) { return value; }
};
template <>
struct Argument<at::OptionalTensorRef> {
  using Type = const std::optional<at::Tensor>&;
  static at::OptionalTensorRef for_meta(Type value) {
    return value && value->defined() ? at::OptionalTensorRef(*value) : at::OptionalTensorRef();
  }
};
template <>
struct Argument<at::OptionalScalarRef> {
  using Type = const std::optional<at::Scalar>&;
  static at::OptionalScalarRef for_meta(Type value) {
    return value ? at::OptionalScalarRef(&*value) : at::OptionalScalarRef();
  }
};
template <>
struct Argument<at::IOptTensorListRef> {
  using Type = const c10::List<std::optional<at::Tensor>>&;
  static at::IOptTensorListRef for_meta(Type value) { return value; }
};

template <size_t, class T>
using Repeat = T;

template <class... Args>
using Body = std::function<void(Outputs&, Args...)>;

template <class... Rest>
void add_in_place(torch::Library& library, const char* name, Accepts accepts,
                  const Body<const at::Tensor&, Rest...>& body) {
  const auto kernel = [body](at::Tensor& self, Rest... rest) -> at::Tensor& {
    Outputs outputs = Outputs::in_place(self);
    body(outputs, self, rest...);
    outputs.finish();
    return self;
  };
  add_operator(library, name, kernel, accepts);
}

template <size_t... I, class... Args>
void add_forms(torch::Library& library, const Forms& forms, Accepts accepts,
               std::index_sequence<I...> /*outputs*/, const Body<Args...>& body) {
  constexpr bool kSingle = sizeof...(I) == 1;
  using Made = std::conditional_t<kSingle, at::Tensor, std::tuple<Repeat<I, at::Tensor>...>>;
  using Given = std::conditional_t<kSingle, at::Tensor&, std::tuple<Repeat<I, at::Tensor&>...>>;
  const auto functional = [body](Args... args) -> Made {
    Outputs outputs;
    body(outputs, args...);
    return Made(outputs.take(I)...);
  };
  const auto out = [body](Args... args, Repeat<I, at::Tensor&>... given) -> Given {
    Outputs outputs = Outputs::given({&given...});
    body(outputs, args...);
    outputs.finish();
    return Given(given...);
  };
  if (forms.functional != nullptr) add_operator(library, forms.functional, functional, accepts);
  if (forms.out != nullptr) add_operator(library, forms.out, out, accepts);
  if constexpr (kSingle &&
                std::is_same_v<std::tuple_element_t<0, std::tuple<Args...>>, const at::Tensor&>) {
    if (forms.in_place != nullptr) add_in_place(library, forms.in_place, accepts, body);
  }
}

template <class Meta, class Kernel, size_t... I, class Result, class Owner, class... MetaArgs>
void add_structured(torch::Library& library, const Forms& forms, Accepts accepts, Kernel kernel,
                    std::index_sequence<I...> indices, Result (Owner::* /*meta*/)(MetaArgs...)) {
  const Body<typename Argument<MetaArgs>::Type...> body =
      [kernel](Outputs& outputs, Argument<MetaArgs>::Type... args) {
        Bound<Meta> op(outputs);
        op.meta(Argument<MetaArgs>::for_meta(args)...);
        if constexpr (std::is_base_of_v<at::TensorIteratorBase, Meta>) {
          kernel(static_cast<at::TensorIteratorBase&>(op), args...);
        } else {
          kernel(args..., outputs[I]...);
        }
      };
  add_forms(library, forms, accepts, indices, body);
}

}  // namespace detail

// `Meta` is a class from ATen/ops/NAME_meta.h. After its meta() has run, this calls
//   kernel(at::TensorIteratorBase&, arguments...)     if the class is an iterator, and otherwise
//   kernel(arguments..., const Tensor& outputs...),
// with the arguments as the dispatcher passes them. Outputs may have any strides.
template <class Meta, size_t OutputCount = 1, class Kernel>
void add_structured(torch::Library& library, const Forms& forms, Kernel kernel,
                    Accepts accepts = {}) {
  detail::add_structured<Meta>(library, forms, accepts, std::move(kernel),
                               std::make_index_sequence<OutputCount>(), &Meta::meta);
}

}  // namespace keel::aten
