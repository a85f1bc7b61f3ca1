// One part of the self-test, chosen by a define. Each thread that is satisfied stores its index
// plus one. Inputs depend on opaque_zero, so that the driver must compute with them when the kernel
// runs.

#ifdef MATRICES
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#if OPERATIONS
#extension GL_NV_cooperative_matrix2 : require
#endif
#if IS_BFLOAT(IN)
#extension GL_EXT_bfloat16 : require
#define Half bfloat16_t
#else
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#define Half float16_t
#endif
#endif

struct Args {
  Address verdicts;
  Address relay;
  uint question;
};
#include "codegen/glsl/arguments.glsl"

#if defined(ARITHMETIC)
#include "codegen/vetting/arithmetic.glsl"
#elif defined(HALVES)
#include "codegen/vetting/halves.glsl"
#elif defined(DOUBLES)
#include "codegen/vetting/doubles.glsl"
#elif defined(SUBGROUPS)
#include "codegen/vetting/subgroups.glsl"
#elif defined(MATRICES)
#include "codegen/vetting/matrices.glsl"
#else
#include "codegen/vetting/relay.glsl"
#endif

void run(uint group) {
  if (is_right(group)) store_i32(args.verdicts, THREAD, int(THREAD) + 1);
}
