#include "ops/loss/ctc.h"

#include <ATen/ops/_ctc_loss.h>
#include <ATen/ops/_ctc_loss_backward.h>
#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <vector>

#include "aten/reduce/shared.h"

namespace keel::aten {
namespace {

// Checks the arguments, and owns the tensors that its problem refers to.
class Batch {
 public:
  Batch(const Tensor& log_probs, const Tensor& targets, at::IntArrayRef input_lengths,
        at::IntArrayRef target_lengths, int64_t blank) {
    check_tensors(log_probs, targets, blank);
    const int64_t batch = log_probs.size(1);
    TORCH_CHECK(std::ssize(input_lengths) == batch, "input_lengths must be of size batch_size");
    TORCH_CHECK(std::ssize(target_lengths) == batch, "target_lengths must be of size batch_size");
    const bool padded = targets.dim() == 2;
    std::vector<int64_t> sequences;
    int64_t next = 0;
    for (int64_t i = 0; i < batch; ++i) {
      check_length("input_lengths", input_lengths[i], log_probs.size(0));
      check_length("target_lengths", target_lengths[i], targets.size(-1));
      sequences.insert(sequences.end(), {input_lengths[i], target_lengths[i], next});
      next += padded ? targets.size(1) : target_lengths[i];
    }
    TORCH_CHECK(next == targets.numel(), "Expected tensor to have size ", padded ? batch : next,
                " at dimension 0, but got size ", targets.size(0), " for argument #2 'targets'");

    table_sizes_ = {batch, log_probs.size(0), (2 * std::ranges::max(target_lengths)) + 1};
    log_probs_ = dense_floats(log_probs);
    labels_ = targets.to(log_probs.device(), at::kLong).contiguous();
    sequences_ = at::from_blob(sequences.data(), {batch, 3}, at::kLong).to(log_probs.device());
    problem_ = {.log_probabilities = view_of(log_probs_),
                .labels = view_of(labels_),
                .sequences = view_of(sequences_),
                .blank = blank};
  }

  const ops::CtcProblem& problem() const { return problem_; }
  const Dims& table_sizes() const { return table_sizes_; }

 private:
  static void check_tensors(const Tensor& log_probs, const Tensor& targets, int64_t blank) {
    TORCH_CHECK(log_probs.numel() > 0, "log_probs tensor must not be empty");
    check_floating("ctc_loss", log_probs);
    if (targets.scalar_type() != at::kInt) check_scalar_type(targets, at::kLong);
    TORCH_CHECK(log_probs.dim() == 3, "Expected 3-dimensional tensor, but got ", log_probs.dim(),
                "-dimensional tensor for argument #1 'log_probs'");
    TORCH_CHECK(targets.dim() == 1 || targets.dim() == 2, "Expected 1 to 2 dimensions, but got ",
                targets.dim(), "-dimensional tensor for argument #2 'targets'");
    TORCH_CHECK(blank >= 0 && blank < log_probs.size(2), "blank must be in label range");
  }

  static void check_length(const char* name, int64_t length, int64_t most) {
    TORCH_CHECK(length >= 0, "Expected ", name, " to have value at least 0, but got value ",
                length);
    TORCH_CHECK(length <= most, "Expected ", name, " to have value at most ", most,
                ", but got value ", length);
  }

  Tensor log_probs_;
  Tensor labels_;
  Tensor sequences_;
  Dims table_sizes_;
  ops::CtcProblem problem_;
};

// F.ctc_loss zeroes infinite losses itself, after this.
std::tuple<Tensor, Tensor> ctc_loss(const Tensor& log_probs, const Tensor& targets,
                                    at::IntArrayRef input_lengths, at::IntArrayRef target_lengths,
                                    int64_t blank, bool /*zero_infinity*/) {
  const Batch batch(log_probs, targets, input_lengths, target_lengths, blank);
  const Dims& sizes = batch.table_sizes();
  const Tensor loss = log_probs.new_empty(sizes[0], at::kFloat);
  const Tensor log_alpha = loss.new_empty({sizes.data(), sizes.size()});
  ops::ctc_loss(stream_of(log_probs), batch.problem(), view_of(loss), view_of(log_alpha));
  return {loss.to(log_probs.scalar_type()), log_alpha};
}

Tensor ctc_loss_backward(const Tensor& grad_loss, const Tensor& log_probs, const Tensor& targets,
                         at::IntArrayRef input_lengths, at::IntArrayRef target_lengths,
                         const Tensor& loss, const Tensor& log_alpha, int64_t blank,
                         bool zero_infinity) {
  const Batch batch(log_probs, targets, input_lengths, target_lengths, blank);
  const Dims each{log_probs.size(1)};
  const Tensor dense_grad_loss = dense_floats(grad_loss);
  const Tensor dense_loss = dense_floats(loss);
  const Tensor dense_alpha = dense_floats(log_alpha);
  const Tensor gradient = dense_loss.new_empty(log_probs.sizes());
  ops::ctc_loss_backward(stream_of(log_probs), batch.problem(), shaped(dense_grad_loss, each),
                         shaped(dense_loss, each), shaped(dense_alpha, batch.table_sizes()),
                         zero_infinity, view_of(gradient));
  return gradient.to(log_probs.scalar_type());
}

std::vector<int64_t> lengths_in(const Tensor& tensor) {
  TORCH_CHECK(at::isIntegralType(tensor.scalar_type(), /*includeBool=*/false),
              "input_lengths and target_lengths must be integral");
  const Tensor host = tensor.to(at::kCPU, at::kLong).contiguous();
  return {host.const_data_ptr<int64_t>(), host.const_data_ptr<int64_t>() + host.numel()};
}

std::tuple<Tensor, Tensor> ctc_loss_of_tensors(const Tensor& log_probs, const Tensor& targets,
                                               const Tensor& input_lengths,
                                               const Tensor& target_lengths, int64_t blank,
                                               bool zero_infinity) {
  return at::_ctc_loss(log_probs, targets, lengths_in(input_lengths), lengths_in(target_lengths),
                       blank, zero_infinity);
}

Tensor ctc_loss_of_tensors_backward(const Tensor& grad_loss, const Tensor& log_probs,
                                    const Tensor& targets, const Tensor& input_lengths,
                                    const Tensor& target_lengths, const Tensor& loss,
                                    const Tensor& log_alpha, int64_t blank, bool zero_infinity) {
  return at::_ctc_loss_backward(grad_loss, log_probs, targets, lengths_in(input_lengths),
                                lengths_in(target_lengths), loss, log_alpha, blank, zero_infinity);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  // Targets and lengths may be on the CPU.
  const Accepts accepts{.any_device = true};
  add_operator(library, "_ctc_loss", ctc_loss, accepts);
  add_operator(library, "_ctc_loss_backward", ctc_loss_backward, accepts);
  add_operator(library, "_ctc_loss.Tensor", ctc_loss_of_tensors, accepts);
  add_operator(library, "_ctc_loss_backward.Tensor", ctc_loss_of_tensors_backward, accepts);
}

}  // namespace keel::aten
