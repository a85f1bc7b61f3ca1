// A scan made of pointwise operators.
#pragma once

#include "aten/composed/compositions.h"

namespace keel::aten {

// Each step doubles the reach of every element. `combine` gets the earlier ones, the later ones and
// their distance.
template <class Combine>
Tensor scan(const Tensor& self, int64_t dim, const Combine& combine) {
  Tensor result = self.clone(at::MemoryFormat::Contiguous);
  const int64_t count = (self.dim() == 0 ? self.unsqueeze(0) : self).size(dim);
  for (int64_t reach = 1; reach < count; reach *= 2) {
    const Tensor later = result.narrow(dim, reach, count - reach);
    later.copy_(combine(result.narrow(dim, 0, count - reach), later, reach));
  }
  return result;
}

}  // namespace keel::aten
