// Written by tools/fit_polynomials.py.

// (asin(y) - y) / y^3 with x = y^2, on [0, 0.25]. Error 5e-09.
float fit_asin(float x) {
  return fma(fma(fma(fma(4.21570130e-02, x, 2.41855029e-02), x, 4.54690196e-02), x, 7.49531016e-02),
             x, 1.66667521e-01);
}

// (atan(y) - y) / y^3 with x = y^2, on [0, 1]. Error 2e-08.
float fit_atan(float x) {
  return fma(fma(fma(fma(fma(fma(fma(2.92032817e-03, x, -1.63664296e-02), x, 4.32093292e-02), x,
                             -7.55198896e-02),
                         x, 1.06658921e-01),
                     x, -1.42110243e-01),
                 x, 1.99937686e-01),
             x, -3.33331525e-01);
}
