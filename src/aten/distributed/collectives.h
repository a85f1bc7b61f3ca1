// torch.distributed for Keel tensors, staged through the host.
#pragma once

namespace keel::aten {

// From now on, a collective on Keel tensors runs on copies, over its group's back end for the CPU.
void stage_collectives();

}  // namespace keel::aten
