// Keys' cubic convolution kernel, whose slope at 1 is `a`, and its derivative.

float cubic(float x, float a) {
  x = abs(x);
  if (x <= 1.0) return ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0;
  return x < 2.0 ? a * (x - 1.0) * (x - 2.0) * (x - 2.0) : 0.0;
}

float cubic_slope(float x, float a) {
  const float size = abs(x);
  if (size <= 1.0) return (3.0 * (a + 2.0) * size - 2.0 * (a + 3.0)) * x;
  return sign(x) * a * (size - 2.0) * (3.0 * size - 4.0);
}
