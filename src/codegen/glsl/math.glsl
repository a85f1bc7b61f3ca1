// Keel's math library. Shaders call these, never GLSL's own functions of the same names, whose
// error and special values Vulkan leaves open.
#ifndef KEEL_MATH_GLSL
#define KEEL_MATH_GLSL

float m_div(float a, float b) { return a / b; }
float m_sqrt(float x) { return sqrt(x); }
float m_rsqrt(float x) { return inversesqrt(x); }
float m_exp(float x) { return exp(x); }
float m_exp2(float x) { return exp2(x); }
float m_log(float x) { return log(x); }
float m_log1p(float x) { return log(1.0 + x); }
float m_sin(float x) { return sin(x); }
float m_cos(float x) { return cos(x); }
float m_pow(float a, float b) { return pow(a, b); }
float m_tanh(float x) { return tanh(x); }
float m_max(float a, float b) { return a > b || isnan(a) ? a : b; }
float m_min(float a, float b) { return a < b || isnan(a) ? a : b; }

#endif
