// One step of the optimizer RULE on a parameter of type P, with STATES arrays of type S: see
// optimizer.h. States that are codes are decoded, updated and encoded again with a new scale.
#include "codegen/glsl/workgroup.glsl"
#include "ops/optim/quads.glsl"
#include "ops/quant/nearest.glsl"

struct State {
  Address values;
  Address scales;
  Address table;
};

struct Args {
  Address parameter;
  Address gradient;
  State states[STATES];
  uint count;
  uint aligned;
  uint first_step;
  vec3 betas;
  vec3 weights;      // of a new gradient: 1 - betas
  vec2 corrections;  // what removes the bias of the first moment, and of the second's root
  float alpha;
  float eps;
  float rate;
  float gradient_scale;
  float kept;  // of the parameter
  float penalty;
};
#include "codegen/glsl/arguments.glsl"

#define EACH(i, count) [[unroll]] for (uint i = 0; i < (count); ++i)

DEFINE_QUAD_ACCESS(real, P)
DEFINE_QUAD_ACCESS(stored, S)

#if IS_REAL(S)
void load_tables() {}
vec4 load_state(const uint s, Quad quad) { return load_stored(args.states[s].values, quad); }
void store_state(const uint s, Quad quad, bool inside, vec4 values) {
  if (inside) store_stored(args.states[s].values, quad, values);
}
#else
const uint BLOCK = 256;
const uint CODES = WORKGROUP_SIZE;
shared float tables[STATES][CODES];
shared float middles[STATES][CODES];

void load_tables() {
  EACH(s, STATES) {
    const float value = load_f32(args.states[s].table, THREAD);
    tables[s][THREAD] = value;
    middles[s][THREAD] = 0.5 * (value + load_f32(args.states[s].table, min(THREAD + 1, CODES - 1)));
  }
  barrier();
}

vec4 load_state(const uint s, Quad quad) {
  const uvec4 codes = uvec4(load_stored(args.states[s].values, quad));
  vec4 values;
  EACH(i, 4) values[i] = tables[s][codes[i]];
  return values * load_f32(args.states[s].scales, quad.first / BLOCK);
}

void store_state(const uint s, Quad quad, bool inside, vec4 values) {
  const vec4 sizes = abs(values);
  const float own = m_max(m_max(sizes.x, sizes.y), m_max(sizes.z, sizes.w));
  const float scale = row_max(inside ? own : 0.0, BLOCK / 4);
  const vec4 scaled = values * inverse_of_scale(scale);
  uvec4 codes;
  EACH(i, 4) FIND_NEAREST(codes[i], middles[s], CODES, scaled[i]) if (!inside) return;
  store_stored(args.states[s].values, quad, vec4(codes));
  if (quad.first % BLOCK == 0) store_f32(args.states[s].scales, quad.first / BLOCK, scale);
}
#endif

vec4 average(vec4 state, vec4 news, const uint i) {
  return fma(vec4(args.weights[i]), news, args.betas[i] * state);
}

vec4 over_root(vec4 a, vec4 squares, float correction) {
  EACH(i, 4) a[i] = m_div(a[i], m_sqrt(squares[i]) * correction + args.eps);
  return a;
}

// Each rule updates the states, and returns the direction in which the loss rises.
vec4 adam(vec4 gradient, inout vec4 states[3]) {
  states[0] = average(states[0], gradient, 0);
  states[1] = average(states[1], gradient * gradient, 1);
  return over_root(states[0] * args.corrections.x, states[1], args.corrections.y);
}

vec4 ademamix(vec4 gradient, inout vec4 states[3]) {
  states[0] = average(states[0], gradient, 0);
  states[1] = average(states[1], gradient, 2);
  states[2] = average(states[2], gradient * gradient, 1);
  return over_root(states[0] * args.corrections.x + args.alpha * states[1], states[2],
                   args.corrections.y);
}

vec4 lion(vec4 gradient, inout vec4 states[3]) {
  const vec4 mixed = args.betas.x * states[0] + args.weights.x * gradient;
  states[0] = average(states[0], gradient, 1);
  return vec4(greaterThan(mixed, vec4(0))) - vec4(lessThan(mixed, vec4(0)));
}

vec4 momentum(vec4 gradient, inout vec4 states[3]) {
  states[0] = args.first_step != 0 ? gradient : args.betas.x * states[0] + gradient;
  return states[0];
}

vec4 rmsprop(vec4 gradient, inout vec4 states[3]) {
  states[0] = average(states[0], gradient * gradient, 0);
  return over_root(gradient, states[0], 1.0);
}

vec4 adagrad(vec4 gradient, inout vec4 states[3]) {
  states[0] = fma(gradient, gradient, states[0]);
  return over_root(gradient, states[0], 1.0);
}

void run(uint group) {
  load_tables();
  Quad quad = locate_quad(group, args.count, args.aligned != 0);
  // Threads past the end still take part in finding the scales.
  const bool inside = quad.count != 0;
  if (!inside) quad = Quad(args.count - 1, 1, false);

  const vec4 parameter = load_real(args.parameter, quad);
  vec4 gradient = load_real(args.gradient, quad) * args.gradient_scale;
  vec4 states[3] = {vec4(0), vec4(0), vec4(0)};
  EACH(s, STATES) states[s] = load_state(s, quad);
  if (args.penalty != 0.0) gradient = fma(vec4(args.penalty), parameter, gradient);
  const vec4 stepped = fma(vec4(-args.rate), RULE(gradient, states), parameter * args.kept);
  if (inside) store_real(args.parameter, quad, stepped);
  EACH(s, STATES) store_state(s, quad, inside, states[s]);
}
