// Roots of unity. The angle is reduced in integers, so a long transform loses nothing to it.

// exp(-2 pi i k / n), for k < n < 2^30.
Number root_of_unity(uint k, uint n) {
  const int quadrant = int(float(k) * 4.0 / float(n) + 0.5);
  const int rest = int(4 * k - uint(quadrant) * n);
#if IS_DOUBLE
  const Extended angle = e_mul(e_div(e_int(rest), e_int(int(n))), e_scale(E_PI, -1));
  return Number(e_round(e_sin_reduced(angle, quadrant + 1)),
                e_round(e_sin_reduced(angle, quadrant + 2)));
#else
  const float part = m_div(float(rest), float(n));
  const float angle = fma(part, M_PI / 2.0 - 1.0, part);
  return Number(m_sin_reduced(angle, quadrant + 1), m_sin_reduced(angle, quadrant + 2));
#endif
}

// A stage's radices are packed in a word, from its lowest bits.
const int RADIX_BITS = 6;
uint first_radix(uint64_t radices) { return uint(radices) % (1u << RADIX_BITS); }
