// For tests on a software driver: subgroups of SUBGROUP_SIZE, wider than its own, that meet in
// shared memory. So every thread of the workgroup must make each call. An operation that is
// missing here does not compile.

#define gl_SubgroupSize uint(SUBGROUP_SIZE)
#define gl_SubgroupID (gl_LocalInvocationID.x / SUBGROUP_SIZE)
#define gl_SubgroupInvocationID (gl_LocalInvocationID.x % SUBGROUP_SIZE)
#define subgroupBarrier barrier

shared uvec4 lane_words[WORKGROUP_SIZE];

void show_to_lanes(uvec4 words) {
  barrier();
  lane_words[gl_LocalInvocationID.x] = words;
  barrier();
}

uvec4 words_of_lane(uint lane) {
  return lane_words[gl_SubgroupID * SUBGROUP_SIZE + lane % SUBGROUP_SIZE];
}

#define EMULATE_SHUFFLE(Type, words, from_words)  \
  Type emulated_shuffle(Type value, uint lane) {  \
    show_to_lanes(words);                         \
    return Type(from_words(words_of_lane(lane))); \
  }
EMULATE_SHUFFLE(uint, uvec4(value), uvec4)
EMULATE_SHUFFLE(uvec2, value.xyxy, uvec4)
EMULATE_SHUFFLE(uvec3, value.xyzx, uvec4)
EMULATE_SHUFFLE(uvec4, value, uvec4)
EMULATE_SHUFFLE(int, uvec4(value), ivec4)
EMULATE_SHUFFLE(float, uvec4(floatBitsToUint(value)), uintBitsToFloat)
EMULATE_SHUFFLE(vec2, floatBitsToUint(value).xyxy, uintBitsToFloat)
EMULATE_SHUFFLE(vec3, floatBitsToUint(value).xyzx, uintBitsToFloat)
EMULATE_SHUFFLE(vec4, floatBitsToUint(value), uintBitsToFloat)

// Over the lanes before `end`.
#define EMULATE_FOLD(name, Type, to_word, from_word, start, combine) \
  Type name(Type value, uint end) {                                  \
    show_to_lanes(uvec4(to_word(value)));                            \
    Type so_far = start;                                             \
    for (uint lane = 0; lane < end; ++lane) {                        \
      const Type next = from_word(words_of_lane(lane).x);            \
      so_far = combine;                                              \
    }                                                                \
    return so_far;                                                   \
  }
EMULATE_FOLD(emulated_sum, uint, uint, uint, 0u, so_far + next)
EMULATE_FOLD(emulated_sum, float, floatBitsToUint, uintBitsToFloat, 0.0, so_far + next)
EMULATE_FOLD(emulated_max, float, floatBitsToUint, uintBitsToFloat, value, max(so_far, next))

uvec4 emulated_ballot(bool vote) {
  const uint lane = gl_SubgroupInvocationID;
  const uint bit = uint(vote) << lane % 32;
  return uvec4(emulated_sum(lane < 32 ? bit : 0, SUBGROUP_SIZE),
               emulated_sum(lane < 32 ? 0 : bit, SUBGROUP_SIZE), 0, 0);
}

uint emulated_count(uvec4 ballot) { return bitCount(ballot.x) + bitCount(ballot.y); }

#define subgroupShuffle emulated_shuffle
#define subgroupShuffleXor(value, mask) emulated_shuffle(value, gl_SubgroupInvocationID ^ (mask))
#define subgroupShuffleUp(value, by) emulated_shuffle(value, gl_SubgroupInvocationID - (by))
#define subgroupAny(vote) (subgroupAdd(uint(vote)) != 0)
#define subgroupAll(vote) (subgroupAdd(uint(vote)) == SUBGROUP_SIZE)
#define subgroupAdd(value) emulated_sum(value, SUBGROUP_SIZE)
#define subgroupInclusiveAdd(value) emulated_sum(value, gl_SubgroupInvocationID + 1)
#define subgroupExclusiveAdd(value) emulated_sum(value, gl_SubgroupInvocationID)
#define subgroupMax(value) emulated_max(value, SUBGROUP_SIZE)
#define subgroupBallot emulated_ballot
#define subgroupBallotBitCount emulated_count
