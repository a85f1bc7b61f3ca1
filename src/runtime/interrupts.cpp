#include "runtime/interrupts.h"

namespace keel::runtime {

Interrupts interrupts;

}  // namespace keel::runtime
