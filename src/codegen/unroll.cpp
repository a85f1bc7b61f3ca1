#include "codegen/unroll.h"

#include <spirv-tools/optimizer.hpp>

#include "codegen/spirv.h"
#include "support/log.h"

namespace keel::codegen {

std::vector<uint32_t> unroll_loops(std::vector<uint32_t> spirv) {
  if (!inspect(spirv).asks_to_unroll) return spirv;
  spvtools::Optimizer optimizer(SPV_ENV_VULKAN_1_3);
  optimizer.SetMessageConsumer([](auto /*level*/, auto /*source*/, const auto& /*position*/,
                                  const char* message) { log(LogLevel::Events, "{}", message); });
  // Functions are not inlined, which would take three times as long: Metal inlines them all.
  optimizer.RegisterPass(spvtools::CreateSSARewritePass())
      .RegisterPass(spvtools::CreateCCPPass())
      .RegisterPass(spvtools::CreateLoopUnrollPass(true))
      .RegisterPass(spvtools::CreateCCPPass())
      .RegisterPass(spvtools::CreateDeadBranchElimPass())
      .RegisterPass(spvtools::CreateBlockMergePass());
  spvtools::OptimizerOptions options;
  options.set_run_validator(false);
  std::vector<uint32_t> unrolled;
  // Rolled, the kernel is slower but as right.
  return optimizer.Run(spirv.data(), spirv.size(), &unrolled, options) ? unrolled : spirv;
}

}  // namespace keel::codegen
