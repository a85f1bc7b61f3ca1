// Finds the rotation for a pair of blocks of columns: Jacobi's method on their part of a Hermitian
// matrix, or with GRAM on their inner products.
#include "codegen/glsl/numbers.glsl"
#include "ops/linalg/matrix.glsl"
#include "ops/linalg/pairs.glsl"

struct Args {
  Matrix a;
  Address rotations;  // [batch, games, SIDE, SIDE]
  Address unfinished;
  uint size;
  Divisor games;
  uint round;
  uint sweeps;
  float tolerance;  // of an element, beside the two on the diagonal
  float floor;      // a diagonal element below this is noise
};
#include "codegen/glsl/arguments.glsl"

// Rounding leaves elements of about the tolerance, so only larger ones call for another sweep.
const float UNFINISHED = 4.0;
const uint SHARE = (SIDE * SIDE + WORKGROUP_SIZE - 1) / WORKGROUP_SIZE;

shared Number a[SIDE][SIDE + 1];
shared Number rotation[SIDE][SIDE + 1];
shared Number sines[SIDE / 2];
shared Part versines[SIDE / 2];  // 1 - cosine, which keeps the precision of a small angle
shared uint last_busy_sweep;

#if GRAM
// `rotation` holds SIDE rows of the columns at a time.
void load_pair(uint batch, uvec2 blocks) {
  Number sums[SHARE];
  for (uint k = 0; k < SHARE; ++k) sums[k] = Number(0);
  for (uint first = 0; first < args.size; first += SIDE) {
    const uint rows = min(SIDE, args.size - first);
    for (uint i = THREAD; i < SIDE * SIDE; i += WORKGROUP_SIZE) {
      const uvec2 at = place_in_block(args.a, i, SIDE, SIDE);
      const uint column = place_of(at.y, blocks);
      rotation[at.x][at.y] =
          at.x < rows && column < args.size ? GET(args.a, batch, first + at.x, column) : Number(0);
    }
    barrier();
    for (uint k = 0, i = THREAD; i < SIDE * SIDE; ++k, i += WORKGROUP_SIZE) {
      Number sum = Number(0);
      for (uint row = 0; row < rows; ++row) {
        sum = n_fma(n_conj(rotation[row][i / SIDE]), rotation[row][i % SIDE], sum);
      }
      sums[k] = n_add(sums[k], sum);
    }
    barrier();
  }
  for (uint k = 0, i = THREAD; i < SIDE * SIDE; ++k, i += WORKGROUP_SIZE) {
    a[i / SIDE][i % SIDE] = sums[k];
  }
}
#else
// Rounding leaves the matrix a little short of Hermitian. No rotation could clear that part.
void load_pair(uint batch, uvec2 blocks) {
  for (uint i = THREAD; i < SIDE * SIDE; i += WORKGROUP_SIZE) {
    const uvec2 at = place_in_block(args.a, i, SIDE, SIDE);
    const uvec2 place = uvec2(place_of(at.x, blocks), place_of(at.y, blocks));
    rotation[at.x][at.y] =
        max(place.x, place.y) < args.size ? GET(args.a, batch, place.x, place.y) : Number(0);
  }
  barrier();
  for (uint i = THREAD; i < SIDE * SIDE; i += WORKGROUP_SIZE) {
    const uvec2 at = uvec2(i / SIDE, i % SIDE);
    a[at.x][at.y] = n_mul(n_add(rotation[at.x][at.y], n_conj(rotation[at.y][at.x])), PART(0.5));
  }
  barrier();
}
#endif

// The largest element that may stay between these two of the diagonal.
Part negligible(Part first, Part second) {
  const Part floor = PART(args.floor);
  if (GRAM == 1 && n_lt(n_min(first, second), floor)) return PART(INF);
  const Part scale = n_mul(n_sqrt(n_abs(first)), n_sqrt(n_abs(second)));
  return n_mul(n_max(scale, floor), PART(args.tolerance));
}

// Chooses the smaller of the angles that clear a[p][q].
void choose_angle(uint batch, uint game, uvec2 pair, uint sweep) {
  const Part first = n_real(a[pair.x][pair.x]);
  const Part second = n_real(a[pair.y][pair.y]);
  const Number between = a[pair.x][pair.y];
  const Part size = n_abs(between);
  const Part limit = negligible(first, second);
  sines[game] = Number(0);
  if (!n_lt(limit, size)) return;
  last_busy_sweep = sweep;
  if (n_lt(n_mul(limit, PART(UNFINISHED)), size)) store_i32(args.unfinished, batch, 1);

  const Part one = PART(1.0);
  const Part cotangent = n_div(n_sub(second, first), n_add(size, size));  // of twice the angle
  const Part tangent = n_div(one, n_add(n_abs(cotangent), n_hypot(one, cotangent)));
  const Part cosine = n_div(one, n_sqrt(n_fma(tangent, tangent, one)));
  const Part sine = n_mul(tangent, cosine);
  sines[game] = n_mul(n_div(between, size), n_copysign(sine, cotangent));
  versines[game] = n_div(n_norm(sine), n_add(one, cosine));
}

void turn(inout Number p, inout Number q, Number sine, Part versine) {
  const Number old_p = p;
  p = n_sub(p, n_fma(n_conj(sine), q, n_mul(p, versine)));
  q = n_add(q, n_fma(sine, old_p, n_neg(n_mul(q, versine))));
}

void play_round(uint batch, uint round, uint players, uint sweep) {
  const uint games = players / 2;
  if (THREAD < games) choose_angle(batch, THREAD, players_of(THREAD, round, players), sweep);
  barrier();
  const uint line = THREAD % SIDE;
  for (uint game = THREAD / SIDE; game < games; game += WORKGROUP_SIZE / SIDE) {
    if (line >= players || n_is_zero(sines[game])) continue;
    const uvec2 pair = players_of(game, round, players);
    turn(a[line][pair.x], a[line][pair.y], sines[game], versines[game]);
    turn(rotation[line][pair.x], rotation[line][pair.y], sines[game], versines[game]);
  }
  barrier();
  for (uint game = THREAD / SIDE; game < games; game += WORKGROUP_SIZE / SIDE) {
    if (line >= players || n_is_zero(sines[game])) continue;
    const uvec2 pair = players_of(game, round, players);
    turn(a[pair.x][line], a[pair.y][line], n_conj(sines[game]), versines[game]);
    if (line == pair.y) a[pair.x][line] = Number(0);
    if (line == pair.x) a[pair.y][line] = Number(0);
  }
  barrier();
}

void run(uint group) {
  uint batch = group;
  const uint game = peel(batch, args.games);
  load_pair(batch, players_of(game, args.round, 2 * args.games.value));
  for (uint i = THREAD; i < SIDE * SIDE; i += WORKGROUP_SIZE) {
    rotation[i / SIDE][i % SIDE] = i / SIDE == i % SIDE ? NUMBER(PART(1.0)) : Number(0);
  }
  if (THREAD == 0) last_busy_sweep = 0;
  barrier();

  const uint players = min(SIDE, args.size + args.size % 2);
  for (uint sweep = 1; sweep <= args.sweeps; ++sweep) {
    for (uint round = 0; round + 1 < players; ++round) play_round(batch, round, players, sweep);
    const bool busy = last_busy_sweep == sweep;
    barrier();
    if (!busy) break;
  }

  for (uint i = THREAD; i < SIDE * SIDE; i += WORKGROUP_SIZE) {
    STORE(X, args.rotations, group * SIDE * SIDE + i, rotation[i / SIDE][i % SIDE]);
  }
}
