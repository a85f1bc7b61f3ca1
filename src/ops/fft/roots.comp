// The table of a stage: its roots in order, and then those of each pass in the order of their use.
// The pass that follows a length `span` finds root r * k of span * radix at size + r * span + k.
#include "codegen/glsl/numbers.glsl"
#include "ops/fft/roots.glsl"

struct Args {
  Address table;
  uint64_t radices;
  uint size;
};
#include "codegen/glsl/arguments.glsl"

void run(uint group) {
  const uint i = group * WORKGROUP_SIZE + THREAD;
  if (i >= 2 * args.size) return;
  uint k = i;
  uint n = args.size;
  if (i >= args.size) {
    const uint place = i - args.size;
    uint span = 1;
    n = 1;
    for (uint64_t radices = args.radices; n <= place; radices >>= RADIX_BITS) {
      span = n;
      n *= first_radix(radices);
    }
    k = place / span * (place % span);
  }
  STORE(X, args.table, i, root_of_unity(k, n));
}
