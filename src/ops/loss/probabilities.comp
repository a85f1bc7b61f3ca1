// Reports an element that is not a probability.
#include "codegen/glsl/bad_value.glsl"
#include "ops/reduce/typed.glsl"

struct Args {
  Address values;
  Address result;  // only declared, so that it fails with this kernel
  Address fault;
  uint type;
  uint count;
};
#include "codegen/glsl/arguments.glsl"

void run(uint group) {
  const uint index = group * WORKGROUP_SIZE + THREAD;
  if (index >= args.count) return;
  const float value = load_real(args.values, args.type, index);
  if (!(value >= 0.0 && value <= 1.0)) report_bad_value(args.fault);
}
