// Comes before every shader. The compiler has already defined:
//   WORKGROUP_SIZE     the number of threads, all along x
//   HAS_SUBGROUPS      1 if the workgroup is made of full subgroups of SUBGROUP_SIZE threads
//   EMULATES_SUBGROUPS 1 if those are made of shared memory, in tests
//   HAS_FLOAT16        1 if the hardware converts fp16 exactly as the CPU does
//   HAS_FLOAT64        1 if `precise` sums and products of normal doubles are IEEE's
//   HAS_FUSED_FMA      1 if fma() rounds once
//   IS_SOFTWARE        1 if the driver runs on the CPU
//
// A shader declares `struct Args`, includes "codegen/glsl/arguments.glsl", and defines
// `void run(uint group)`. Float arithmetic is never contracted or reordered: write fma() to get
// one.

#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_control_flow_attributes : require
#if HAS_FLOAT16
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif
#if HAS_SUBGROUPS && !EMULATES_SUBGROUPS
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#extension GL_KHR_shader_subgroup_vote : require
#endif

layout(local_size_x = WORKGROUP_SIZE) in;

#if HAS_SUBGROUPS && EMULATES_SUBGROUPS
#include "codegen/glsl/emulated_subgroups.glsl"
#endif

#define Address uint64_t

// This thread's index in its workgroup. With subgroups, lane l of subgroup s is s * size + l.
#if HAS_SUBGROUPS
#define THREAD (gl_SubgroupID * SUBGROUP_SIZE + gl_SubgroupInvocationID)
#else
#define THREAD gl_LocalInvocationID.x
#endif

#define INF uintBitsToFloat(0x7f800000u)
#define NAN uintBitsToFloat(0x7fc00000u)

#define PASTE_(a, b) a##b
#define PASTE(a, b) PASTE_(a, b)

// Zero, but the driver cannot know it: XOR with it stops a value from being optimised through.
uint opaque_zero;

#include "codegen/glsl/dtypes.glsl"
#include "codegen/glsl/indexing.glsl"
