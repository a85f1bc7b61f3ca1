// KEEL_EMULATE=apple.
#pragma once

#include "gpu/adapter.h"

namespace keel::gpu {

// Gives the adapter the capabilities that Keel would find on an M1 through MoltenVK, so that every
// choice is that Mac's. They differ only where the real device cannot follow.
void emulate_mac(Adapter& adapter);

// For tests on a software driver: if the override device.lanes is set, takes the subgroups and the
// matrix cores that it and its kin describe, and emulates them through shared memory.
void emulate_subgroups(Adapter& adapter);

}  // namespace keel::gpu
