// Written by tools/fit_polynomials.py.

// lgamma(x + 2) / (x (x + 1)), on [-1, 1]. Error 2e-08.
float fit_lgamma(float x) {
  return fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(1.06659054e-05, x, -3.52145616e-05), x,
                                                     4.77511239e-05),
                                                 x, -6.17896367e-05),
                                             x, 1.62713390e-04),
                                         x, -4.16595460e-04),
                                     x, 9.29037167e-04),
                                 x, -2.10576132e-03),
                             x, 4.99473047e-03),
                         x, -1.23843700e-02),
                     x, 3.29653993e-02),
                 x, -1.00317299e-01),
             x, 4.22784328e-01);
}
