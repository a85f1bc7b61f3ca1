// Where the runtime can put pointwise work inside a kernel: see Launch::fuses_input().
//
//   INPUT(X, base, i, first)      like LOAD. `first` is true in exactly one call for each element
//   OUTPUT(X, base, i, value)     like STORE
//   INPUT4, OUTPUT4               likewise; a variant uses either these or the scalar ones
//
// `base` is the address that the launcher bound, not one further on. With HAS_SWEEP_HOOK, all
// threads of a row call output_hook(), one of them with `stores`, and then sweep_hook(i, true) for
// the elements that they read.
#ifndef KEEL_HOOKS_GLSL
#define KEEL_HOOKS_GLSL

#ifdef HAS_INPUT_HOOK
#define INPUT(X, base, i, first) input_hook(i, first)
#define INPUT4(X, base, i, first) input_hook(i, first)
#else
#define INPUT(X, base, i, first) LOAD(X, base, i)
#define INPUT4(X, base, i, first) LOAD4(X, base, i)
#endif

#ifdef HAS_OUTPUT_HOOK
#define OUTPUT(X, base, i, value) output_hook(i, value, true)
#define OUTPUT4(X, base, i, value) output_hook(i, value, true)
#else
#define OUTPUT(X, base, i, value) STORE(X, base, i, value)
#define OUTPUT4(X, base, i, value) STORE4(X, base, i, value)
#endif

#endif
