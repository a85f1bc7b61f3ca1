// Autocast, with the policies that PyTorch gives CUDA. As on the CPU, transforms and factorizations
// are widened to fp32, since they have no kernels in half precision.
#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <string_view>
#include <unordered_set>

// The lists name PyTorch's types without their namespace.
namespace at::autocast {
namespace {

Tensor refuse_binary_cross_entropy(const Tensor& /*input*/, const Tensor& /*target*/,
                                   const std::optional<Tensor>& /*weight*/, int64_t /*reduction*/) {
  TORCH_CHECK(false,
              "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to "
              "autocast: their gradients overflow in half precision. Pass logits to "
              "binary_cross_entropy_with_logits or BCEWithLogitsLoss instead.");
}

bool needs_fp32(std::string_view name) {
  // clang-format off
  static const std::unordered_set<std::string_view> names{
      "fft_fft", "fft_fft2", "fft_fftn", "fft_ifft", "fft_ifft2", "fft_ifftn",
      "fft_rfft", "fft_rfft2", "fft_rfftn", "fft_irfft", "fft_irfft2", "fft_irfftn",
      "fft_hfft", "fft_hfft2", "fft_hfftn", "fft_ihfft", "fft_ihfft2", "fft_ihfftn",
      "stft", "istft", "polar", "view_as_complex",
      "linalg_solve_triangular", "triangular_solve",
      "linalg_cholesky", "linalg_cholesky_ex", "cholesky", "cholesky_solve", "cholesky_inverse",
      "linalg_lu", "linalg_lu_factor", "linalg_lu_factor_ex", "linalg_lu_solve", "lu_solve",
      "_lu_with_info", "linalg_solve", "linalg_solve_ex", "linalg_tensorsolve",
      "linalg_inv", "linalg_inv_ex", "inverse", "linalg_tensorinv",
      "linalg_det", "det", "linalg_slogdet", "slogdet", "logdet",
      "linalg_ldl_factor", "linalg_ldl_factor_ex", "linalg_ldl_solve",
      "linalg_qr", "qr", "geqrf", "orgqr", "ormqr", "linalg_householder_product", "linalg_lstsq",
      "linalg_eig", "linalg_eigvals", "linalg_eigh", "linalg_eigvalsh",
      "linalg_svd", "linalg_svdvals", "svd", "linalg_pinv", "pinverse",
      "linalg_cond", "linalg_matrix_rank", "linalg_matrix_exp", "matrix_exp"};
  // clang-format on
  constexpr std::string_view kNamespace = "aten::";
  return name.starts_with(kNamespace) && names.contains(name.substr(kNamespace.size()));
}

// The products inside these operators stay in fp32 too.
void call_in_fp32(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastPrivateUse1);
  const std::vector<c10::Argument>& declared = op.schema().arguments();
  for (size_t i = 0; i < declared.size(); ++i) {
    c10::IValue& value = torch::jit::peek(*stack, i, declared.size());
    if (value.isTensor() && !declared[i].is_out()) {
      value = cached_cast(kFloat, value.toTensor(), kPrivateUse1);
    }
  }
  op.callBoxed(stack);
}

#define KEEL_LOWER_PRECISION(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, lower_precision_fp)
#define KEEL_FP32(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32)
#define KEEL_FP32_BY_DEFAULT(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32_set_opt_dtype)
#define KEEL_PROMOTE(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, promote)

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, m) { m.fallback(torch::CppFunction::makeFallthrough()); }

TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, m) {
  AT_FORALL_LOWER_PRECISION_FP(KEEL_LOWER_PRECISION)
  AT_FORALL_FP32(KEEL_FP32)
  AT_FORALL_FP32_SET_OPT_DTYPE(KEEL_FP32_BY_DEFAULT)
  AT_FORALL_DIFFERENT_REDISPATCH_SIGNATURE(KERNEL_DIFFERENT_REDISPATCH_SIGNATURE_PRIVATEUSEONE)
  AT_FORALL_PROMOTE(KEEL_PROMOTE)
  m.impl("binary_cross_entropy", &refuse_binary_cross_entropy);
  for (const c10::OperatorName& op : c10::Dispatcher::singleton().getAllOpNames()) {
    if (!needs_fp32(op.name)) continue;
    m.impl(c10::toString(op).c_str(), torch::CppFunction::makeFromBoxedFunction<&call_in_fp32>());
  }
}

}  // namespace
}  // namespace at::autocast
