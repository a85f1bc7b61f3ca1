// Takes the loss scale out of gradients of type G, and reports any that is not finite.
#include "ops/optim/quads.glsl"

struct Args {
  Address gradient;
  Address inverse_scale;
  Address found_inf;
  uint count;
  uint aligned;
};
#include "codegen/glsl/arguments.glsl"

DEFINE_QUAD_ACCESS(gradient, G)

void run(uint group) {
  const Quad quad = locate_quad(group, args.count, args.aligned != 0);
  if (quad.count == 0) return;
  const vec4 gradient = load_gradient(args.gradient, quad);
  if (!all(lessThan(abs(gradient), vec4(INF)))) store_f32(args.found_inf, 0, 1.0);
  const float factor = load_f32(args.inverse_scale, 0);
  if (factor != 1.0) store_gradient(args.gradient, quad, gradient * factor);
}
