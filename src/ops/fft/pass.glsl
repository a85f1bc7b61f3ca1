// Defines try_passR(), which does a pass if its radix is R.
//
// Each thread keeps its butterflies in registers while all wait, so one buffer is enough.

bool PASTE(try_pass, R)(Pass pass, uint radix) {
#if (RADICES >> R & 1) != 0
  if (radix != R) return false;
  const uint SHARES = (CAPACITY / R + WORKGROUP_SIZE - 1) / WORKGROUP_SIZE;
  const uint stride = args.size / R;
  const uint count = pass.rows * stride;
  Number v[SHARES][R];
  uvec2 at[SHARES];  // the row, and the butterfly in it
  UNROLLED for (uint share = 0; share < SHARES; ++share) {
    at[share] = place_of(pass, share * WORKGROUP_SIZE + THREAD, stride);
  }

  if (pass.is_first) {
    UNROLLED for (uint share = 0; share < SHARES; ++share) {
      const Row row = locate_row(pass.first_row + at[share].x);
      UNROLLED for (uint r = 0; r < R; ++r) v[share][r] = read_term(row, at[share].y + r * stride);
#if FOLLOWS_A_STAGE
      // Term r needs root (butterfly + r * stride) * k. Seven roots make sixteen.
      Number roots[4];
      UNROLLED for (uint r = 0; r < R; ++r) {
        if (r % 4 == 0 || r < 4) {
          roots[r % 4] = root_of_stage(row, r * stride + (r % 4 == 0 ? at[share].y : 0));
        }
        v[share][r] = n_mul(v[share][r], r % 4 == 0 ? roots[0] : n_mul(roots[0], roots[r % 4]));
      }
#endif
    }
  } else {
    UNROLLED for (uint share = 0; share < SHARES; ++share) {
      UNROLLED for (uint r = 0; r < R; ++r) {
        v[share][r] = ELEMENT(at[share].x, at[share].y + r * stride);
      }
    }
    if (!pass.is_last) barrier();
  }

  UNROLLED for (uint share = 0; share < SHARES; ++share) {
    if (share * WORKGROUP_SIZE + THREAD < count) {
      const uint k = at[share].y - small_quotient(at[share].y, 1.0 / float(pass.span)) * pass.span;
      if (pass.span > 1) {
        [[unroll]] for (uint r = 1; r < R; ++r) {
          v[share][r] = turned(v[share][r], load_c64(args.table, args.size + r * pass.span + k));
        }
      }
      transform(v[share]);
      const uint target = (at[share].y - k) * R + k;
      if (pass.is_last) {
        const Row row = locate_row(pass.first_row + at[share].x);
        UNROLLED for (uint r = 0; r < R; ++r) write_term(row, target + r * pass.span, v[share][r]);
      } else {
        UNROLLED for (uint r = 0; r < R; ++r) ELEMENT(at[share].x, target + r * pass.span) =
            v[share][r];
      }
    }
  }
  return true;
#else
  return false;
#endif
}
#undef R
