// The self-test of dispatches that follow each other with no barrier. In each of STEPS, a thread
// adds one to what the opposite thread left in the step before: the first groups read the last
// ones' work.

const uint CELLS = GROUPS * WORKGROUP_SIZE;

bool is_right(uint group) {
  const uint last = args.question % 2 * CELLS;
  if (args.question < STEPS) {
    const uint cell = group * WORKGROUP_SIZE + THREAD;
    const int count = load_i32(args.relay, last + CELLS - 1 - cell);
    store_i32(args.relay, CELLS - last + cell, count + 1 + int(opaque_zero));
    return false;
  }
  bool right = group == 0;
  for (uint cell = THREAD; right && cell < CELLS; cell += WORKGROUP_SIZE) {
    right = load_i32(args.relay, last + cell) == STEPS;
  }
  return right;
}
