// The activations that need more than an expression. A gate is the factor by which an activation
// multiplies its input, and a slope is its derivative.
#ifndef KEEL_POINTWISE_ACTIVATIONS_GLSL
#define KEEL_POINTWISE_ACTIVATIONS_GLSL

#include "codegen/glsl/math/erf.glsl"

float relu6(float x) { return m_clamp(x, 0.0, 6.0); }

float logit(float p) { return m_log(m_div(p, 1.0 - p)); }

float sigmoid_slope(float x) {
  const float gate = m_sigmoid(x);
  return gate * (1.0 - gate);
}

float silu_slope(float x) {
  const float gate = m_sigmoid(x);
  return gate * fma(x, 1.0 - gate, 1.0);
}

// PyTorch defines both GELUs by a sum with 1, so their gates are right to within a rounding of 1,
// however small they are. GLSL's exp2 is good enough for that, and keeps them bound by memory.
float normal_cdf(float x) {
  const float size = min(abs(x), 6.0);
  const float tail = size < 6.0 ? exp2(fma(size, fit_normal_tail(size), -1.0)) : 0.0;
  return x < 0.0 ? tail : 1.0 - tail;
}

float gelu_slope(float x) {
  const float density = exp2(max(x * x * (-0.5 * M_LOG2E), -200.0)) * 0.39894228040143;
  return fma(x, density, normal_cdf(x));
}

// (1 + tanh(u)) / 2 is sigmoid(2u), and here 2u = x * (LINEAR + CUBIC * x^2).
#define GELU_LINEAR 1.59576912160573
#define GELU_CUBIC (GELU_LINEAR * 0.044715)

float gelu_tanh_gate(float x) {
  const float power = x * fma(x * x, -GELU_CUBIC * M_LOG2E, -GELU_LINEAR * M_LOG2E);
  return power < 100.0 ? 1.0 / (1.0 + exp2(max(power, -100.0))) : 0.0;
}

float gelu_tanh_slope(float x) {
  const float gate = gelu_tanh_gate(x);
  return fma(x * gate * (1.0 - gate), fma(x * x, 3.0 * GELU_CUBIC, GELU_LINEAR), gate);
}

// tanh(log(1 + e)) is n / (n + 2), with n = e * (e + 2).
float mish_gate(float x) {
  const float e = m_exp(x > 20.0 ? 20.0 : x);
  const float n = e * (e + 2.0);
  return m_div(n, n + 2.0);
}

float mish_slope(float x) {
  const float gate = mish_gate(x);
  return fma(x * m_sigmoid(x), fma(-gate, gate, 1.0), gate);
}

#endif
