// Mean and variance by Welford's method. A sum of squares would lose the variance of values that
// lie far from zero. Moments are (count, mean, sum of squared deviations).

// The quotients only weigh a correction, so GLSL's inexact division will do. The first element
// becomes the mean exactly, which keeps the variance of equal values at zero.
vec3 moments_with(vec3 total, float value, Site site) {
  // Where no element is ever skipped, the four accumulators can share one division.
  const float count = VECTOR != 0 || COLUMNS != 0 ? float(site.ordinal + 1) : total.x + 1.0;
  const float delta = value - total.y;
  const float mean = fma(delta, count == 1.0 ? 1.0 : 1.0 / count, total.y);
  return vec3(count, mean, fma(delta, value - mean, total.z));
}

vec3 merged_moments(vec3 a, vec3 b) {
  const float count = a.x + b.x;
  const float delta = b.y - a.y;
  const float shift = delta * (b.x / count);
  const vec3 both = vec3(count, a.y + shift, fma(delta, shift * a.x, a.z + b.z));
  return a.x == 0.0 ? b : b.x == 0.0 ? a : both;
}
