// Gathers the source's windows for the tile library.

#include "ops/conv/geometry.glsl"
#include "ops/tile/tile.glsl"

Piece fetch_tap(Address source, Geometry g, Spot window, Spot tap, uint width) {
  const bool inside = is_inside(g, window.at + tap.at);
  const Address at = source_address(source, inside, window.offset + tap.offset);
  Piece piece = ZERO_PIECE;
  if (inside) piece = width == 1 ? load_narrow(at) : load_wide(at);
  return piece;
}
