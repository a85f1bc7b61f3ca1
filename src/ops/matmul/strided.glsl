// The tile library's loaders for strided factors. Cursors count elements, since whole addresses
// would take twice the registers.

#define CursorA uint
#define CursorB uint

Piece fetch(Address at, uint width) { return width == 1 ? load_narrow(at) : load_wide(at); }
Piece fetch_a(uint at) { return fetch(ADVANCE(IN, args.a, at), A_WIDTH); }
Piece fetch_b(uint at) { return fetch(ADVANCE(IN, args.b, at), B_WIDTH); }

void advance_a(inout uint at) { at += TILE_K * args.a_strides.z; }
void advance_b(inout uint at) { at += TILE_K * args.b_strides.z; }
