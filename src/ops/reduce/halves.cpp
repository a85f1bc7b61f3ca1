#include "ops/reduce/halves.h"

#include <algorithm>
#include <array>

#include "runtime/reach.h"

namespace keel::ops {
namespace {

using codegen::Formula;
using runtime::Half;
using runtime::Scratch;

constexpr Formula kMean{.name = "mean_of_halves", .arity = 4, .real = "a * b + c * d"};
// a and b are the halves' variances, c the difference of their means, and d and e their shares.
constexpr Formula kVariance{
    .name = "variance_of_halves", .arity = 6, .real = "(a * d + b * e + (c * d) * (c * e)) * f"};
constexpr Formula kDifference{.name = "difference_of_means", .arity = 2, .real = "a - b"};
constexpr Formula kRoot{.name = "root_of_variance",
                        .arity = 1,
                        .real = "m_sqrt(a)",
                        .include = "codegen/glsl/math.glsl"};
constexpr Formula kPosition{
    .name = "position_in_halves", .arity = 4, .integer = "a == 0 ? b : c + d"};

// The input, cut across a dimension that is reduced.
class Cut {
 public:
  Cut(runtime::Stream& stream, const View& input, const View& output, size_t dim)
      : stream_(stream),
        input_(input),
        output_(output),
        dim_(dim),
        halves_(runtime::halves(input.sizes[dim])) {}

  // Reduces the results of `first` on each half by `then`.
  void in_two_steps(Reduction first, DType between, Reduction then, double order = 2) const {
    const Scratch both = pair_of(between);
    reduce_each(first, both, nullptr, order);
    reduce(stream_, then, both.view(), output_, {.order = order});
  }

  void mean() const {
    const Scratch means = pair_of(DType::F32);
    reduce_each(Reduction::Mean, means);
    weigh(means, output_);
  }

  void variance(bool takes_root, const ReduceOptions& options) const {
    const Scratch variances = pair_of(DType::F32);
    const Scratch means = pair_of(DType::F32);
    reduce_each(Reduction::Variance, variances, &means);
    if (options.second) weigh(means, *options.second);
    const double count = static_cast<double>(input_.numel()) / static_cast<double>(output_.numel());
    const View result = side(means, 0);
    stream_.map(kDifference, DType::F32, result, {side(means, 0), side(means, 1)});
    stream_.map(kVariance, DType::F32, result,
                {side(variances, 0), side(variances, 1), result, share(0), share(1),
                 count / std::max(count - options.correction, 0.0)});
    stream_.map(takes_root ? kRoot : codegen::kCopy, DType::F32, output_, {result});
  }

  // No dimension before the cut may be reduced.
  void position(Reduction kind, const ReduceOptions& options) const {
    const Scratch positions = pair_of(DType::I64);
    const Scratch values = pair_of(input_.dtype);
    reduce_each(kind, positions, &values);
    const Scratch winner = stream_.scratch(DType::I64, output_.sizes);
    reduce(stream_, kind, values.view(), winner.view(), options);
    const int64_t before = halves_[0].of(input_, dim_).numel() / output_.numel();
    stream_.map(kPosition, DType::I64, output_,
                {winner.view(), side(positions, 0), side(positions, 1), before});
  }

 private:
  Scratch pair_of(DType dtype) const {
    Dims sizes = output_.sizes;
    sizes[dim_] = 2;
    return stream_.scratch(dtype, sizes);
  }
  View side(const Scratch& pair, int64_t which) const { return pair.view().narrow(dim_, which, 1); }
  double share(size_t which) const {
    return static_cast<double>(halves_.at(which).length) / static_cast<double>(input_.sizes[dim_]);
  }

  void reduce_each(Reduction kind, const Scratch& results, const Scratch* seconds = nullptr,
                   double order = 2) const {
    for (const int64_t which : {0, 1}) {
      ReduceOptions options{.order = order};
      if (seconds != nullptr) options.second = side(*seconds, which);
      reduce(stream_, kind, halves_.at(which).of(input_, dim_), side(results, which), options);
    }
  }

  void weigh(const Scratch& means, const View& mean) const {
    stream_.map(kMean, DType::F32, mean, {side(means, 0), share(0), side(means, 1), share(1)});
  }

  runtime::Stream& stream_;
  const View& input_;
  const View& output_;
  size_t dim_;
  std::array<Half, 2> halves_;
};

bool reduces_before(const View& input, const View& output, size_t dim) {
  return !std::equal(input.sizes.begin(), input.sizes.begin() + dim, output.sizes.begin());
}

}  // namespace

bool reduces_in_halves(runtime::Stream& stream, Reduction kind, const View& input,
                       const View& output, const ReduceOptions& options) {
  if (runtime::in_reach(input)) return false;
  const size_t dim = runtime::widest_dim(input);
  if (output.sizes[dim] != 1) {
    for (const Half half : runtime::halves(input.sizes[dim])) {
      ReduceOptions part = options;
      if (options.second) part.second = half.of(*options.second, dim);
      reduce(stream, kind, half.of(input, dim), half.of(output, dim), part);
    }
    return true;
  }
  const Cut cut(stream, input, output, dim);
  const DType wide = is_real(input.dtype) ? DType::F32 : DType::I64;
  switch (kind) {
    case Reduction::NanSum:
      cut.in_two_steps(kind, wide, Reduction::Sum);
      break;
    case Reduction::CountNonzero:
      cut.in_two_steps(kind, is_real(output.dtype) ? DType::F32 : DType::I64, Reduction::Sum);
      break;
    case Reduction::Any:
    case Reduction::All:
      cut.in_two_steps(kind, DType::Bool, kind);
      break;
    case Reduction::Norm:
      cut.in_two_steps(kind, wide, options.order == 0 ? Reduction::Sum : kind, options.order);
      break;
    case Reduction::Mean:
      cut.mean();
      break;
    case Reduction::Variance:
    case Reduction::Deviation:
      cut.variance(kind == Reduction::Deviation, options);
      break;
    case Reduction::ArgMax:
    case Reduction::ArgMin:
      if (reduces_before(input, output, dim)) return false;
      cut.position(kind, options);
      break;
    case Reduction::SoftmaxSum:
      return false;
    default:
      cut.in_two_steps(kind, wide, kind);
  }
  return true;
}

}  // namespace keel::ops
