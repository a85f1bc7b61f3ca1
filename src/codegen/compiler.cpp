#include "codegen/compiler.h"

#include <algorithm>
#include <array>

#include "codegen/glslang.h"
#include "codegen/spirv.h"
#include "support/arithmetic.h"
#include "support/log.h"
#include "support/os/system.h"

namespace keel::codegen {
namespace {

bool has_subgroups(const Kernel& kernel, const gpu::Capabilities& device) {
  return device.subgroups && kernel.workgroup_size % device.subgroup_size == 0;
}

void check_limits(const Kernel& kernel, const KernelFacts& facts, size_t argument_bytes,
                  const gpu::Capabilities& device) {
  if (round_up(facts.argument_bytes, 8) != round_up(argument_bytes, 8)) {
    throw Error("keel: kernel '{}' takes {} bytes of arguments, but was given {}", kernel.name,
                facts.argument_bytes, argument_bytes);
  }
  if (kernel.workgroup_size > device.max_workgroup_size ||
      (facts.shared_bytes > device.max_shared_bytes && !device.emulates_subgroups)) {
    throw Error(
        "keel: kernel '{}' needs {} threads and {} bytes of shared memory, but the device allows "
        "{} and {}",
        kernel.name, kernel.workgroup_size, facts.shared_bytes, device.max_workgroup_size,
        device.max_shared_bytes);
  }
}

// By their numbers in the SPIR-V specification.
bool offers(uint32_t capability, const gpu::Capabilities& device) {
  // Shader, Int64, Int16, 16-bit storage, 8-bit storage and addresses.
  constexpr std::array kAlways{1U, 11U, 22U, 4433U, 4448U, 5347U};
  constexpr uint32_t kFloat16 = 9;
  constexpr uint32_t kFirstSubgroup = 61;
  constexpr uint32_t kLastSubgroup = 66;
  if (capability == kFloat16) return device.float16_arithmetic;
  if (capability >= kFirstSubgroup && capability <= kLastSubgroup) return device.subgroups;
  return std::ranges::find(kAlways, capability) != kAlways.end();
}

}  // namespace

std::string assemble(const Kernel& kernel, Passing passing, const gpu::Capabilities& device) {
  return fmt::format(
      "#version 460\n"
      "#extension GL_GOOGLE_include_directive : require\n"
      "#define WORKGROUP_SIZE {}\n"
      "#define HAS_SUBGROUPS {:d}\n"
      "#define SUBGROUP_SIZE {}\n"
      "#define EMULATES_SUBGROUPS {:d}\n"
      "#define HAS_FLOAT16 {:d}\n"
      "#define HAS_FUSED_FMA {:d}\n"
      "#define IS_SOFTWARE {:d}\n"
      "#define ARGS_IN_TABLE {:d}\n"
      "#include \"codegen/glsl/prelude.glsl\"\n"
      "#line 1\n"
      "{}",
      kernel.workgroup_size, has_subgroups(kernel, device), device.subgroup_size,
      device.emulates_subgroups, device.float16, device.fused_multiply_add, device.on_cpu,
      passing == Passing::Table, kernel.source);
}

std::shared_ptr<gpu::Pipeline> compile(const Kernel& kernel, Passing passing, size_t argument_bytes,
                                       const gpu::Device& device, DiskCache& cache) {
  const double start = now_seconds();
  const gpu::Capabilities& can = device.capabilities();
  const std::string source = assemble(kernel, passing, can);
  const std::string key = fmt::format("{} {} {}\n{}", device.identity(), kExactPassVersion,
                                      can.fence_arithmetic, compiler_input(source));
  std::optional<Binary> binary = cache.load(key);
  const bool cached = binary.has_value();
  if (!cached) {
    try {
      binary = Binary{.spirv = make_exact(compile_glsl(source, can.spirv_minor), can)};
      label(binary->spirv, kernel.name);
    } catch (const Error& error) {
      throw Error("keel: kernel '{}' does not compile:\n{}", kernel.name, error.what());
    }
  }
  check_limits(kernel, inspect(binary->spirv), argument_bytes, can);
  auto pipeline = std::make_shared<gpu::Pipeline>(device.context(), binary->spirv,
                                                  has_subgroups(kernel, can), binary->driver_data);
  if (!cached) cache.store(key, *binary);
  log(LogLevel::Submissions, "{} '{}' in {:.0f} ms", cached ? "loaded" : "compiled", kernel.name,
      (now_seconds() - start) * 1e3);
  return pipeline;
}

std::string diagnose(const Kernel& kernel, const gpu::Capabilities& device) {
  try {
    const KernelFacts facts =
        inspect(compile_glsl(assemble(kernel, Passing::Table, device), device.spirv_minor));
    check_limits(kernel, facts, facts.argument_bytes, device);
    if (facts.has_descriptors) return "images and samplers are not supported";
    for (const uint32_t capability : facts.capabilities) {
      if (offers(capability, device)) continue;
      return fmt::format(
          "it needs SPIR-V capability {}, which Keel does not offer on {}. The usual causes are "
          "double, atomics on floats or 64-bit integers, and arithmetic on 8-bit types",
          capability, device.name);
    }
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

}  // namespace keel::codegen
