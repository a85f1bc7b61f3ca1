// The self-test of subgroups: their width, and each kind of operation.

bool is_right(uint group) {
  const uint lane = gl_SubgroupInvocationID;
  const uint first = THREAD - lane;
  const float value = float(THREAD + opaque_zero);
  uint wrong = uint(gl_SubgroupSize != SUBGROUP_SIZE);
  wrong += uint(subgroupAdd(value) != float((2 * first + SUBGROUP_SIZE - 1) * SUBGROUP_SIZE / 2));
  wrong += uint(subgroupMax(value) != float(first + SUBGROUP_SIZE - 1));
  wrong += uint(subgroupInclusiveAdd(1u) != lane + 1);
  wrong += uint(subgroupExclusiveAdd(lane) * 2 != lane * lane - lane);
  wrong += uint(subgroupBallotBitCount(subgroupBallot(lane % 2 == 0)) != SUBGROUP_SIZE / 2);
  wrong += uint(!subgroupAny(lane == SUBGROUP_SIZE - 1)) + uint(subgroupAll(lane != 0));
  wrong +=
      uint(subgroupShuffle(value, SUBGROUP_SIZE - 1 - lane) != float(THREAD ^ (SUBGROUP_SIZE - 1)));
  const float below = subgroupShuffleUp(value, 1);
  wrong += uint(lane > 0 && below != float(THREAD - 1));
  for (uint mask = 1; mask < SUBGROUP_SIZE; mask *= 2) {
    wrong += uint(subgroupShuffleXor(value, mask) != float(THREAD ^ mask));
  }
  return wrong == 0;
}
