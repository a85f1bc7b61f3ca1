// Written by tools/fit_polynomials.py.

// Ai(x), on [-2, 2]. Error 9e-09.
float fit_airy(float x) {
  return fma(
      fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(8.48220716e-10, x, -6.46015641e-09),
                                                          x, -3.47866340e-08),
                                                      x, 2.82211204e-07),
                                                  x, -1.01453299e-08),
                                              x, -6.08971550e-06),
                                          x, 2.74251015e-05),
                                      x, 1.01098601e-06),
                                  x, -5.13583131e-04),
                              x, 1.97099312e-03),
                          x, 4.73679158e-08),
                      x, -2.15673745e-02),
                  x, 5.91713227e-02),
              x, -2.24686033e-07),
          x, -2.58819401e-01),
      x, 3.55028063e-01);
}

// Ai(t) t^0.25 exp(y) with y = 2/3 t^1.5 = 1 / x, on [0, 0.531]. Error 5e-08.
float fit_airy_far(float x) {
  return fma(fma(fma(fma(fma(fma(fma(4.98620188e-03, x, -5.44987293e-03), x, -2.48961081e-03), x,
                             8.51304457e-03),
                         x, -9.51561611e-03),
                     x, 1.03798267e-02),
                 x, -1.95869841e-02),
             x, 2.82094777e-01);
}

// airy: the factor of cos(y), with x = 1 / y, on [0, 0.531]. Error 5e-08.
float fit_airy_cos(float x) {
  return fma(fma(fma(fma(fma(fma(fma(-2.71966849e-02, x, 6.81132078e-02), x, -6.42226264e-02), x,
                             1.85736995e-02),
                         x, 1.64536703e-02),
                     x, -1.49319693e-02),
                 x, -2.77006663e-02),
             x, 3.98942262e-01);
}

// airy: the factor of sin(y), with x = 1 / y, on [0, 0.531]. Error 3e-08.
float fit_airy_sin(float x) {
  return fma(fma(fma(fma(fma(fma(fma(4.57284739e-03, x, 7.39806937e-03), x, -3.53871286e-02), x,
                             4.20631766e-02),
                         x, -1.74157619e-02),
                     x, -1.46835027e-02),
                 x, 2.77014151e-02),
             x, 3.98942292e-01);
}
