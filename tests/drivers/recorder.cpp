// A Vulkan layer between Keel and a driver that has no GPU. It records what the driver makes of
// each kernel, and stands in for the queue and its memory: see idle_gpu.h.
//
//   RECORDER_FOLDER     gets HASH.spv and HASH.stats for each kernel, and is also their cache
//   RECORDER_JOURNAL    gets "begin HASH LABEL" and "end HASH RESULT" around each compilation
//   RECORDER_ASSEMBLY   if set, HASH.asm is written too
#define VK_NO_PROTOTYPES
#include <unistd.h>
#include <vulkan/vk_layer.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "idle_gpu.h"

namespace {

PFN_vkGetInstanceProcAddr next_for_instance;
PFN_vkGetDeviceProcAddr next_for_device;

#define DRIVER(name) reinterpret_cast<PFN_##name>(next_for_device(device, #name))

// A kernel that does nothing, which takes the place of one that is on record already.
constexpr auto kEmptyKernel = std::to_array<uint32_t>({
    0x07230203, 0x10000, 0,  5,          0,     // the header
    0x20011,    1,                              // OpCapability Shader
    0x3000e,    0,       1,                     // OpMemoryModel Logical GLSL450
    0x5000f,    5,       1,  0x6e69616d, 0,     // OpEntryPoint GLCompute %1 "main"
    0x60010,    1,       17, 64,         1, 1,  // OpExecutionMode %1 LocalSize 64 1 1
    0x20013,    2,                              // %2 = OpTypeVoid
    0x30021,    3,       2,                     // %3 = OpTypeFunction %2
    0x50036,    2,       1,  0,          3,     // %1 = OpFunction
    0x200f8,    4,                              // OpLabel
    0x100fd,    0x10038,                        // OpReturn, OpFunctionEnd
});

// Keel makes a module and then its pipeline on one thread.
thread_local std::vector<uint32_t> last_module;

std::string_view bytes_of(std::span<const uint32_t> words) {
  return {reinterpret_cast<const char*>(words.data()), words.size_bytes()};
}

std::string label_of(std::span<const uint32_t> spirv) {
  constexpr size_t kHeaderWords = 5;
  constexpr uint32_t kOpString = 7;
  for (size_t at = kHeaderWords; at < spirv.size(); at += spirv[at] >> 16U) {
    if ((spirv[at] & 0xffffU) == kOpString) return reinterpret_cast<const char*>(&spirv[at + 2]);
  }
  return "unlabelled";
}

void note(const std::string& line) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  std::ofstream(std::getenv("RECORDER_JOURNAL"), std::ios::app) << line + '\n';
}

// Other runs may be reading the folder.
void store(const std::string& path, std::string_view text) {
  const std::string draft = path + std::to_string(gettid());
  std::ofstream(draft) << text;
  std::filesystem::rename(draft, path);
}

template <class Item, class Query>
std::vector<Item> list(VkStructureType type, Query query) {
  uint32_t count = 0;
  query(&count, static_cast<Item*>(nullptr));
  std::vector<Item> items(count, Item{type});
  query(&count, items.data());
  return items;
}

// Lines of a value and its name.
std::string statistics_of(VkDevice device, VkPipeline pipeline) {
  const VkPipelineInfoKHR whole{VK_STRUCTURE_TYPE_PIPELINE_INFO_KHR, nullptr, pipeline};
  const auto parts = list<VkPipelineExecutablePropertiesKHR>(
      VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_PROPERTIES_KHR, [&](uint32_t* count, auto* items) {
        DRIVER(vkGetPipelineExecutablePropertiesKHR)(device, &whole, count, items);
      });
  std::string text = std::to_string(parts.at(0).subgroupSize) + " Lanes\n";
  const VkPipelineExecutableInfoKHR part{VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, nullptr,
                                         pipeline};
  const auto statistics = list<VkPipelineExecutableStatisticKHR>(
      VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR, [&](uint32_t* count, auto* items) {
        DRIVER(vkGetPipelineExecutableStatisticsKHR)(device, &part, count, items);
      });
  for (const auto& each : statistics) {
    if (each.format == VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_INT64_KHR ||
        each.format == VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR) {
      text += std::to_string(each.value.u64) + ' ' + each.name + '\n';
    }
  }
  return text;
}

// The last of the compiler's stages that the driver shows.
std::string assembly_of(VkDevice device, VkPipeline pipeline) {
  const VkPipelineExecutableInfoKHR part{VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, nullptr,
                                         pipeline};
  const auto query = [&](uint32_t* count, auto* items) {
    DRIVER(vkGetPipelineExecutableInternalRepresentationsKHR)(device, &part, count, items);
  };
  auto stages = list<VkPipelineExecutableInternalRepresentationKHR>(
      VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INTERNAL_REPRESENTATION_KHR, query);
  if (stages.empty()) return {};
  std::vector<char> text(stages.back().dataSize + 1);
  stages.back().pData = text.data();
  auto count = static_cast<uint32_t>(stages.size());
  query(&count, stages.data());
  return text.data();
}

// Apple's driver shows no stages, but can be made to print them.
void printing_to(const std::string& path, const std::function<void()>& action) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (std::freopen(path.c_str(), "w", stdout) == nullptr) std::abort();
  action();
  if (std::freopen("/dev/null", "w", stdout) == nullptr) std::abort();
}

VkResult create_module(VkDevice device, const VkShaderModuleCreateInfo* info,
                       const VkAllocationCallbacks* allocator, VkShaderModule* module) {
  last_module.assign(info->pCode, info->pCode + (info->codeSize / sizeof(uint32_t)));
  return DRIVER(vkCreateShaderModule)(device, info, allocator, module);
}

VkResult create_empty_pipeline(VkDevice device, VkComputePipelineCreateInfo info,
                               VkPipeline* pipeline) {
  const VkShaderModuleCreateInfo empty{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                       .codeSize = sizeof(kEmptyKernel),
                                       .pCode = kEmptyKernel.data()};
  DRIVER(vkCreateShaderModule)(device, &empty, nullptr, &info.stage.module);
  const VkResult result =
      DRIVER(vkCreateComputePipelines)(device, VK_NULL_HANDLE, 1, &info, nullptr, pipeline);
  DRIVER(vkDestroyShaderModule)(device, info.stage.module, nullptr);
  return result;
}

VkResult compile(VkDevice device, VkComputePipelineCreateInfo info, const std::string& path,
                 VkPipeline* pipeline) {
  const bool assembly = std::getenv("RECORDER_ASSEMBLY") != nullptr;
  // Keel chooses its tiles by the statistics of a probe, so that must be the real one.
  if (std::filesystem::exists(path + (assembly ? ".asm" : ".stats")) &&
      label_of(last_module).find("probe") == std::string::npos) {
    return create_empty_pipeline(device, info, pipeline);
  }
  store(path + ".spv", bytes_of(last_module));
  if (assembly) info.flags |= VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR;
  VkResult result = VK_SUCCESS;
  const auto create = [&] {
    result = DRIVER(vkCreateComputePipelines)(device, VK_NULL_HANDLE, 1, &info, nullptr, pipeline);
  };
  const bool prints_assembly = assembly && std::getenv("AGX_MESA_DEBUG") != nullptr;
  prints_assembly ? printing_to(path + ".asm", create) : create();
  if (result != VK_SUCCESS) return result;
  store(path + ".stats", statistics_of(device, *pipeline));
  if (assembly && !prints_assembly) store(path + ".asm", assembly_of(device, *pipeline));
  return result;
}

VkResult create_pipeline(VkDevice device, VkPipelineCache /*cache*/, uint32_t /*count*/,
                         const VkComputePipelineCreateInfo* info,
                         const VkAllocationCallbacks* /*allocator*/, VkPipeline* pipeline) {
  const auto* pinned =
      static_cast<const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo*>(info->stage.pNext);
  const std::string hash = std::to_string(std::hash<std::string_view>()(bytes_of(last_module)) +
                                          (pinned != nullptr ? pinned->requiredSubgroupSize : 0));
  const std::string label = label_of(last_module);
  note("begin " + hash + ' ' + label);
  const VkResult result =
      compile(device, *info, std::getenv("RECORDER_FOLDER") + ('/' + hash), pipeline);
  note("end " + hash + ' ' + std::to_string(result));
  if (result == VK_SUCCESS) idle_gpu::introduce(*pipeline, label);
  return result;
}

// Takes this layer's link off the loader's chain.
template <class Link>
auto* take_link(const void* chain, VkStructureType type) {
  auto* link = static_cast<Link*>(const_cast<void*>(chain));
  while (link->sType != type || link->function != VK_LAYER_LINK_INFO) {
    chain = link->pNext;
    link = static_cast<Link*>(const_cast<void*>(chain));
  }
  auto* own = link->u.pLayerInfo;
  link->u.pLayerInfo = own->pNext;
  return own;
}

VkResult create_instance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator,
                         VkInstance* instance) {
  next_for_instance = take_link<VkLayerInstanceCreateInfo>(
                          info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO)
                          ->pfnNextGetInstanceProcAddr;
  const auto create = next_for_instance(VK_NULL_HANDLE, "vkCreateInstance");
  return reinterpret_cast<PFN_vkCreateInstance>(create)(info, allocator, instance);
}

VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                       const VkAllocationCallbacks* allocator, VkDevice* device) {
  next_for_device =
      take_link<VkLayerDeviceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO)
          ->pfnNextGetDeviceProcAddr;
  const auto create = next_for_instance(VK_NULL_HANDLE, "vkCreateDevice");
  return reinterpret_cast<PFN_vkCreateDevice>(create)(physical, info, allocator, device);
}

PFN_vkVoidFunction find_for_device(VkDevice device, const char* name) {
  static const idle_gpu::Functions kOwn{HOOK(vkGetDeviceProcAddr, find_for_device),
                                        HOOK(vkCreateShaderModule, create_module),
                                        HOOK(vkCreateComputePipelines, create_pipeline)};
  if (kOwn.contains(name)) return kOwn.at(name);
  if (idle_gpu::kFunctions.contains(name)) return idle_gpu::kFunctions.at(name);
  return next_for_device(device, name);
}

PFN_vkGetPhysicalDeviceMemoryProperties2 next_describe_memory = nullptr;

// An APU's made-up memory is too small for the cases.
void describe_memory(VkPhysicalDevice physical, VkPhysicalDeviceMemoryProperties2* properties) {
  constexpr VkDeviceSize kHeapBytes = VkDeviceSize{16} << 30U;
  next_describe_memory(physical, properties);
  auto* budget = static_cast<VkPhysicalDeviceMemoryBudgetPropertiesEXT*>(properties->pNext);
  for (uint32_t heap = 0; heap < properties->memoryProperties.memoryHeapCount; ++heap) {
    properties->memoryProperties.memoryHeaps[heap].size = kHeapBytes;
    if (budget != nullptr) budget->heapBudget[heap] = kHeapBytes;
  }
}

PFN_vkVoidFunction find_for_instance(VkInstance instance, const char* name) {
  static const idle_gpu::Functions kOwn{
      HOOK(vkGetInstanceProcAddr, find_for_instance), HOOK(vkGetDeviceProcAddr, find_for_device),
      HOOK(vkCreateInstance, create_instance), HOOK(vkCreateDevice, create_device)};
  if (kOwn.contains(name)) return kOwn.at(name);
  const PFN_vkVoidFunction next = next_for_instance(instance, name);
  if (std::string_view(name) != "vkGetPhysicalDeviceMemoryProperties2") return next;
  next_describe_memory = reinterpret_cast<PFN_vkGetPhysicalDeviceMemoryProperties2>(next);
  return reinterpret_cast<PFN_vkVoidFunction>(describe_memory);
}

}  // namespace

VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface* pVersionStruct) {
  pVersionStruct->loaderLayerInterfaceVersion = 2;
  pVersionStruct->pfnGetInstanceProcAddr = find_for_instance;
  pVersionStruct->pfnGetDeviceProcAddr = find_for_device;
  pVersionStruct->pfnGetPhysicalDeviceProcAddr = nullptr;
  return VK_SUCCESS;
}
