// Copies between the elements of a selection and a tensor of values, in either direction.
// With PORT_LANES, the values are fp32, and a thread moves that many.
#include "codegen/glsl/hooks.glsl"
#include "ops/index/claims.glsl"
#include "ops/index/index_pair.glsl"
#include "ops/index/walk.glsl"

struct Args {
  Address values;
  Address table;
  Address claims;  // with these, the only index is the dense result of locate.comp
  IndexPair indices;
  uint hash_mask;
  uint element_bytes;
  uint moved_bytes;
  uint count;
  Walk walk;  // values, table, first index, second index
};
#include "codegen/glsl/arguments.glsl"
DEFINE_WALK

void run(uint group) {
  const uint i = group * WORKGROUP_SIZE + THREAD;
  if (i >= args.count) return;
  const uvec4 at = walk(i);
  const uint picked = offset_of(args.indices, at.zw);
  const Address value = element_at(args.values, at.x, args.element_bytes);
  const Address entry = element_at(args.table, at.y + picked, args.element_bytes);
#if TO_TABLE
  if (picked == NOWHERE) return;
  if (args.claims != 0 && last_claim(args.claims, args.hash_mask, picked) != at.z) return;
  store_element(entry, args.moved_bytes, load_element(value, args.moved_bytes));
#else
  uvec4 words = uvec4(0);
  if (picked != NOWHERE) words = load_element(entry, args.moved_bytes);
#if defined(HAS_OUTPUT_HOOK) && PORT_LANES == 4
  OUTPUT4(f32, args.values, at.x, uintBitsToFloat(words));
#elif defined(HAS_OUTPUT_HOOK)
  OUTPUT(f32, args.values, at.x, uintBitsToFloat(words.x));
#else
  store_element(value, args.moved_bytes, words);
#endif
#endif
}
