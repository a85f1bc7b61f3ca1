#include "ops/loss/probabilities.h"

#include "gpu/capabilities.h"
#include "ops/reduce/walk.h"

namespace keel::ops {

void check_probabilities(runtime::Stream& stream, const View& values, const View& result) {
  const int64_t count = values.numel();
  if (count == 0) return;
  const int64_t size = reduction_workgroup_size(stream.capabilities());
  stream.launch(codegen::Variant("ops/loss/probabilities.comp", size))
      .reads(values)
      .updates(result)
      .checks_indices(
          "binary_cross_entropy: all elements of input and target should be between 0 and 1")
      .u32(type_code(values))
      .u32(count)
      .cost(static_cast<double>(count), static_cast<double>(count * size_of(values.dtype)))
      .dispatch(ceil_div(count, size));
}

}  // namespace keel::ops
