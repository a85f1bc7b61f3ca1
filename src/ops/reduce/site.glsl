// The declarations that a shader needs before it includes ops/reduce/walk.glsl.
#include "codegen/glsl/workgroup.glsl"
#include "ops/reduce/packs.glsl"
#include "ops/reduce/typed.glsl"

// The twin of ReductionWalk::Geometry. It is the first member of Args, named `walk`.
struct ReductionWalk {
  Address partials;
  uint slots;  // results, or packs of them with COLUMNS
  Divisor inner_slots;
  uint steps;  // packs in each slot
  Divisor inner_steps;
  uvec2 kept_strides;
  uvec2 reduced_strides;
  uint pack_extent;  // the size of the dimension along which packs lie
  uint width;        // threads that share a slot
  Divisor tiles;
  uint parts;  // workgroups that share a slot
  uint part_steps;
};

// Where a pack lies. With COLUMNS its elements belong to neighbouring results, and otherwise they
// are neighbours within one result.
struct Site {
  uint offset;
  uint stride;
  uint count;
  uint result;
  uint position;  // among the elements of the result
  uint ordinal;   // among the packs that this thread reads
  bool counts;    // otherwise it repeats an earlier pack
};

#define LOAD_SITE(X, base, site) LOAD_PACK(X, base, site.offset, site.stride, site.count)

// These repeat the first element past the end of a short pack, as LOAD_SITE does.
uint item_of(Site site, uint item) { return VECTOR != 0 || item < site.count ? item : 0; }
uint result_of(Site site, uint item) { return site.result + COLUMNS * item_of(site, item); }
uint position_of(Site site, uint item) {
  return site.position + (1 - COLUMNS) * item_of(site, item);
}
