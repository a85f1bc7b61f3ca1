// Settles one chunk in one workgroup, and appends the boxes that it keeps to the result.
//
// A box is kept if no kept rival is. Rivals always come earlier, so applying that rule to all
// boxes at once, again and again, ends at the greedy answer: usually within a few rounds.

struct Args {
  Address order;
  Address beaten;
  Address rivals;
  Address kept;
  Address total;
  Address result;
  uint first;
  uint count;
};
#include "codegen/glsl/arguments.glsl"

#define WORDS (CHUNK / 32)
#define EACH (CHUNK / WORKGROUP_SIZE)

shared uint kept[WORDS];
shared uint last_change;

uint rivals_of(uint box, uint word) { return uint(LOAD(i32, args.rivals, word * CHUNK + box)); }

uint words_with_rivals(uint box) {
  uint words = 0;
  for (uint word = 0; 32 * word < box; ++word) words |= uint(rivals_of(box, word) != 0) << word;
  return words;
}

bool has_kept_rival(uint box, uint words) {
  uint found = 0;
  for (; words != 0; words &= words - 1)
    found |= rivals_of(box, findLSB(words)) & kept[findLSB(words)];
  return found != 0;
}

bool is_kept(uint box) { return (kept[box / 32] >> (box % 32) & 1) != 0; }

uint kept_before(uint box) {
  uint count = bitCount(kept[box / 32] & ((1u << (box % 32)) - 1));
  for (uint word = 0; word < box / 32; ++word) count += bitCount(kept[word]);
  return count;
}

void run(uint group) {
  bool open[EACH];
  uint words[EACH];
  [[unroll]] for (uint k = 0; k < EACH; ++k) {
    const uint box = k * WORKGROUP_SIZE + THREAD;
    open[k] = box < args.count && LOAD(i32, args.beaten, args.first + box) == 0;
    words[k] = open[k] ? words_with_rivals(box) : 0;
  }
  if (THREAD < WORDS) kept[THREAD] = 0;
  if (THREAD == 0) last_change = 0;
  const uint earlier = uint(LOAD(i32, args.total, 0));
  barrier();

  for (uint pass = 0; last_change == pass; ++pass) {
    bool flips[EACH];
    [[unroll]] for (uint k = 0; k < EACH; ++k) {
      const uint box = k * WORKGROUP_SIZE + THREAD;
      flips[k] = is_kept(box) != (open[k] && !has_kept_rival(box, words[k]));
    }
    barrier();
    [[unroll]] for (uint k = 0; k < EACH; ++k) {
      if (!flips[k]) continue;
      atomicXor(kept[(k * WORKGROUP_SIZE + THREAD) / 32], 1u << (THREAD % 32));
      last_change = pass + 1;
    }
    barrier();
  }

  [[unroll]] for (uint k = 0; k < EACH; ++k) {
    const uint box = k * WORKGROUP_SIZE + THREAD;
    if (!is_kept(box)) continue;
    STORE(i64, args.result, earlier + kept_before(box), LOAD(i64, args.order, args.first + box));
  }
  if (THREAD < WORDS) STORE(i32, args.kept, args.first / 32 + THREAD, kept[THREAD]);
  if (THREAD == 0) {
    STORE(i32, args.total, 0, earlier + kept_before(CHUNK - 1) + uint(is_kept(CHUNK - 1)));
  }
}
