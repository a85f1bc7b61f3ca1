// Reports an integer that is zero.
#include "codegen/glsl/bad_value.glsl"
#include "ops/index/bits.glsl"
#include "ops/index/walk.glsl"

struct Args {
  Address divisors;
  Address results;
  Address fault;
  uint bytes;
  uint low_bytes;  // those that are left after the conversion to the dividend's type
  uint count;
  Walk walk;
};
#include "codegen/glsl/arguments.glsl"
DEFINE_WALK

void run(uint group) {
  const uint i = group * WORKGROUP_SIZE + THREAD;
  if (i >= args.count) return;
  const Address at = element_at(args.divisors, walk(i).x, args.bytes);
  if (load_element(at, args.low_bytes) == uvec4(0)) report_bad_value(args.fault);
}
