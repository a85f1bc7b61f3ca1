// Written by tools/fit_polynomials.py.

// erf(y) / y - 1 with x = y^2, on [0, 1]. Error 1e-09.
float fit_erf(float x) {
  return fma(fma(fma(fma(fma(fma(7.92036808e-05, x, -8.03076138e-04), x, 5.19073382e-03), x,
                         -2.68551260e-02),
                     x, 1.12836182e-01),
                 x, -3.76126289e-01),
             x, 1.28379166e-01);
}

// log2(erfc(x)), on [1, 4]. Error 1e-09.
float fit_log2_erfc(float x) {
  return fma(fma(fma(fma(fma(fma(2.67730880e-04, x, -4.24099015e-03), x, 3.14585418e-02), x,
                         -1.48651734e-01),
                     x, -9.20764744e-01),
                 x, -1.62597525e+00),
             x, -5.10259240e-04);
}

// (1 + 2y) erfcx(y) - 1 with x = (y - 2) / (y + 2), on [-1, 1]. Error 2e-08.
float fit_erfcx(float x) {
  return fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(7.27556835e-05, x, 1.53918969e-04), x,
                                                 -3.82982485e-04),
                                             x, -1.37883879e-03),
                                         x, 1.24137290e-03),
                                     x, 8.67473241e-03),
                                 x, -8.02873913e-03),
                             x, -5.42069413e-02),
                         x, 1.64051011e-01),
                     x, -1.66031703e-01),
                 x, -9.27638263e-02),
             x, 2.76978403e-01);
}

// (log2(normal_cdf(-x)) + 1) / x, on [0, 6]. Error 5e-08.
float fit_normal_tail(float x) {
  return fma(fma(fma(fma(fma(fma(fma(-1.25844326e-06, x, 2.12135892e-05), x, -1.05270097e-04), x,
                             -3.15194164e-04),
                         x, 7.26918411e-03),
                     x, -5.26170582e-02),
                 x, -4.59176242e-01),
             x, -1.15110791e+00);
}
