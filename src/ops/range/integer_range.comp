// IntegerRange of range.h.

struct Args {
  Address target;
  int64_t count;
  int64_t first;
  int64_t origin;
  int64_t step;
  uint numerator;
  uint denominator;
};
#include "codegen/glsl/arguments.glsl"

void run(uint group) {
  const uint i = group * WORKGROUP_SIZE + THREAD;
  if (i >= args.count) return;
  const int64_t index = args.first + i;
  int64_t value = args.origin + args.step * index;
  if (args.numerator != 0) {
    const uint64_t fractions = uint64_t(index) * args.numerator;
    const uint64_t whole = fractions / args.denominator;
    value += int64_t(whole);
    if (value < 0 && whole * args.denominator != fractions) ++value;
  }
  STORE(X, args.target, i, value);
}
