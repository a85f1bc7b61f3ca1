// A thread's share of one operand's tile, on its way from memory. Included once for each operand,
// with OF(name) adding the operand's suffix. A line is a row of A or a column of B.
//
// LOADERS threads, of which this is number LOADER, share LINES lines of TILE_K elements.

const uint OF(RUN) = (ALONG_K ? TILE_K : LINES) / WIDTH;  // pieces that follow each other in memory
const uint OF(TOTAL) = LINES * TILE_K / WIDTH;
const uint OF(COUNT) = (OF(TOTAL) + LOADERS - 1) / LOADERS;

Cursor OF(cursors)[OF(COUNT)];
Piece OF(pieces)[OF(COUNT)];

bool OF(owns)(uint i) { return (i + 1) * LOADERS <= OF(TOTAL) || i * LOADERS + LOADER < OF(TOTAL); }

// The line and the k, within the tile, at which the thread's piece i starts.
uvec2 OF(place)(uint i) {
  const uint index = i * LOADERS + LOADER;
  // The second form shows the compiler what all of a thread's pieces have in common.
  const uvec2 at = LOADERS % OF(RUN) != 0 ? uvec2(index / OF(RUN), index % OF(RUN) * WIDTH)
                                          : uvec2(i * (LOADERS / OF(RUN)) + LOADER / OF(RUN),
                                                  LOADER % OF(RUN) * WIDTH);
  return ALONG_K ? at : at.yx;
}

// Lines past the end repeat the last ones. What they add up to is never stored.
void OF(open_pieces)(uint first_line, uint lines, uint k) {
  const uint last = ALONG_K ? lines - 1 : (lines - 1) / WIDTH * WIDTH;
  [[unroll]] for (uint i = 0; i < OF(COUNT); ++i) {
    const uvec2 at = OF(place)(i);
    OF(cursors)[i] = OF(open)(min(first_line + at.x, last), k + at.y);
  }
}

// Fetches a step of which only the first `depth` values of k exist.
void OF(fetch_partial)(uint depth) {
  [[unroll]] for (uint i = 0; i < OF(COUNT); ++i) {
    OF(pieces)[i] = ZERO_PIECE;
    if (OF(owns)(i) && OF(place)(i).y < depth) OF(pieces)[i] = OF(fetch)(OF(cursors)[i]);
  }
}

void OF(fetch_and_advance)() {
  [[unroll]] for (uint i = 0; i < OF(COUNT); ++i) {
    if (OF(owns)(i)) OF(pieces)[i] = OF(fetch)(OF(cursors)[i]);
    OF(advance)(OF(cursors)[i]);
  }
}

#if CORE == CORE_DIRECT
float OF(value)(uint line, uint k) {
  const uvec2 at = ALONG_K ? uvec2(line, k) : uvec2(k, line);
  return element_of(OF(pieces)[at.x * OF(RUN) + at.y / WIDTH], at.y % WIDTH);
}
#else
// The shared tile starts at `base`.
void OF(stash)(uint base) {
  [[unroll]] for (uint i = 0; i < OF(COUNT); ++i) {
    if (OF(owns)(i)) stash_piece(base, LINES, ALONG_K, WIDTH, OF(place)(i), OF(pieces)[i]);
  }
}
#endif

#undef OF
#undef Cursor
#undef ALONG_K
#undef WIDTH
#undef LINES
#undef LOADERS
#undef LOADER
