// Written by tools/fit_polynomials.py.

// (exp(x) - 1 - x) / x^2, on [-0.347, 0.347]. Error 1e-08.
float fit_exp(float x) {
  return fma(fma(fma(fma(1.38690404e-03, x, 8.36641714e-03), x, 4.16674539e-02), x, 1.66665450e-01),
             x, 4.99999970e-01);
}

// (log(1 + x) - x) / x^2, on [-0.293, 0.415]. Error 4e-09.
float fit_log(float x) {
  return fma(fma(fma(fma(fma(fma(fma(fma(-7.61271939e-02, x, 1.29059196e-01), x, -1.32468551e-01),
                                 x, 1.41816273e-01),
                             x, -1.66086167e-01),
                         x, 2.00019851e-01),
                     x, -2.50016034e-01),
                 x, 3.33333254e-01),
             x, -4.99999881e-01);
}

// (atanh(y) - y - y^3 / 3) / y^5 with x = y^2, on [0, 0.03]. Error 7e-09.
float fit_atanh(float x) { return fma(fma(1.16055816e-01, x, 1.42781869e-01), x, 2.00000286e-01); }

// (sin(y) - y) / y^3 with x = y^2, on [0, 0.6241]. Error 4e-09.
float fit_sin(float x) { return fma(fma(-1.95086628e-04, x, 8.33211001e-03), x, -1.66666538e-01); }

// (cos(y) - 1) / y^2 with x = y^2, on [0, 0.6241]. Error 1e-10.
float fit_cos(float x) {
  return fma(fma(fma(2.44308885e-05, x, -1.38873025e-03), x, 4.16666456e-02), x, -5.00000000e-01);
}

// (tan(y) - y) / y^3 with x = y^2, on [0, 0.6241]. Error 1e-09.
float fit_tan(float x) {
  return fma(fma(fma(fma(fma(fma(4.45334148e-03, x, -6.58547142e-05), x, 1.09579340e-02), x,
                         2.12351177e-02),
                     x, 5.40690683e-02),
                 x, 1.33325815e-01),
             x, 3.33333522e-01);
}

// (tanh(y) - y) / y^3 with x = y^2, on [0, 0.36]. Error 3e-09.
float fit_tanh(float x) {
  return fma(
      fma(fma(fma(-5.89796668e-03, x, 2.07986254e-02), x, -5.37847169e-02), x, 1.33319363e-01), x,
      -3.33332986e-01);
}
