#include "ops/reduce/reduce.h"

#include <algorithm>
#include <cmath>

#include "ops/reduce/halves.h"
#include "ops/reduce/walk.h"

namespace keel::ops {
namespace {

// The twin of the flags in arguments.glsl.
enum Mode : uint32_t {
  kRoot = 1,
  kSmallest = 2,
  kMagnitudes = 4,
  kAny = 8,
  kAll = 16,
  kLogarithm = 32
};

struct Recipe {
  const char* shader = "ops/reduce/sum.comp";
  const char* term = "plain";
  bool indexed = false;
  uint32_t mode = 0;
  double divisor = 1;
};

constexpr const char* kExtreme = "ops/reduce/extreme.comp";
constexpr const char* kFold = "ops/reduce/fold.comp";
constexpr const char* kCount = "ops/reduce/count.comp";
constexpr const char* kVariance = "ops/reduce/variance.comp";
constexpr const char* kExponentials = "ops/reduce/exponentials.comp";

Recipe norm_recipe(double order, int64_t count) {
  if (order == 0) return {.shader = kCount};
  // The norm of one element is its magnitude, even where its power would overflow.
  if (count == 1 || (std::isinf(order) && count != 0)) {
    return {.shader = kExtreme, .mode = order < 0 ? kMagnitudes | kSmallest : kMagnitudes};
  }
  if (count == 0) return {};
  return {.term = order == 1 ? "magnitude" : order == 2 ? "square" : "power", .mode = kRoot};
}

// `count` elements go into each result.
Recipe recipe_for(Reduction kind, DType dtype, int64_t count, const ReduceOptions& options) {
  const double freedom = std::max(static_cast<double>(count) - options.correction, 0.0);
  switch (kind) {
    case Reduction::Sum:
      return {};
    case Reduction::NanSum:
      return is_real(dtype) ? Recipe{.term = "unless_nan"} : Recipe{};
    case Reduction::Product:
      return {.shader = kFold, .term = "product"};
    case Reduction::Xor:
      return {.shader = kFold, .term = "xor"};
    case Reduction::Max:
      return {.shader = kExtreme};
    case Reduction::Min:
      return {.shader = kExtreme, .mode = kSmallest};
    case Reduction::ArgMax:
      return {.shader = kExtreme, .indexed = true};
    case Reduction::ArgMin:
      return {.shader = kExtreme, .indexed = true, .mode = kSmallest};
    case Reduction::Any:
      return {.shader = kCount, .mode = kAny};
    case Reduction::CountNonzero:
      return {.shader = kCount};
    case Reduction::All:
      return {.shader = kCount, .mode = kAll};
    case Reduction::Mean:
      return {.divisor = static_cast<double>(count)};
    case Reduction::Norm:
      return norm_recipe(options.order, count);
    case Reduction::Variance:
      return {.shader = kVariance, .divisor = freedom};
    case Reduction::Deviation:
      return {.shader = kVariance, .mode = kRoot, .divisor = freedom};
    case Reduction::LogSumExp:
      return {.shader = kExponentials, .mode = kLogarithm};
    case Reduction::SoftmaxSum:
      return {.shader = kExponentials};
  }
  throw Error("keel: unknown reduction");
}

// The dimensions as a ReductionWalk takes them, kept ones first, and each group in the order of
// memory.
struct Order {
  Dims kept;
  Dims reduced;

  Order(const View& input, const View& output, bool positions_matter) {
    for (size_t dim = 0; dim < input.rank(); ++dim) {
      if (input.sizes[dim] == 1) continue;
      Dims& group = output.sizes[dim] == 1 ? reduced : kept;
      size_t place = group.size();
      const bool sorts = &group == &kept || !positions_matter;
      while (sorts && place > 0 && is_outside(input, dim, group[place - 1])) --place;
      group.insert(place, static_cast<int64_t>(dim));
    }
  }

  // Broadcast dimensions go outermost.
  static bool is_outside(const View& view, size_t dim, size_t other) {
    if (view.strides[other] == 0) return false;
    return view.strides[dim] == 0 || view.strides[dim] > view.strides[other];
  }

  View arrange(const View& view) const {
    View arranged{.data = view.data, .dtype = view.dtype, .sizes = {}, .strides = {}};
    for (const Dims* group : {&kept, &reduced}) {
      for (const int64_t dim : *group) {
        arranged.sizes.push_back(view.sizes[dim]);
        arranged.strides.push_back(view.strides[dim]);
      }
    }
    return arranged;
  }
};

// Kernels write results densely, so any other output is copied from a temporary.
class Results {
 public:
  Results(runtime::Stream& stream, const Order& order, const std::optional<View>& output)
      : stream_(&stream) {
    if (!output) return;
    output_ = order.arrange(*output);
    if (!output_->is_contiguous()) scratch_ = stream.scratch(output_->dtype, output_->sizes);
  }

  std::optional<View> view() const { return scratch_ ? scratch_->view() : output_; }
  void finish() const {
    if (scratch_) stream_->copy(*output_, scratch_->view());
  }

 private:
  runtime::Stream* stream_;
  std::optional<View> output_;
  std::optional<runtime::Scratch> scratch_;
};

}  // namespace

void reduce(runtime::Stream& stream, Reduction kind, const View& input, const View& output,
            const ReduceOptions& options) {
  if (output.numel() == 0 || reduces_in_halves(stream, kind, input, output, options)) return;
  const Recipe recipe = recipe_for(kind, input.dtype, input.numel() / output.numel(), options);
  const Order order(input, output, recipe.indexed);
  View source = order.arrange(input);
  std::optional<runtime::Scratch> gathered;
  if (!ReductionWalk::fits(source, order.kept.size())) {
    gathered = stream.scratch(source.dtype, source.sizes);
    stream.copy(gathered->view(), source);
    source = gathered->view();
  }

  const ReductionWalk walk(stream, source, order.kept.size());
  const Results first(stream, order, output);
  const Results second(stream, order, options.second);
  codegen::Variant variant(recipe.shader, walk.workgroup_size());
  variant.text("TERM", recipe.term).define("INDEXED", recipe.indexed);
  const auto bind = [&](runtime::Launch& launch) {
    launch.writes(first.view()).writes(second.view());
    launch.u32(type_code(output)).u32(type_code(options.second));
    launch.u32(recipe.mode).f32(options.order).f32(recipe.divisor);
  };
  walk.launch(variant, {source}, bind, {{first.view().value_or(output), !options.second}});
  first.finish();
  second.finish();
}

void reduce_all(runtime::Stream& stream, Reduction kind, const View& input, const View& output,
                const ReduceOptions& options) {
  reduce(stream, kind, input, View::contiguous(output.data, output.dtype, Dims(input.rank(), 1)),
         options);
}

}  // namespace keel::ops
