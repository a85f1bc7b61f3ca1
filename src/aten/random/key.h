// How the random operators get at the generator.
#pragma once

#include <optional>

#include "aten/common/tensors.h"
#include "aten/device/generator.h"
#include "ops/random/random.h"
#include "support/settings.h"

namespace keel::aten {

using OptionalGenerator = std::optional<at::Generator>;

// Under KEEL_RNG=cpu, hands the whole operator to its CPU kernel. That is not counted as a
// fallback.
inline void defer_to_cpu_stream() {
  if (settings().cpu_rng) throw Unsupported("KEEL_RNG=cpu is set");
}

// The key for one draw into `target`. Offsets move in fours, as torch.Generator requires of them.
inline ops::RandomKey next_key(const OptionalGenerator& generator, const at::TensorBase& target) {
  defer_to_cpu_stream();
  const PhiloxState state = reserve_philox(generator, target.device(), 4);
  return {.seed = state.seed, .offset = state.offset};
}

inline void check_continuous(const at::TensorBase& tensor, const char* op) {
  TORCH_CHECK_NOT_IMPLEMENTED(at::isFloatingType(tensor.scalar_type()), '"', op,
                              "\" not implemented for '", tensor.scalar_type(), "'");
}

}  // namespace keel::aten
