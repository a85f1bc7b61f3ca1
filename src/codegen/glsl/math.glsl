// Keel's math library. Shaders call these, never GLSL's own functions of the same names, whose
// error and special values Vulkan leaves open. docs/internals/kernels/math.md has the measured
// errors.
//
//   m_div m_sqrt m_rsqrt m_max m_min m_copysign
//   m_exp m_exp2 m_expm1 m_tanh m_sigmoid m_log m_log2 m_log10 m_log1p m_pow m_sin m_cos m_tan
//
// Rarer functions have files of their own in math/.
#ifndef KEEL_MATH_GLSL
#define KEEL_MATH_GLSL

#include "codegen/glsl/math/basic.glsl"
#include "codegen/glsl/math/fits/common.glsl"

#include "codegen/glsl/math/exponential.glsl"
#include "codegen/glsl/math/logarithm.glsl"
#include "codegen/glsl/math/trigonometric.glsl"

#include "codegen/glsl/math/power.glsl"

#endif
