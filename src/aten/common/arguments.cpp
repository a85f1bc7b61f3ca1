#include "aten/common/arguments.h"

#include "support/errors.h"

namespace keel::aten {

void ArgumentScan::check_same_device(const char* op) const {
  if (!device_ || !stranger_) return;
  TORCH_CHECK(false,
              "Expected all tensors to be on the same device, but found at least two devices, ",
              *device_, " and ", *stranger_, "! (when checking the arguments of ", op, ")");
}

void ArgumentScan::check_computable() const {
  if (rare_type_) throw Unsupported("no arithmetic on {}", c10::toString(*rare_type_));
}

}  // namespace keel::aten
