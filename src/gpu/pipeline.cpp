#include <csignal>
#include <tuple>
#include <utility>

#include "gpu/context.h"
#include "gpu/device.h"
#include "gpu/quirks.h"
#include "support/errors.h"

namespace keel::gpu {

Pipeline::Pipeline(std::shared_ptr<Context> context, std::span<const uint32_t> spirv,
                   bool full_subgroups, std::vector<std::byte>& driver_data, bool optimise)
    : context_(std::move(context)) {
  Context& vk = *context_;
  vk.maybe_lose(Fault::LoseInCreate, "vkCreateComputePipelines");
  if (vk.faults->strikes(Fault::CrashInCompile)) std::ignore = std::raise(SIGSEGV);
  const VkShaderModuleCreateInfo module_info{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                             .codeSize = spirv.size_bytes(),
                                             .pCode = spirv.data()};
  VkShaderModule module = VK_NULL_HANDLE;
  check(vk.vkCreateShaderModule(vk.device, &module_info, nullptr, &module), "vkCreateShaderModule");

  // A cache for each pipeline keeps the entries on disk small and independent. It is optional.
  const VkPipelineCacheCreateInfo cache_info{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                             .initialDataSize = driver_data.size(),
                                             .pInitialData = driver_data.data()};
  VkPipelineCache cache = VK_NULL_HANDLE;
  if (vk.vkCreatePipelineCache(vk.device, &cache_info, nullptr, &cache) != VK_SUCCESS) {
    cache = VK_NULL_HANDLE;
  }

  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo width{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = vk.adapter->capabilities.subgroup_size};
  VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module,
                .pName = "main"},
      .layout = vk.layout};
  if (vk.adapter->capabilities.reports_spills) {
    info.flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;
  }
  if (!optimise) info.flags |= VK_PIPELINE_CREATE_DISABLE_OPTIMIZATION_BIT;
  if (full_subgroups && vk.adapter->pins_subgroup_size) {
    info.stage.pNext = &width;
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  }
  VkPipeline pipeline = VK_NULL_HANDLE;
  const VkResult result =
      vk.vkCreateComputePipelines(vk.device, cache, 1, &info, nullptr, &pipeline);

  size_t size = 0;
  if (result == VK_SUCCESS && cache != VK_NULL_HANDLE && driver_data.empty() &&
      vk.vkGetPipelineCacheData(vk.device, cache, &size, nullptr) == VK_SUCCESS) {
    driver_data.resize(size);
    if (vk.vkGetPipelineCacheData(vk.device, cache, &size, driver_data.data()) != VK_SUCCESS) {
      driver_data.clear();
    }
  }
  vk.vkDestroyPipelineCache(vk.device, cache, nullptr);
  vk.vkDestroyShaderModule(vk.device, module, nullptr);
  try {
    vk.verify(result, "vkCreateComputePipelines");
  } catch (const Error&) {
    vk.vkDestroyPipeline(vk.device, pipeline, nullptr);
    throw;
  }
  pipeline_ = pipeline;
}

Pipeline::~Pipeline() {
  context_->vkDestroyPipeline(context_->device, static_cast<VkPipeline>(pipeline_), nullptr);
}

std::optional<KernelStatistics> Pipeline::statistics() const {
  const Context& vk = *context_;
  if (!vk.adapter->capabilities.reports_spills) return std::nullopt;
  const VkPipelineExecutableInfoKHR kernel{.sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR,
                                           .pipeline = static_cast<VkPipeline>(pipeline_)};
  return interpret(enumerate<VkPipelineExecutableStatisticKHR>(
      [&](uint32_t* count, auto* items) {
        vk.vkGetPipelineExecutableStatisticsKHR(vk.device, &kernel, count, items);
      },
      {VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR}));
}

}  // namespace keel::gpu
