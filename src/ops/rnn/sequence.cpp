#include "ops/rnn/sequence.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <vector>

#include "ops/matmul/matmul.h"
#include "ops/rnn/plan.h"

namespace keel::ops {
namespace {

using runtime::Launch;
using runtime::Scratch;
using runtime::Stream;

// A dispatch cannot be split along time, and this many steps are short of any watchdog.
constexpr int64_t kMostResidentSteps = 256;
// The widest piece that a product loads.
constexpr int64_t kAlignedElements = 8;

enum class Pass : uint8_t { Forward, Backward };

// Neighbouring steps whose batch sizes do not change. Arrays are by direction.
struct Stretch {
  std::array<uint32_t, 2> first_row{};
  std::array<uint32_t, 2> samples{};
  std::array<int32_t, 2> row_step{};
  uint32_t count = 0;
};

void copy_or_clear(Stream& stream, const View& target, const std::optional<View>& source) {
  source ? stream.copy(target, *source) : stream.fill(target, 0);
}

// Holds what passes from one step to the next: see steps.glsl.
class Stepper {
 public:
  Stepper(Stream& stream, const RecurrentPass& layer, Pass pass)
      : stream_(&stream),
        layer_(&layer),
        pass_(pass),
        problem_(problem_of(layer, pass)),
        plan_(plan_steps(problem_, stream.capabilities())),
        pitch_(plan_.packs ? round_up(problem_.depth, kAlignedElements * plan_.splits)
                           : problem_.depth),
        columns_(round_up(problem_.sum_parts * problem_.units, plan_.packs ? kAlignedElements : 1)),
        message_(stream, problem_.dtype, {problem_.batch, problem_.directions, pitch_}),
        carried_(stream, DType::F32, {problem_.directions, problem_.batch, 2, problem_.units}),
        factor_(plan_.form == StepForm::Given ? room_for_products() : packed_weights()) {
    to_u32(std::max(layer.gates.numel(), factor_.view().numel()));
    if (pitch_ > problem_.depth) stream.fill(message_.view(), 0);
    if (plan_.packs) align_weights();
  }

  // As [direction, sample, depth].
  View message() const { return message_.view().transpose(0, 1).narrow(2, 0, problem_.depth); }
  View carried_hidden() const { return carried_.view().select(2, 0); }
  View carried_cell() const { return carried_.view().select(2, 1); }

  // Starts from the message and the carried values, and leaves each sample's last ones there.
  // `bind_rest` appends the arguments between the shader's Steps and its units.
  void run(const std::function<void(Launch&)>& bind_rest) {
    const codegen::Variant kernel = variant();
    if (plan_.form == StepForm::Tiled) spread_message();
    for (const Stretch& stretch : stretches()) {
      if (plan_.form == StepForm::Given) multiply(stretch);
      Launch launch = stream_->launch(kernel);
      bind(launch, stretch);
      bind_rest(launch);
      dispatch(launch.divisor(problem_.units), stretch);
      std::swap(incoming_, outgoing_);
    }
  }

 private:
  static StepProblem problem_of(const RecurrentPass& layer, Pass pass) {
    const int64_t gates = gate_count(layer.cell);
    const int64_t units = layer.weights[0].sizes[1];
    return {.dtype = layer.gates.dtype,
            .steps = std::ssize(layer.batch_sizes),
            .directions = std::ssize(layer.weights),
            .batch = layer.batch_sizes[0],
            .depth = pass == Pass::Forward ? units : gates * units,
            .sum_parts = pass == Pass::Forward ? gates : 1,
            .units = units};
  }

  // As [depth, sum parts * units].
  View weights(int64_t direction) const {
    const View& weights = layer_->weights[direction];
    return pass_ == Pass::Forward ? weights.transpose(0, 1) : weights;
  }

  Scratch room_for_products() const {
    return {*stream_, DType::F32, {problem_.directions * plan_.splits, problem_.batch, columns_}};
  }

  void align_weights() {
    const View aligned =
        aligned_.emplace(*stream_, problem_.dtype, Dims{problem_.directions, pitch_, columns_})
            .view();
    const int64_t used = problem_.sum_parts * problem_.units;
    if (pitch_ > problem_.depth || columns_ > used) stream_->fill(aligned, 0);
    for (int64_t direction = 0; direction < problem_.directions; ++direction) {
      stream_->copy(aligned.select(0, direction).narrow(0, 0, problem_.depth).narrow(1, 0, used),
                    weights(direction));
    }
  }

  // The sums of the columns that pad a quad are never used, so those need no values.
  Scratch packed_weights() const {
    const int64_t pitch = 4 * ceil_div(problem_.units, problem_.quad_units());
    Scratch packed(*stream_, problem_.dtype, {problem_.directions, problem_.depth, pitch});
    const Dims sizes{problem_.depth, problem_.units, problem_.sum_parts};
    for (int64_t direction = 0; direction < problem_.directions; ++direction) {
      const View source = weights(direction);
      const int64_t column = source.strides[1];
      stream_->copy({packed.view().select(0, direction).data,
                     problem_.dtype,
                     sizes,
                     {pitch, 4 / problem_.quad_units(), 1}},
                    {source.data,
                     problem_.dtype,
                     sizes,
                     {source.strides[0], column, problem_.units * column}});
    }
    return packed;
  }

  // A sample can start late, so its first message must wait in both buffers.
  void spread_message() {
    const int64_t padded = round_up(problem_.batch, plan_.tile_samples);
    for (std::optional<Scratch>* buffer : {&incoming_, &outgoing_}) {
      buffer->emplace(*stream_, DType::F32, Dims{problem_.directions, problem_.depth, padded});
      to_u32((*buffer)->view().numel());
      stream_->copy((*buffer)->view().narrow(2, 0, problem_.batch), message().transpose(1, 2));
    }
  }

  std::vector<Stretch> stretches() const {
    const std::span<const int64_t> sizes = layer_->batch_sizes;
    std::vector<int64_t> first_rows(sizes.size());
    std::exclusive_scan(sizes.begin(), sizes.end(), first_rows.begin(), int64_t{0});
    const int64_t longest = plan_.form == StepForm::Resident ? kMostResidentSteps : 1;
    std::vector<Stretch> all;
    for (int64_t step = 0; step < problem_.steps; ++step) {
      Stretch next{.count = 1};
      for (int64_t direction = 0; direction < problem_.directions; ++direction) {
        const bool onward = (direction == 0) == (pass_ == Pass::Forward);
        const int64_t time = onward ? step : problem_.steps - 1 - step;
        next.first_row.at(direction) = to_u32(first_rows[time]);
        next.samples.at(direction) = to_u32(sizes[time]);
        next.row_step.at(direction) = static_cast<int32_t>(onward ? sizes[time] : -sizes[time]);
      }
      if (!all.empty() && all.back().samples == next.samples && all.back().count < longest) {
        ++all.back().count;
      } else {
        all.push_back(next);
      }
    }
    return all;
  }

  void multiply(const Stretch& stretch) const {
    if (aligned_) {
      const int64_t parts = problem_.directions * plan_.splits;
      const int64_t depth = pitch_ / plan_.splits;
      const int64_t samples = std::ranges::max(stretch.samples);
      const View messages =
          View::contiguous(message_.view().data, problem_.dtype, {samples, parts, depth});
      matmul(*stream_, messages.transpose(0, 1),
             View::contiguous(aligned_->view().data, problem_.dtype, {parts, depth, columns_}),
             {.target = factor_.view().narrow(1, 0, samples)});
      return;
    }
    for (int64_t direction = 0; direction < problem_.directions; ++direction) {
      const auto own = [&](const View& view) {
        return view.narrow(0, direction, 1).narrow(1, 0, stretch.samples.at(direction));
      };
      matmul(*stream_, own(message()), weights(direction).unsqueeze(0),
             {.target = own(factor_.view())});
    }
  }

  codegen::Variant variant() const {
    return codegen::Variant(pass_ == Pass::Forward ? "ops/rnn/steps_forward.comp"
                                                   : "ops/rnn/steps_backward.comp",
                            plan_.threads)
        .dtype("X", problem_.dtype)
        .define("CELL", static_cast<int64_t>(layer_->cell))
        .define("SAVED_PARTS", saved_parts(layer_->cell))
        .define("FORM", static_cast<int64_t>(plan_.form))
        .define("TILE_SAMPLES", plan_.tile_samples)
        .define("TILE_UNITS", plan_.tile_units)
        .define("BAND", plan_.band)
        .define("AHEAD", plan_.ahead);
  }

  int64_t unit_tiles() const { return ceil_div(problem_.units, plan_.tile_units); }
  int64_t sample_tiles(const Stretch& stretch) const {
    return ceil_div(std::ranges::max(stretch.samples), plan_.tile_samples);
  }

  void bind(Launch& launch, const Stretch& stretch) const {
    const auto view_of = [](const std::optional<Scratch>& buffer) {
      return buffer ? std::optional(buffer->view()) : std::nullopt;
    };
    launch.reads(factor_.view()).updates(message());
    launch.reads(view_of(incoming_)).updates(view_of(outgoing_)).updates(carried_.view());
    launch.arg(stretch).u32(problem_.batch).u32(layer_->gates.sizes[1]).u32(problem_.directions);
    launch.u32(pitch_).u32(columns_).u32(plan_.splits);
    launch.divisor(unit_tiles()).divisor(sample_tiles(stretch));
  }

  // The bound tensors hold every step, so their size says nothing of this one's time.
  void dispatch(Launch& launch, const Stretch& stretch) const {
    constexpr double kBytesPerCell = 64;
    const double cells = static_cast<double>(problem_.units) * stretch.count *
                         (stretch.samples[0] + stretch.samples[1]);
    const int64_t terms = plan_.form == StepForm::Given ? 1 : problem_.depth * problem_.sum_parts;
    const int64_t factor_bytes = factor_.view().numel() * size_of(factor_.view().dtype);
    launch.cost(2 * cells * static_cast<double>(terms),
                (kBytesPerCell * cells) + static_cast<double>(factor_bytes * stretch.count));
    launch.dispatch(problem_.directions * sample_tiles(stretch) * unit_tiles());
  }

  Stream* stream_;
  const RecurrentPass* layer_;
  Pass pass_;
  StepProblem problem_;
  StepPlan plan_;
  int64_t pitch_;    // of a message, which zeros pad
  int64_t columns_;  // of the given form's product
  Scratch message_;
  Scratch carried_;
  Scratch factor_;
  std::optional<Scratch> aligned_;
  std::optional<Scratch> incoming_;
  std::optional<Scratch> outgoing_;
};

}  // namespace

void recurrent_forward(Stream& stream, const RecurrentPass& pass, const std::optional<View>& bias,
                       const RecurrentState& first, const View& output,
                       const RecurrentState& last) {
  Stepper stepper(stream, pass, Pass::Forward);
  copy_or_clear(stream, stepper.message(), first.hidden);
  if (pass.cell == Cell::Lstm) copy_or_clear(stream, stepper.carried_cell(), first.cell);
  stepper.run([&](Launch& launch) {
    launch.updates(pass.gates).reads(bias).updates(pass.saved).updates(output);
  });
  if (last.hidden) stream.copy(*last.hidden, stepper.message());
  if (last.cell) stream.copy(*last.cell, stepper.carried_cell());
}

void recurrent_backward(Stream& stream, const RecurrentPass& pass,
                        const RecurrentGradients& gradients) {
  Stepper stepper(stream, pass, Pass::Backward);
  stream.fill(stepper.message(), 0);
  copy_or_clear(stream, stepper.carried_hidden(), gradients.from_last.hidden);
  if (pass.cell == Cell::Lstm) {
    copy_or_clear(stream, stepper.carried_cell(), gradients.from_last.cell);
  }
  stepper.run([&](Launch& launch) {
    launch.reads(pass.gates).reads(pass.saved).reads(gradients.from_output);
    launch.updates(gradients.to_input_gates).updates(gradients.to_hidden_gates);
  });
  const RecurrentState& to_first = gradients.to_first;
  if (to_first.cell) stream.copy(*to_first.cell, stepper.carried_cell());
  if (!to_first.hidden) return;
  for (int64_t direction = 0; direction < std::ssize(pass.weights); ++direction) {
    const View sum = stepper.carried_hidden().narrow(0, direction, 1);
    matmul(stream, stepper.message().narrow(0, direction, 1), pass.weights[direction].unsqueeze(0),
           {.target = sum, .addend = sum});
  }
  stream.copy(*to_first.hidden, stepper.carried_hidden());
}

}  // namespace keel::ops
