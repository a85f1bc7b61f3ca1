// The inverse trigonometric functions.
#ifndef KEEL_MATH_INVERSE_GLSL
#define KEEL_MATH_INVERSE_GLSL

#include "codegen/glsl/math.glsl"
#include "codegen/glsl/math/fits/inverse.glsl"

// quarters * pi/2 - x, with the part of pi/2 that a float cannot hold.
float m_from_right_angles(float quarters, float x) {
  return quarters * 1.57079637051 - fma(quarters, 4.37113883e-8, x);
}

// asin(|x|) up to 1/2, and acos(|x|) / 2 from there on, where the series would be slow.
float m_asin_folded(float x) {
  const bool small = abs(x) <= 0.5;
  const float square = small ? x * x : fma(abs(x), -0.5, 0.5);
  const float y = small ? abs(x) : m_sqrt(square);
  return fma(y * square, fit_asin(square), y);
}

float m_asin(float x) {
  const float angle = m_asin_folded(x);
  return m_copysign(abs(x) <= 0.5 ? angle : m_from_right_angles(1.0, 2.0 * angle), x);
}

float m_acos(float x) {
  const float angle = m_asin_folded(x);
  if (abs(x) <= 0.5) return m_from_right_angles(1.0, m_copysign(angle, x));
  return x > 0.0 ? 2.0 * angle : m_from_right_angles(2.0, 2.0 * angle);
}

float m_atan2(float y, float x) {
  const bool steep = abs(y) > abs(x);
  float slope = m_div(steep ? abs(x) : abs(y), steep ? abs(y) : abs(x));
  if (abs(x) == abs(y)) slope = x == 0.0 ? 0.0 : 1.0;
  float angle = fma(slope * slope * slope, fit_atan(slope * slope), slope);
  const bool leftward = floatBitsToInt(x) < 0;
  if (steep) {
    angle = m_from_right_angles(1.0, leftward ? -angle : angle);
  } else if (leftward) {
    angle = m_from_right_angles(2.0, angle);
  }
  return m_copysign(angle, y);
}

float m_atan(float x) { return m_atan2(x, 1.0); }

#endif
