#ifndef KEEL_DECAY_GLSL
#define KEEL_DECAY_GLSL

// exp(-distance) for the weights of a softmax, where the distance is from the largest element.
// GLSL's exp2 is within rounding of the largest weight there, and much cheaper than m_exp. What it
// makes of NaN is open, so callers look for NaN in the largest element.
float decay(float distance) { return distance < 104.0 ? exp2(distance * -1.442695041) : 0.0; }

#endif
