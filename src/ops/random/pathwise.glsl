// How a gamma or beta sample moves with its shape, at a fixed quantile: -(dF/dshape) / density.
//
// dF/dshape is the integral of score * density over either tail. On the side where the score keeps
// its sign, and in log (gamma) or logit (beta) coordinates, the integrand is smooth and decays at
// least exponentially, which suits a double-exponential quadrature. A sample very near an end takes
// the tail at that end: the other has a long plateau and then a cliff, which the nodes would miss.
#ifndef KEEL_PATHWISE_GLSL
#define KEEL_PATHWISE_GLSL
#include "codegen/glsl/math.glsl"

// log(x) - digamma(x), for x > 0.
float digamma_shortfall(float x) {
  float shifted = x;
  float sum = 0.0;
  for (; shifted < 8.0; ++shifted) sum += 1.0 / shifted;
  const float r = 1.0 / shifted;
  return sum + m_log(x / shifted) + r * (0.5 + r * (1.0 / 12 - r * r * (1.0 / 120 - r * r / 252)));
}

// The distance from the sample at node k, and the node's weight.
const int TAIL_NODES = 150;
vec2 tail_node(int k, float width) {
  const float t = -2.8 + 0.08 * float(k);
  const float distance = width * m_exp(t - m_exp(-t));
  return vec2(distance, 0.08 * distance * (1.0 + m_exp(-t)));
}

float gamma_sample_slope(float shape, float x) {
  if (!(x > 0.0 && shape > 0.0)) return x == 0.0 ? 0.0 : NAN;
  const float score = m_log(x) - m_log(shape) + digamma_shortfall(shape);
  const float side = score < 0.0 || x < 0.02 ? -1.0 : 1.0;
  const float width = 1.0 / (abs(shape - x) + m_sqrt(x) + 0.2);
  float sum = 0.0;
  for (int k = 0; k < TAIL_NODES; ++k) {
    const vec2 node = tail_node(k, width);
    const float moved = side * node.x;
    const float log_density = shape * moved - x * m_expm1(moved);
    if (!(log_density > -30.0)) break;
    sum += node.y * (side * score + node.x) * m_exp(log_density);
  }
  return x * sum;
}

// For a beta sample, divided by 1 - x as PyTorch's Dirichlet expects.
float beta_sample_slope(float x, float shape, float total) {
  if (!(x > 0.0 && shape > 0.0 && total > shape)) return x == 0.0 ? 0.0 : NAN;
  x = min(x, 0.99999994);
  const float score =
      m_log(x) - m_log(shape / total) + digamma_shortfall(shape) - digamma_shortfall(total);
  const bool lower = max(total, 1.0) * min(x, 1.0 - x) < 0.02 ? x < 0.5 : score < 0.0;
  const float width = 1.0 / (abs(shape - total * x) + m_sqrt(total * x * (1.0 - x)) + 0.2);
  // The mass and the shape at the end of [0, 1] that the tail runs to.
  const float near = lower ? x : 1.0 - x;
  const float decay = lower ? shape : total - shape;
  float sum = 0.0;
  for (int k = 0; k < TAIL_NODES; ++k) {
    const vec2 node = tail_node(k, width);
    const float lost = near * m_expm1(-node.x);
    const float shrink =
        lost > -0.5 ? m_log1p(lost) : m_log((lower ? 1.0 - x : x) + near * m_exp(-node.x));
    const float log_density = -decay * node.x - total * shrink;
    if (!(log_density > -30.0)) break;
    const float moved = lower ? -node.x - shrink : -shrink;
    sum += node.y * (lower ? -1.0 : 1.0) * (score + moved) * m_exp(log_density);
  }
  return x * sum;
}

#endif
