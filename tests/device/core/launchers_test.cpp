// Each kernel family at a small size, so that its launcher runs under the sanitizers. The values
// are checked at large by the Python tests.
#include <cmath>

#include "harness.h"
#include "ops/attention/attention.h"
#include "ops/conv/conv.h"
#include "ops/index/gather_scatter.h"
#include "ops/index/nonzero.h"
#include "ops/loss/nll.h"
#include "ops/matmul/matmul.h"
#include "ops/norm/norm.h"
#include "ops/optim/optim.h"
#include "ops/pad/pad.h"
#include "ops/pointwise/table.h"
#include "ops/pool/max_pool.h"
#include "ops/random/random.h"
#include "ops/range/range.h"
#include "ops/reduce/reduce.h"
#include "ops/resample/resample.h"
#include "ops/rnn/cell.h"
#include "ops/scan/scan.h"
#include "ops/softmax/softmax.h"
#include "ops/sort/sort.h"
#include "ops/vision/nms.h"

namespace keel::test {
namespace {

class Launchers : public testing::Test {
 protected:
  View blank(const Dims& sizes, DType dtype = DType::F32) {
    return tensors_.emplace_back(stream.scratch(dtype, sizes)).view();
  }

  View of(const Dims& sizes, const Floats& values, DType dtype = DType::F32) {
    const Scratch source = put(stream, values);
    View view = blank(sizes, dtype);
    stream.copy(view, View::contiguous(source.view().data, DType::F32, sizes));
    return view;
  }

  View full(const Dims& sizes, float value) {
    View view = blank(sizes);
    stream.fill(view, value);
    return view;
  }

  Floats read(const View& view) {
    const Scratch dense = stream.scratch(DType::F32, view.sizes);
    stream.copy(dense.view(), view);
    return get(stream, dense);
  }

  testing::AssertionResult holds(const View& view, const Floats& expected) {
    const Floats found = read(view);
    const auto near = [](float a, float b) { return std::abs(a - b) < 1e-4F; };
    if (std::ranges::equal(found, expected, near)) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "it holds " << testing::PrintToString(found);
  }

  testing::AssertionResult is_all(const View& view, float value) {
    return holds(view, Floats(view.numel(), value));
  }

  Stream stream{0, plain()};

 private:
  std::vector<Scratch> tensors_;
};

TEST_F(Launchers, Attention) {
  const Dims sizes{1, 1, 2, 4};
  const ops::Attention attention{
      .query = full(sizes, 0), .key = full(sizes, 1), .value = of(sizes, {1, 1, 1, 1, 3, 3, 3, 3})};
  const ops::AttentionResult result{.output = blank(sizes), .logsumexp = blank({1, 1, 2})};
  ops::attention_forward(stream, attention, result);
  EXPECT_TRUE(is_all(result.output, 2));

  const View to_values = blank(sizes);
  ops::attention_backward(stream, attention, result, full(sizes, 5),
                          {.key = blank(sizes), .value = to_values});
  EXPECT_TRUE(is_all(to_values, 5));
}

TEST_F(Launchers, Convolution) {
  const View input = full({1, 8, 1, 3, 3}, 1);
  const View weight = full({16, 8, 1, 3, 3}, 2);
  const View output = blank({1, 16, 1, 1, 1});
  ops::convolve(stream, {}, input, weight, full({16}, 3), output);
  EXPECT_TRUE(is_all(output, (8 * 9 * 2) + 3));
  ops::convolution_weight_gradient(stream, {}, input, output, weight);
  EXPECT_TRUE(is_all(weight, 147));
  ops::convolve_transposed(stream, {}, output, weight, std::nullopt, input);
  EXPECT_TRUE(is_all(input, 16 * 147 * 147));
}

TEST_F(Launchers, Index) {
  const View table = of({3}, {10, 20, 30});
  const ops::Selection selection =
      ops::select_elements("test", table, 0, of({3}, {2, 0, 2}, DType::I64));
  const View picked = blank({3});
  ops::gather(stream, picked, selection);
  EXPECT_TRUE(holds(picked, {30, 10, 30}));
  ops::scatter_reduce(stream, selection, picked, ops::Combine::Sum, true);
  EXPECT_TRUE(holds(table, {20, 20, 90}));
  EXPECT_EQ(ops::Nonzeros(stream, of({4}, {0, 1, 0, 2})).count(), 2);
}

TEST_F(Launchers, Loss) {
  const View loss = blank({1});
  ops::nll_loss(stream, {.target = of({2, 1}, {1, 0}, DType::I64), .ignore_index = -100},
                of({2, 2, 1}, {-1, -2, -4, -8}), loss, blank({1}));
  EXPECT_TRUE(is_all(loss, 3));
}

TEST_F(Launchers, Matmul) {
  const View target = blank({1, 40, 40});
  ops::matmul(stream, full({1, 40, 4}, 2), full({1, 4, 40}, 3), {.target = target});
  EXPECT_TRUE(is_all(target, 24));

  const Overridden on_a_gpu("tile.as_gpu", 1);
  const Overridden in_two("tile.splits", 2);
  ops::matmul(stream, full({1, 40, 128}, 2), full({1, 128, 40}, 3), {.target = target});
  EXPECT_TRUE(is_all(target, 768));
}

TEST_F(Launchers, Norm) {
  const View rows = blank({2, 2});
  ops::layer_norm(stream, of({2, 2}, {1, 3, 9, 5}), {}, 0, {blank({2}), blank({2})}, rows);
  EXPECT_TRUE(holds(rows, {-1, 1, 1, -1}));

  const View input = of({2, 1, 1}, {1, 5});
  const View output = blank(input.sizes);
  const ops::Statistics statistics{blank({1}), blank({1})};
  ops::batch_statistics(stream, input, statistics, 0, ops::Spread::Inverse, {});
  ops::batch_norm(stream, input, statistics, {}, output);
  EXPECT_TRUE(holds(output, {-1, 1}));
}

TEST_F(Launchers, Optimizer) {
  const View parameter = of({2}, {1, 2});
  ops::optimizer_step(stream, ops::Sgd{}, {.rate = 0.5},
                      {.parameter = parameter, .gradient = of({2}, {4, -4})});
  EXPECT_TRUE(holds(parameter, {-1, 4}));
}

TEST_F(Launchers, Planes) {
  const View row = of({1, 1, 1, 1, 4}, {1, 3, 8, 2});
  const View halved = blank({1, 1, 1, 1, 2});
  ops::Axes axes = ops::axes_between(row, halved);
  ops::max_pool(stream, {.axes = axes, .adaptive = true}, row, halved,
                blank(halved.sizes, DType::I64));
  EXPECT_TRUE(holds(halved, {3, 8}));
  ops::resample(stream, {ops::Filter::AdaptiveBox, axes}, ops::Pass::Forward, row, halved);
  EXPECT_TRUE(holds(halved, {2, 5}));

  axes = ops::axes_between(halved, row);
  axes[0].padding = 1;
  ops::pad(stream, ops::Border::Reflect, axes, ops::Pass::Forward, halved, row);
  EXPECT_TRUE(holds(row, {5, 2, 5, 2}));
}

TEST_F(Launchers, Pointwise) {
  const View output = blank({2});
  stream.map(ops::formula("sqrt"), DType::F32, output, {of({2}, {4, 9})});
  EXPECT_TRUE(holds(output, {2, 3}));
}

TEST_F(Launchers, Random) {
  const View drawn = blank({1000});
  ops::draw(stream, {.seed = 1, .offset = 0}, drawn, ops::Distribution::Uniform, 2, 4);
  const Floats values = read(drawn);
  EXPECT_NEAR(std::reduce(values.begin(), values.end()) / 1000, 3, 0.1);
}

TEST_F(Launchers, RangeReductionAndScan) {
  const View steps = blank({4});
  ops::fill_range(stream, steps, ops::RealRange{.origin = 1, .step = 2});
  const View total = blank({1});
  ops::reduce(stream, ops::Reduction::Sum, steps, total);
  EXPECT_TRUE(is_all(total, 16));
  ops::scan(stream, ops::Scan::Sum, steps, steps, 0);
  EXPECT_TRUE(holds(steps, {1, 4, 9, 16}));
}

TEST_F(Launchers, RecurrentCell) {
  const View gates = full({1, 3, 4}, 0);
  const View hidden = blank({1, 4});
  ops::cell_forward(stream, ops::Cell::Gru,
                    {.input_gates = gates,
                     .hidden_gates = gates,
                     .state = full({1, 4}, 6),
                     .hidden = hidden,
                     .saved = blank({1, ops::saved_count(ops::Cell::Gru), 4})});
  EXPECT_TRUE(is_all(hidden, 3));
}

TEST_F(Launchers, Softmax) {
  const View output = blank({1, 2});
  ops::softmax(stream, ops::Softmax::Plain, of({1, 2}, {0, std::log(3.0F)}), 1, output);
  EXPECT_TRUE(holds(output, {0.25, 0.75}));
}

TEST_F(Launchers, Sort) {
  const View order = blank({3}, DType::I64);
  ops::sort(stream, of({3}, {5, -1, 2}), 0, false, std::nullopt, order);
  EXPECT_TRUE(holds(order, {1, 2, 0}));
}

TEST_F(Launchers, Vision) {
  const View boxes = of({3, 4}, {0, 0, 4, 4, 0, 0, 4, 5, 8, 8, 9, 9});
  const View kept = blank({3}, DType::I64);
  ASSERT_EQ(ops::suppress_overlaps(stream, boxes, of({3}, {7, 8, 9}, DType::I64), 0.5, kept), 2);
  EXPECT_TRUE(holds(kept.narrow(0, 0, 2), {7, 9}));
}

}  // namespace
}  // namespace keel::test
