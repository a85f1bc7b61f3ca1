// Gathers the source's windows for the tile library.

#include "ops/conv/geometry.glsl"
#include "ops/tile/tile.glsl"

Piece fetch_tap(Address source, Geometry g, Spot window, Spot tap, uint width) {
  const Address at = readable_address(source, window.offset + tap.offset, g.source_extent);
  Piece piece = ZERO_PIECE;
  if (is_inside(g, window.at + tap.at)) piece = width == 1 ? load_narrow(at) : load_wide(at);
  return piece;
}
