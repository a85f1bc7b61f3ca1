// Writes the table offset of each position of a selection, and claims it if asked to.
#include "ops/index/claims.glsl"
#include "ops/index/index_pair.glsl"
#include "ops/index/walk.glsl"

struct Args {
  Address offsets;
  Address claims;
  IndexPair indices;
  uint hash_mask;
  uint ignored;
  uint count;
  Walk walk;  // offsets, table, first index, second index
};
#include "codegen/glsl/arguments.glsl"
DEFINE_WALK

void run(uint group) {
  const uint position = group * WORKGROUP_SIZE + THREAD;
  if (position >= args.count) return;
  const uvec4 at = walk(position);
  const uint picked = offset_of(args.indices, at.zw);
  const uint offset = picked == NOWHERE || picked == args.ignored ? NOWHERE : at.y + picked;
  store_word(args.offsets, position, offset);
  if (args.claims != 0 && offset != NOWHERE) claim(args.claims, args.hash_mask, offset, position);
}
