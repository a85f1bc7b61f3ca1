// Keel in the place of CUDA and MPS, for devices that are named where no Python binding sees them:
// in TorchScript, traced models, torch.ops and C++.
#pragma once

namespace keel::aten {

// Turning it off gives both devices back.
void stand_in_for_other_devices(bool on);

}  // namespace keel::aten
