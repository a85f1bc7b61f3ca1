// Lowers the loss scale after an overflow, and raises it after `interval` steps without one.

struct Args {
  Address scale;
  Address good_steps;
  Address found_inf;
  int64_t interval;
  float growth;
  float backoff;
};
#include "codegen/glsl/arguments.glsl"

void run(uint group) {
  float scale = load_f32(args.scale, 0);
  int good_steps = load_i32(args.good_steps, 0) + 1;
  if (load_f32(args.found_inf, 0) != 0.0) {
    scale *= args.backoff;
    good_steps = 0;
  } else if (good_steps == args.interval) {
    if (abs(scale * args.growth) < INF) scale *= args.growth;
    good_steps = 0;
  }
  store_f32(args.scale, 0, scale);
  store_i32(args.good_steps, 0, good_steps);
}
