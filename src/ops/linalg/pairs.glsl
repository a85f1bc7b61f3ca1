// A round-robin tournament, in which Jacobi's method meets every pair once and many at a time.

// The two players of one game. `players` is even, and there is one round fewer.
uvec2 players_of(uint game, uint round, uint players) {
  const uint circle = players - 1;
  const uint first = (round + game) % circle;
  const uint second = game == 0 ? circle : (round + circle - game) % circle;
  return uvec2(min(first, second), max(first, second));
}

// Blocks of SIDE / 2 columns play too. This is the place in the matrix of a pair's column i.
uint place_of(uint i, uvec2 blocks) {
  return (i < SIDE / 2 ? blocks.x : blocks.y) * (SIDE / 2) + i % (SIDE / 2);
}
