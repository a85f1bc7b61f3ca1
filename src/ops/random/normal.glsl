// Box and Muller's transform: two standard normal numbers from two random words.
#include "codegen/glsl/math.glsl"
#include "ops/random/philox.glsl"

vec2 normal_pair(uvec2 words) {
  const float radius = m_sqrt(-2.0 * m_log(open_uniform(words.x)));
  const float angle = float(int(words.y)) * (M_PI / 2147483648.0);
  return radius * vec2(m_cos(angle), m_sin(angle));
}
