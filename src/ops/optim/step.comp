// One optimizer step. RULE is adam, sgd or adagrad, with STATES arrays of type S; the parameter is
// of type P and its gradient of type G.
#include "codegen/glsl/math.glsl"
#include "ops/optim/quads.glsl"

struct Args {
  Address parameter;
  Address gradient;
#if STATES > 0
  Address states[STATES];
#endif
  Address step;
  Address rate_on_device;
  Address grad_scale;
  Address found_inf;
  uint count;
  uint flags;
  float rate;
  float weight_decay;
  float coefficients[6];
};
#include "codegen/glsl/arguments.glsl"

const uint kAligned = 1, kMaximize = 2, kDecoupledDecay = 4, kNesterov = 8, kFirstStep = 16;

bool has(uint flag) { return (args.flags & flag) != 0; }

// A driver may run a load that is the same for all threads even in a branch that none takes, so
// this one always has a valid address.
float load_or(Address address, float absent) {
  const float value = load_f32(address != 0 ? address : args.parameter & ~3ul, 0);
  return address != 0 ? value : absent;
}

DEFINE_QUAD_ACCESS(parameter, P)
DEFINE_QUAD_ACCESS(gradient, G)
DEFINE_QUAD_ACCESS(state, S)

vec4 divide(vec4 a, vec4 b) {
  return vec4(m_div(a.x, b.x), m_div(a.y, b.y), m_div(a.z, b.z), m_div(a.w, b.w));
}
vec4 root(vec4 x) { return vec4(m_sqrt(x.x), m_sqrt(x.y), m_sqrt(x.z), m_sqrt(x.w)); }

// Each rule updates the states, and returns what to subtract from the parameter.
vec4 adam(vec4 gradient, inout vec4 states[3], float rate) {
  const float weight1 = args.coefficients[0], beta2 = args.coefficients[1];
  const float weight2 = args.coefficients[2], eps = args.coefficients[5];
  const float step = load_f32(args.step, 0);
  const float correction1 = -m_expm1(step * args.coefficients[3]);
  const float correction2 = -m_expm1(step * args.coefficients[4]);
  const vec4 change = gradient - states[0];
  states[0] = weight1 < 0.5 ? fma(vec4(weight1), change, states[0])
                            : fma(vec4(weight1 - 1.0), change, gradient);
  states[1] = fma(weight2 * gradient, gradient, beta2 * states[1]);
  states[2] =
      STATES == 3 ? mix(states[1], states[2], greaterThan(states[2], states[1])) : states[1];
  return divide(m_div(rate, correction1) * states[0], root(states[2]) * m_rsqrt(correction2) + eps);
}

vec4 sgd(vec4 gradient, inout vec4 states[3], float rate) {
  if (STATES == 0) return rate * gradient;
  const float momentum = args.coefficients[0], undamped = args.coefficients[1];
  states[0] = has(kFirstStep) ? gradient : fma(vec4(undamped), gradient, momentum * states[0]);
  return rate * (has(kNesterov) ? fma(vec4(momentum), states[0], gradient) : states[0]);
}

vec4 adagrad(vec4 gradient, inout vec4 states[3], float rate) {
  const float rate_decay = args.coefficients[0], eps = args.coefficients[1];
  const float decayed = m_div(rate, fma(load_f32(args.step, 0) - 1.0, rate_decay, 1.0));
  states[0] = fma(gradient, gradient, states[0]);
  return divide(decayed * gradient, root(states[0]) + eps);
}

void update(Quad quad) {
  if (load_or(args.found_inf, 0.0) != 0.0) {
#if STATES > 0
    // PyTorch leaves a new momentum buffer uninitialised, and the next step will read it.
    if (has(kFirstStep)) store_state(args.states[0], quad, vec4(0));
#endif
    return;
  }
  vec4 parameter = load_parameter(args.parameter, quad);
  vec4 gradient = load_gradient(args.gradient, quad);
  vec4 states[3] = {vec4(0), vec4(0), vec4(0)};
#if STATES > 0
  [[unroll]] for (uint i = 0; i < STATES; ++i)
    states[i] = load_state(args.states[i], quad);
#endif

  const float grad_scale = load_or(args.grad_scale, 1.0);
  if (args.grad_scale != 0) {
    gradient = divide(gradient, vec4(grad_scale));
    store_gradient(args.gradient, quad, gradient);
  }
  if (has(kMaximize)) gradient = -gradient;
  const float rate = load_or(args.rate_on_device, args.rate);
  if (args.weight_decay != 0.0 && has(kDecoupledDecay)) {
    parameter = fma(vec4(-rate * args.weight_decay), parameter, parameter);
  } else if (args.weight_decay != 0.0) {
    gradient = fma(vec4(args.weight_decay), parameter, gradient);
  }

  store_parameter(args.parameter, quad, parameter - RULE(gradient, states, rate));
#if STATES > 0
  [[unroll]] for (uint i = 0; i < STATES; ++i)
    store_state(args.states[i], quad, states[i]);
#endif
}

void run(uint group) {
  const Quad quad = locate_quad(group, args.count, has(kAligned));
  // With a constant, no branch separates the loads, and they are all in flight at once.
  if (quad.whole) {
    update(Quad(quad.first, 4, true));
  } else if (quad.count != 0) {
    update(Quad(quad.first, quad.count, false));
  }
}
