#include "ops/fft/plan.h"

#include <algorithm>
#include <bit>

#include "support/arithmetic.h"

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

// As few radices as there can be, all about equally wide.
void append_powers_of_two(int64_t twos, int64_t widest_radix, std::vector<int64_t>& radices) {
  const int widest = std::countr_zero(static_cast<uint64_t>(widest_radix));
  for (int64_t passes = ceil_div(twos, widest); passes > 0; --passes) {
    const int64_t taken = ceil_div(twos, passes);
    radices.push_back(int64_t{1} << taken);
    twos -= taken;
  }
}

// The stages come out about equally long.
std::vector<FourierStage> share_out(const std::vector<int64_t>& primes, size_t count,
                                    int64_t widest_radix) {
  std::vector<FourierStage> stages(count);
  for (const int64_t prime : primes) {
    FourierStage& stage = *std::ranges::min_element(stages, {}, &FourierStage::length);
    stage.length *= prime;
    if (prime != 2) stage.radices.push_back(prime);
  }
  for (FourierStage& stage : stages) {
    append_powers_of_two(std::countr_zero(static_cast<uint64_t>(stage.length)), widest_radix,
                         stage.radices);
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
