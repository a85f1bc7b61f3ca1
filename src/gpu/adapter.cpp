#include "gpu/adapter.h"

#include <fmt/format.h>

#include <algorithm>

#include "gpu/emulation.h"
#include "gpu/quirks.h"
#include "support/overrides.h"

namespace keel::gpu {
namespace {

// Half of what a tensor's data pointer can count.
constexpr VkDeviceSize kLargestBuffer = VkDeviceSize{1} << 36U;

// Drivers round such a buffer up to their pages, which are no larger than this.
constexpr int64_t kPieceAlignment = int64_t{2} << 20U;

template <class Head, class Link>
void chain(Head& head, Link& link) {
  link.pNext = head.pNext;
  head.pNext = &link;
}

}  // namespace

Adapter::Adapter(const Instance& instance, VkPhysicalDevice physical, const Settings& settings)
    : handle(physical) {
  instance.vkGetPhysicalDeviceProperties(handle, &properties);
  capabilities.name = properties.deviceName;
  if (properties.apiVersion < VK_API_VERSION_1_2) {
    missing = "Vulkan 1.2";
    return;
  }
  offered_ = enumerate<VkExtensionProperties>([&](uint32_t* count, auto* items) {
    instance.vkEnumerateDeviceExtensionProperties(handle, nullptr, count, items);
  });
  enable("VK_KHR_portability_subset");
  enable(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  read_features(instance);
  read_properties(instance);
  read_matrices(instance);
  read_queues_and_memory(instance);
  if (std::string newer = needed_update(*this); !newer.empty()) missing = std::move(newer);
  apply_quirks(*this);
  if (settings.emulate_apple) emulate_mac(*this);
  emulate_subgroups(*this);
  largest_allocation = capabilities.max_allocation_bytes;
  if (!missing.empty() || settings.emulate_apple) return;
  plan_copies();
  plan_large_buffers();
}

bool Adapter::enable(const char* extension) {
  if (has_extension(extension)) extensions.push_back(extension);
  return has_extension(extension);
}

void Adapter::read_features(const Instance& instance) {
  chain(features_, v11_);
  chain(features_, v12_);
  if (properties.apiVersion >= VK_API_VERSION_1_3) chain(features_, v13_);
  if (enable(VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME)) chain(features_, statistics_);
#ifdef KEEL_MATRIX_CORES
  if (enable(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME)) chain(features_, matrix_);
  if (enable(VK_NV_COOPERATIVE_MATRIX_2_EXTENSION_NAME)) chain(features_, matrix2_);
  if (enable(VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME)) chain(features_, bfloat16_);
#endif
  instance.vkGetPhysicalDeviceFeatures2(handle, &features_);

  binds_pieces_ = features_.features.sparseBinding;

  // Everything offered is enabled, except what slows every kernel or every allocation.
  features_.features = {.shaderFloat64 = features_.features.shaderFloat64,
                        .shaderInt64 = features_.features.shaderInt64,
                        .shaderInt16 = features_.features.shaderInt16};
  v12_.bufferDeviceAddressCaptureReplay = VK_FALSE;
  v12_.bufferDeviceAddressMultiDevice = VK_FALSE;
  v11_.protectedMemory = VK_FALSE;
  v13_.robustImageAccess = VK_FALSE;
#ifdef KEEL_MATRIX_CORES
  matrix_.cooperativeMatrixRobustBufferAccess = VK_FALSE;
#endif

  const auto require = [&](bool present, const char* name) {
    if (!present) missing += (missing.empty() ? "" : ", ") + std::string(name);
  };
  require(features_.features.shaderInt64, "shaderInt64");
  require(v11_.storageBuffer16BitAccess, "storageBuffer16BitAccess");
  require(v12_.storageBuffer8BitAccess, "storageBuffer8BitAccess");
  require(v12_.bufferDeviceAddress, "bufferDeviceAddress");
  require(v12_.scalarBlockLayout, "scalarBlockLayout");
  require(v12_.timelineSemaphore, "timelineSemaphore");
  require(properties.limits.maxComputeWorkGroupInvocations >= 256, "workgroups of 256 threads");
}

void Adapter::read_properties(const Instance& instance) {
  VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceVulkan11Properties v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
  VkPhysicalDeviceVulkan12Properties v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceVulkan13Properties v13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV multiprocessors{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderCoreProperties2AMD cores{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
  VkPhysicalDeviceShaderCorePropertiesAMD core{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_AMD};
  VkPhysicalDevicePCIBusInfoPropertiesEXT pci{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT};
  const bool on_pci = has_extension(VK_EXT_PCI_BUS_INFO_EXTENSION_NAME);
  if (on_pci) chain(all, pci);
  chain(all, v11);
  chain(all, v12);
  if (properties.apiVersion >= VK_API_VERSION_1_3) chain(all, v13);
  if (has_extension(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) chain(all, multiprocessors);
  if (has_extension(VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME)) chain(all, cores);
  if (has_extension(VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME)) chain(all, core);
  instance.vkGetPhysicalDeviceProperties2(handle, &all);

  Capabilities& can = capabilities;
  const VkPhysicalDeviceLimits& limits = properties.limits;
  driver_id = v12.driverID;
  listing = {driver_id, properties.vendorID, properties.deviceType, std::to_array(v11.deviceUUID)};
  if (on_pci) listing.pci = std::array{pci.pciDomain, pci.pciBus, pci.pciDevice, pci.pciFunction};
  can.driver = fmt::format("{} {}", v12.driverName, v12.driverInfo);
  can.software = can.on_cpu = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
  can.unified_memory = properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  can.spirv_minor = v13_.maintenance4 ? 6 : 5;
  largest_buffer_ = std::min({v13.maxBufferSize, limits.sparseAddressSpaceSize, kLargestBuffer});
  VkDeviceSize largest = std::min(v11.maxMemoryAllocationSize, kLargestBuffer);
  if (v13.maxBufferSize != 0) largest = std::min(largest, v13.maxBufferSize);
  can.max_allocation_bytes = static_cast<int64_t>(largest);
  can.max_allocations = limits.maxMemoryAllocationCount;
  can.max_push_bytes = std::min(limits.maxPushConstantsSize, 256U);
  can.max_shared_bytes = limits.maxComputeSharedMemorySize;
  can.max_workgroup_size =
      std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]);
  can.max_groups = limits.maxComputeWorkGroupCount[0];
  can.compute_units = std::max(multiprocessors.shaderSMCount, cores.activeComputeUnitCount);
  can.reports_spills = statistics_.pipelineExecutableInfo;
  registers_per_lane = core.vgprsPerSimd;

  constexpr VkSubgroupFeatureFlags kOperations =
      VK_SUBGROUP_FEATURE_ARITHMETIC_BIT | VK_SUBGROUP_FEATURE_BALLOT_BIT |
      VK_SUBGROUP_FEATURE_SHUFFLE_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_RELATIVE_BIT |
      VK_SUBGROUP_FEATURE_VOTE_BIT;
  pins_subgroup_size = v13_.subgroupSizeControl && v13_.computeFullSubgroups &&
                       (v13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
  narrowest_subgroup = v13.minSubgroupSize;
  widest_subgroup = v13.maxSubgroupSize;
  most_subgroups = v13.maxComputeWorkgroupSubgroups;
  const bool one_size =
      v13.minSubgroupSize == v11.subgroupSize && v13.maxSubgroupSize == v11.subgroupSize;
  can.subgroup_size = v11.subgroupSize;
  can.subgroups = (pins_subgroup_size || one_size) && v11.subgroupSize >= 4 &&
                  v11.subgroupSize <= 64 &&
                  (v11.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
                  (v11.subgroupSupportedOperations & kOperations) == kOperations;

  can.preserves_special_values = v12.shaderSignedZeroInfNanPreserveFloat32;
  can.rounds_to_nearest = v12.shaderRoundingModeRTEFloat32;
  can.preserves_denormals = v12.shaderDenormPreserveFloat32;
  can.preserves_half_denormals = v12.shaderDenormPreserveFloat16;
  const bool denormals_independent =
      v12.denormBehaviorIndependence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE;
  can.float16_arithmetic = v12_.shaderFloat16;
  can.float16 = can.float16_arithmetic && can.rounds_to_nearest &&
                v12.shaderRoundingModeRTEFloat16 && can.preserves_half_denormals &&
                v12.shaderSignedZeroInfNanPreserveFloat16 &&
                (can.preserves_denormals || denormals_independent);
  can.preserves_double_denormals = v12.shaderDenormPreserveFloat64;
  can.float64 = features_.features.shaderFloat64 && can.rounds_to_nearest &&
                v12.shaderRoundingModeRTEFloat64 && v12.shaderSignedZeroInfNanPreserveFloat64 &&
                (can.preserves_denormals || denormals_independent);
}

void Adapter::read_matrices([[maybe_unused]] const Instance& instance) {
#ifdef KEEL_MATRIX_CORES
  if (!matrix_.cooperativeMatrix || !capabilities.subgroups || !v12_.vulkanMemoryModel) return;
  const auto list_shapes = reinterpret_cast<PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR>(
      instance.function("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  const auto shapes = enumerate<VkCooperativeMatrixPropertiesKHR>(
      [&](uint32_t* count, auto* items) { list_shapes(handle, count, items); },
      {VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR});
  for (const VkCooperativeMatrixPropertiesKHR& shape : shapes) {
    const bool half = shape.AType == VK_COMPONENT_TYPE_FLOAT16_KHR && v12_.shaderFloat16;
    const bool brain =
        shape.AType == VK_COMPONENT_TYPE_BFLOAT16_KHR && bfloat16_.shaderBFloat16CooperativeMatrix;
    if ((half || brain) && shape.BType == shape.AType && shape.scope == VK_SCOPE_SUBGROUP_KHR &&
        shape.CType == VK_COMPONENT_TYPE_FLOAT32_KHR && shape.ResultType == shape.CType) {
      capabilities.matrix_shapes.push_back(
          {half ? DType::F16 : DType::BF16, shape.MSize, shape.NSize, shape.KSize});
    }
  }
  std::ranges::stable_sort(capabilities.matrix_shapes, std::greater(),
                           [](const MatrixShape& shape) { return shape.m * shape.n * shape.k; });

  capabilities.workgroup_matrices =
      matrix2_.cooperativeMatrixWorkgroupScope && matrix2_.cooperativeMatrixFlexibleDimensions &&
      matrix2_.cooperativeMatrixReductions && matrix2_.cooperativeMatrixConversions &&
      matrix2_.cooperativeMatrixPerElementOperations &&
      matrix2_.cooperativeMatrixTensorAddressing && matrix2_.cooperativeMatrixBlockLoads;
  capabilities.workgroup_matrices_bf16 =
      capabilities.workgroup_matrices && capabilities.matrix_shape(DType::BF16) != nullptr;
#endif
}

void Adapter::read_queues_and_memory(const Instance& instance) {
  families_ = enumerate<VkQueueFamilyProperties>([&](uint32_t* count, auto* items) {
    instance.vkGetPhysicalDeviceQueueFamilyProperties(handle, count, items);
  });
  const std::optional<QueuePlan> plan = QueuePlan::for_kernels(families_);
  if (!plan) {
    missing = "a compute queue";
    return;
  }
  queues = *plan;
  if (v12_.hostQueryReset) timestamp_bits = families_[queues.compute.family].timestampValidBits;

  VkPhysicalDeviceMemoryProperties2 memory{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
  instance.vkGetPhysicalDeviceMemoryProperties2(handle, &memory);
  heaps = Heaps(memory.memoryProperties, capabilities.unified_memory);
  capabilities.memory_bytes = heaps.total_bytes();
}

void Adapter::plan_copies() {
  // On unified memory a copy is no slower for the kernels' own queue than for another.
  if (overridable("device.side_copies", capabilities.unified_memory ? 0 : 1) == 0) return;
  queues.add_copying(families_);
  // Tests run the same commands in order, where there is only one queue.
  if (!queues.inbound && overridable("device.side_copies", 0) != 0) {
    queues.inbound = queues.outbound = queues.compute;
  }
}

void Adapter::plan_large_buffers() {
  largest_allocation = overridable("device.allocation_bytes", largest_allocation);
  capabilities.max_allocation_bytes = largest_allocation;
  const auto largest = static_cast<int64_t>(largest_buffer_);
  // Some drivers bound their buffers as they do their allocations, give or take a page.
  if (!binds_pieces_ || largest < largest_allocation + (largest_allocation / 2)) return;
  queues.add_binding(families_);
  if (!queues.binding) return;
  features_.features.sparseBinding = VK_TRUE;
  capabilities.max_allocation_bytes = largest / kPieceAlignment * kPieceAlignment;
}

}  // namespace keel::gpu
