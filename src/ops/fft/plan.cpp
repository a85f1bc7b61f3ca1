#include "ops/fft/plan.h"

#include <algorithm>

namespace keel::ops {
namespace {

// A pass costs its radix for each element, and beyond this Bluestein's three transforms cost less.
constexpr int64_t kLargestPrime = 61;
// The stages of a long transform read with a stride, so a workgroup takes at least this many
// neighbours, which fill a memory transaction.
constexpr int64_t kFewestRows = 4;

// Largest first. The product falls short of `length` if that has a larger prime factor.
std::vector<int64_t> small_factors(int64_t& length) {
  std::vector<int64_t> primes;
  for (int64_t prime = 2; prime <= kLargestPrime && length > 1; ++prime) {
    for (; length % prime == 0; length /= prime) primes.push_back(prime);
  }
  std::ranges::reverse(primes);
  return primes;
}

// The stages come out about equally long.
std::vector<FourierStage> share_out(const std::vector<int64_t>& primes, size_t count,
                                    int64_t widest_radix) {
  std::vector<FourierStage> stages(count);
  for (const int64_t prime : primes) {
    FourierStage& stage = *std::ranges::min_element(stages, {}, &FourierStage::length);
    stage.length *= prime;
    std::vector<int64_t>& radices = stage.radices;
    if (prime == 2 && !radices.empty() && radices.back() % 2 == 0 &&
        radices.back() < widest_radix) {
      radices.back() *= 2;
    } else {
      radices.push_back(prime);
    }
  }
  return stages;
}

}  // namespace

std::vector<FourierStage> plan_fourier(int64_t length, int64_t capacity, int64_t widest_radix) {
  int64_t rest = length;
  const std::vector<int64_t> primes = small_factors(rest);
  if (rest > 1) return {};
  if (length <= capacity) return share_out(primes, 1, widest_radix);
  const int64_t longest = std::max(capacity / kFewestRows, kLargestPrime);
  for (size_t count = 2;; ++count) {
    std::vector<FourierStage> stages = share_out(primes, count, widest_radix);
    if (std::ranges::max(stages, {}, &FourierStage::length).length <= longest) return stages;
  }
}

}  // namespace keel::ops
