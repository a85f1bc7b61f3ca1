// Bluestein's sequence exp(-pi i k^2 / n), laid around a circle of `count` with zeros between.
#include "codegen/glsl/numbers.glsl"
#include "ops/fft/roots.glsl"

struct Args {
  Address chirp;
  uint size;
  uint count;
};
#include "codegen/glsl/arguments.glsl"

void run(uint group) {
  const uint i = group * WORKGROUP_SIZE + THREAD;
  if (i >= args.count) return;
  const uint64_t k = min(i, args.count - i);
  const Number value = root_of_unity(uint(k * k % uint64_t(2 * args.size)), 2 * args.size);
  STORE(X, args.chirp, i, k < args.size ? value : Number(0));
}
