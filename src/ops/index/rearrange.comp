// A copy that may run backwards, and that zeroes the elements whose number is not below `kept`.
#include "ops/index/bits.glsl"
#include "ops/index/walk.glsl"

struct Args {
  Address target;
  Address source;
  uint bytes;
  uint source_start;
  uint number_start;
  uint kept;
  uint count;
  Walk walk;  // target, source, number
};
#include "codegen/glsl/arguments.glsl"
DEFINE_WALK

void run(uint group) {
  const uint i = group * WORKGROUP_SIZE + THREAD;
  if (i >= args.count) return;
  const uvec3 at = walk(i).xyz + uvec3(0, args.source_start, args.number_start);
  uint64_t bits = 0;
  if (at.z < args.kept) bits = load_bits(args.source, at.y, args.bytes);
  store_bits(args.target, at.x, args.bytes, bits);
}
