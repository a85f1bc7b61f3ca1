#include "codegen/compiler.h"

#include <algorithm>
#include <array>

#include "codegen/glslang.h"
#include "codegen/spirv.h"
#include "codegen/unroll.h"
#include "codegen/vetting/crashes.h"
#include "support/arithmetic.h"
#include "support/log.h"
#include "support/os/stack.h"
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
bool offers(uint32_t needed, const gpu::Capabilities& device) {
  // Shader, Int64, Int16, 16-bit storage, 8-bit storage and addresses.
  constexpr std::array kAlways{1U, 11U, 22U, 4433U, 4448U, 5347U};
  if (needed == capability::kFloat16) return device.float16_arithmetic;
  if (needed >= capability::kSubgroups && needed <= capability::kLastSubgroupOperation) {
    return device.subgroups;
  }
  return std::ranges::find(kAlways, needed) != kAlways.end();
}

std::vector<uint32_t> translate(const Kernel& kernel, const std::string& source,
                                const gpu::Capabilities& device) {
  std::vector<uint32_t> spirv;
  try {
    spirv = make_exact(compile_glsl(source, device.spirv_minor), device);
  } catch (const Error& error) {
    throw Error("keel: kernel '{}' does not compile:\n{}", kernel.name, error.what());
  }
  if (device.translates_to_cpp) spirv = unroll_loops(without_names(spirv));
  label(spirv, kernel.name);
  return spirv;
}

std::shared_ptr<gpu::Pipeline> create(const Kernel& kernel, Binary& binary, bool optimise,
                                      const gpu::Device& device) {
  // What the driver stored may be what it crashed on.
  if (!optimise) binary.driver_data.clear();
  try {
    return std::make_shared<gpu::Pipeline>(device.context(), binary.spirv,
                                           has_subgroups(kernel, device.capabilities()),
                                           binary.driver_data, optimise);
  } catch (const DeviceLost&) {
    throw;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    throw Error("{}\n{} was compiling the kernel '{}'.", error.what(), device.capabilities().driver,
                kernel.name);
  }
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
      "#define HAS_FLOAT64 {:d}\n"
      "#define HAS_FUSED_FMA {:d}\n"
      "#define IS_SOFTWARE {:d}\n"
      "#define ARGS_IN_TABLE {:d}\n"
      "#include \"codegen/glsl/prelude.glsl\"\n"
      "#line 1\n"
      "{}",
      kernel.workgroup_size, has_subgroups(kernel, device), device.subgroup_size,
      device.emulates_subgroups, device.float16, device.float64, device.fused_multiply_add,
      device.on_cpu, passing == Passing::Table, kernel.source);
}

std::shared_ptr<gpu::Pipeline> compile(const Kernel& kernel, Passing passing, size_t argument_bytes,
                                       const gpu::Device& device, DiskCache& cache) {
  const double start = now_seconds();
  const gpu::Capabilities& can = device.capabilities();
  const std::string source = assemble(kernel, passing, can);
  const std::string key =
      fmt::format("{} {} {} {} {} {}\n{}", device.identity(), kPassesVersion, can.fence_arithmetic,
                  can.translates_to_cpp, can.preserves_denormals, can.preserves_half_denormals,
                  compiler_input(source));
  std::optional<Binary> binary = cache.load(key);
  const bool cached = binary.has_value();
  std::shared_ptr<gpu::Pipeline> pipeline;
  with_large_stack([&] {
    if (!cached) binary = Binary{.spirv = translate(kernel, source, can)};
    check_limits(kernel, inspect(binary->spirv), argument_bytes, can);
    Crashes(device, cache).guard(kernel.name, binary->spirv, [&](bool optimise) {
      pipeline = create(kernel, *binary, optimise, device);
    });
  });
  if (!cached) cache.store(key, *binary);
  log(LogLevel::Submissions, "{} '{}' in {:.0f} ms", cached ? "loaded" : "compiled", kernel.name,
      (now_seconds() - start) * 1e3);
  return pipeline;
}

std::string diagnose(const Kernel& kernel, const gpu::Capabilities& device) {
  try {
    KernelFacts facts;
    with_large_stack([&] {
      facts = inspect(compile_glsl(assemble(kernel, Passing::Table, device), device.spirv_minor));
    });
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
