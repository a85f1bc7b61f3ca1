// What each real type P derives from its own arithmetic. P_OF makes a P from an fp32 constant.

P n_conj(P a) { return a; }
P n_real(P a) { return a; }
P n_imag(P a) { return P(0); }
P n_norm(P a) { return n_mul(a, a); }

// These two give NaN if either operand is NaN, and on a tie the first.
P n_max(P a, P b) { return n_lt(a, b) || n_is_nan(b) ? b : a; }
P n_min(P a, P b) { return n_lt(b, a) || n_is_nan(b) ? b : a; }

P n_hypot(P a, P b) {
  if (n_is_inf(a) || n_is_inf(b)) return P_OF(INF);
  const P larger = n_max(n_abs(a), n_abs(b));
  // Only far from 1 can the squares leave the range.
  const bool plain = n_lt(P_OF(1e-15), larger) && n_lt(larger, P_OF(1e15)) || n_is_zero(larger);
  if (!plain) {
    a = n_div(a, larger);
    b = n_div(b, larger);
  }
  const P root = n_sqrt(n_fma(a, a, n_norm(b)));
  return plain ? root : n_mul(root, larger);
}
