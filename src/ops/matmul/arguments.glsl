// The arguments of the tiled products.

#include "ops/tile/grid.glsl"
#include "ops/tile/output.glsl"

// Strides are those of the batch, the line (a row of A, a column of B) and k.
struct Args {
  Output result;
  Address a;
  Address b;
  uvec3 a_strides;
  uvec3 b_strides;
  TileGrid grid;
  uint batches;
};
#include "codegen/glsl/arguments.glsl"
