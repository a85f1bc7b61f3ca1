// Filling a tensor with random numbers. PyTorch's templates check the arguments.
#include <ATen/native/DistributionTemplates.h>

#include "aten/common/registry.h"
#include "aten/random/key.h"

namespace keel::aten {
namespace {

namespace templates = at::native::templates;
using ops::Distribution;

void draw(const at::TensorBase& self, const OptionalGenerator& generator, Distribution distribution,
          double first, double second = 0) {
  ops::draw(stream_of(self), next_key(generator, self), view_of(self), distribution, first, second);
}

// The templates want a class template, whose parameter is of no use here.
template <Distribution Kind>
struct Continuous {
  template <class>
  struct Kernel {
    void operator()(const Tensor& self, double first, double second, const OptionalGenerator& g) {
      check_continuous(self, "random sampling from a continuous distribution");
      at::assert_no_internal_overlap(self);
      draw(self, g, Kind, first, second);
    }
    void operator()(at::TensorIterator& iter, double a, double b, const OptionalGenerator& g) {
      (*this)(iter.tensor(0), a, b, g);
    }
    void operator()(at::TensorIterator& iter, double first, const OptionalGenerator& g) {
      (*this)(iter.tensor(0), first, 0, g);
    }
  };
};

template <class Unused>
using Normal = Continuous<Distribution::Normal>::Kernel<Unused>;

template <class>
struct Geometric {
  void operator()(at::TensorIterator& iter, double p, const OptionalGenerator& generator) {
    draw(iter.tensor(0), generator, Distribution::Geometric, p);
  }
};

template <class>
struct Integers {
  void operator()(at::TensorIterator& iter, uint64_t range, int64_t base,
                  const OptionalGenerator& generator) {
    const Tensor& self = iter.tensor(0);
    ops::draw_integers(stream_of(self), next_key(generator, self), view_of(self), base, range);
  }
  void operator()(at::TensorIterator& iter, const OptionalGenerator& generator) {
    const at::ScalarType type = iter.dtype();
    TORCH_CHECK(type == at::kLong || type == at::kFloat || type == at::kBFloat16,
                "random_ over all 64 bits handles only int64, double, float and bfloat16");
    (*this)(iter, 0, std::numeric_limits<int64_t>::lowest(), generator);
  }
};

Tensor& random_from(Tensor& self, int64_t from, std::optional<int64_t> to, OptionalGenerator g) {
  return templates::random_from_to_impl<Integers, void>(self, from, to, std::move(g));
}

template <class>
struct Bernoulli {
  void operator()(const Tensor& self, double p, const OptionalGenerator& generator) {
    draw(self, generator, Distribution::Bernoulli, p);
  }

  void operator()(const Tensor& self, const Tensor& p, const OptionalGenerator& generator) {
    static constexpr codegen::Formula kBelow{
        .name = "bernoulli", .arity = 2, .real = "a < b", .predicate = true};
    check_continuous(p, "bernoulli_tensor_p");
    defer_to_cpu_stream();
    const Tensor chance = p.to(self.device());
    const Tensor expanded = chance.expand(self.sizes());
    TORCH_CHECK(chance.ge(0).logical_and(chance.le(1)).all().item<bool>(),
                "bernoulli_ expects every probability to be in [0, 1]");
    const Tensor uniform = at::empty(self.sizes(), self.options().dtype(at::kFloat));
    draw(uniform, generator, Distribution::Uniform, 0, 1);
    stream_of(self).map(kBelow, DType::F32, view_of(self), {view_of(uniform), view_of(expanded)});
  }
};

template <class Mean, class Deviation>
void add_normal(torch::Library& library, const char* functional, const char* out) {
  add_operator(library, functional, [](Mean mean, Deviation deviation, OptionalGenerator g) {
    return templates::normal_impl<Normal, void>(mean, deviation, std::move(g));
  });
  add_operator(library, out,
               [](Mean mean, Deviation deviation, OptionalGenerator g, Tensor& result) -> Tensor& {
                 if constexpr (std::is_same_v<Deviation, double>) {
                   at::native::resize_output(result, mean.sizes());
                 }
                 return templates::normal_out_impl<Normal, void>(result, mean, deviation,
                                                                 std::move(g));
               });
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  using namespace templates;
  add_operator(library, "uniform_", uniform_impl_<Continuous<Distribution::Uniform>::Kernel, void>);
  add_operator(library, "normal_", normal_impl_<Normal, void>);
  add_operator(library, "log_normal_",
               log_normal_impl_<Continuous<Distribution::LogNormal>::Kernel, void>);
  add_operator(library, "exponential_",
               exponential_impl_<Continuous<Distribution::Exponential>::Kernel, void>);
  add_operator(library, "cauchy_", cauchy_impl_<Continuous<Distribution::Cauchy>::Kernel, void>);
  add_operator(library, "geometric_", geometric_impl_<Geometric, void>);
  add_normal<const Tensor&, double>(library, "normal.Tensor_float", "normal.Tensor_float_out");
  add_normal<double, const Tensor&>(library, "normal.float_Tensor", "normal.float_Tensor_out");
  add_normal<const Tensor&, const Tensor&>(library, "normal.Tensor_Tensor",
                                           "normal.Tensor_Tensor_out");

  add_operator(library, "random_.from", random_from);
  add_operator(library, "random_.to", [](Tensor& self, int64_t to, OptionalGenerator g) -> Tensor& {
    return random_from(self, 0, to, std::move(g));
  });
  add_operator(library, "random_", [](Tensor& self, OptionalGenerator g) -> Tensor& {
    return random_from(self, 0, std::nullopt, std::move(g));
  });

  add_operator(library, "bernoulli_.float",
               [](Tensor& self, double p, OptionalGenerator g) -> Tensor& {
                 return bernoulli_impl_<Bernoulli, void>(self, p, std::move(g));
               });
  add_operator(library, "bernoulli_.Tensor",
               [](Tensor& self, const Tensor& p, OptionalGenerator g) -> Tensor& {
                 return bernoulli_impl_<Bernoulli, void>(self, p, std::move(g));
               },
               {.any_device = true});
  add_operator(library, "bernoulli.out",
               [](const Tensor& p, OptionalGenerator g, Tensor& out) -> Tensor& {
                 return bernoulli_out_impl<Bernoulli, void>(out, p, std::move(g));
               });
}

}  // namespace keel::aten
