// What the kernels of ops::reduce share: their arguments, and their elements, of type X.
#include "ops/reduce/site.glsl"

struct Args {
  ReductionWalk walk;
  Address source;
  Address target;
  Address second;
  uint target_type;
  uint second_type;
  uint mode;
  float order;
  float divisor;
};
#include "codegen/glsl/arguments.glsl"

// The bits of args.mode: the twin of Mode in reduce.cpp.
const uint kRoot = 1;
const uint kSmallest = 2;
const uint kMagnitudes = 4;
const uint kAny = 8;
const uint kAll = 16;
const uint kLogarithm = 32;

bool has(uint flag) { return (args.mode & flag) != 0; }

// Integers are reduced in 64 bits, and cross between threads as two words.
#if IS_REAL(X)
#define Number float
#define Numbers vec4
#define Carrier float
float carry(float number) { return number; }
float number_of(float carrier) { return carrier; }
#else
#define Number int64_t
#define Numbers i64vec4
#define Carrier uvec2
uvec2 carry(int64_t number) { return unpackUint2x32(uint64_t(number)); }
int64_t number_of(uvec2 carrier) { return int64_t(packUint2x32(carrier)); }
#endif

#define Pack Numbers
Numbers fetch(Site site) {
  return Numbers(INPUT_PACK(X, args.source, site.offset, site.stride, site.count, site.counts));
}

// Only a real target is offered for fusion.
#ifdef HAS_OUTPUT_HOOK
bool stores_result = true;
#define STORE_TARGET(result, value) output_hook(result, float(value), stores_result)
#else
#define STORE_TARGET(result, value) store_typed(args.target, args.target_type, result, value)
#endif
