// KEEL_EMULATE=apple.
#pragma once

#include "gpu/adapter.h"

namespace keel::gpu {

// Gives the adapter the capabilities that Keel would find on an M1 through MoltenVK, so that every
// choice is that Mac's. They differ only where the real device cannot follow.
void emulate_mac(Adapter& adapter);

}  // namespace keel::gpu
