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
  uvec4 words = uvec4(0);
  if (at.z < args.kept) words = load_element(element_at(args.source, at.y, args.bytes), args.bytes);
  store_element(element_at(args.target, at.x, args.bytes), args.bytes, words);
}
