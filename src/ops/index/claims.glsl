// Finds the last of the positions that write to one offset. The integer maximum does not depend on
// the order in which threads arrive, so the result is deterministic.
//
// `cells` starts as zeros. With a `hash_mask` of 0 it has a word for each offset. Otherwise it is a
// hash table of (offset + 1, position) that is at most half full.
#include "ops/index/bits.glsl"

Address slot_at(Address cells, uint hash_mask, uint offset, uint probe) {
  uint hash = offset * 0x9e3779b1u;
  hash = (hash ^ (hash >> 15)) * 0x85ebca6bu;
  return element_at(cells, ((hash ^ (hash >> 16)) + probe) & hash_mask, 8);
}

void claim(Address cells, uint hash_mask, uint offset, uint position) {
  Address cell = element_at(cells, offset, 4);
  for (uint probe = 0; hash_mask != 0; ++probe) {
    const Address slot = slot_at(cells, hash_mask, offset, probe);
    Bits32 claim = Bits32(slot);  // SPIRV-Cross needs an atomic's reference to be a variable
    const uint owner = atomicCompSwap(claim.value, 0u, offset + 1);
    cell = slot + 4;
    if (owner == 0 || owner == offset + 1) break;
  }
  Bits32 latest = Bits32(cell);
  atomicMax(latest.value, position);
}

uint last_claim(Address cells, uint hash_mask, uint offset) {
  if (hash_mask == 0) return load_word(cells, offset);
  for (uint probe = 0;; ++probe) {
    const uvec2 slot = load_words2(slot_at(cells, hash_mask, offset, probe));
    if (slot.x == 0 || slot.x == offset + 1) return slot.y;
  }
}
