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
  uvec2 at = LOADERS % OF(RUN) != 0
                 ? uvec2(index / OF(RUN), index % OF(RUN) * WIDTH)
                 : uvec2(i * (LOADERS / OF(RUN)) + LOADER / OF(RUN), LOADER % OF(RUN) * WIDTH);
#if CORE == CORE_MATRIX
  if (IS_TURNED(ALONG_K, WIDTH)) return place_to_turn(index, OF(RUN)) * uvec2(WIDTH, 1);
  if (ALONG_K && LOADERS % (8 * OF(RUN)) == 0) {
    at.x = i * (LOADERS / OF(RUN)) + loaded_line(LOADER / OF(RUN));
  }
#endif
  return ALONG_K ? at : at.yx;
}

// Lines past the end repeat the last ones. What they add up to is never stored.
Cursor OF(open_clamped)(uint line, uint lines, uint k) {
  return OF(open)(min(line, ALONG_K ? lines - 1 : (lines - 1) / WIDTH * WIDTH), k);
}

void OF(open_pieces)(uint first_line, uint lines) {
  [[unroll]] for (uint i = 0; i < OF(COUNT); ++i) {
    const uvec2 at = OF(place)(i);
    OF(cursors)[i] = OF(open_clamped)(first_line + at.x, lines, tile.k + at.y);
  }
}

// Fetches a step that may reach past the last k.
void OF(fetch_partial)(uint first_line, uint lines) {
  [[unroll]] for (uint i = 0; i < OF(COUNT); ++i) {
    const uvec2 at = OF(place)(i);
    const bool inside = OF(owns)(i) && at.y < tile.k_end - tile.k;
#if CORE == CORE_DIRECT
    // lavapipe may load from an address that all lanes share even in a branch that none takes.
    const uint k = tile.k + (inside ? at.y : 0);
    const Piece piece = OF(fetch)(OF(open_clamped)(first_line + at.x, lines, k));
    OF(pieces)[i] = inside ? piece : ZERO_PIECE;
#else
    const Cursor cursor = OF(open_clamped)(first_line + at.x, lines, tile.k + at.y);
    OF(pieces)[i] = ZERO_PIECE;
    if (inside) OF(pieces)[i] = OF(fetch)(cursor);
#endif
  }
}

void OF(fetch_step)(bool onward) {
  [[unroll]] for (uint i = 0; i < OF(COUNT); ++i) {
    if (OF(owns)(i)) OF(pieces)[i] = OF(fetch)(OF(cursors)[i]);
    if (onward) OF(advance)(OF(cursors)[i]);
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
#if CORE == CORE_MATRIX
    if (IS_TURNED(ALONG_K, WIDTH)) OF(pieces)[i] = turn_halves(OF(pieces)[i], OF(place)(i).y);
#endif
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
