// Written by tools/fit_polynomials.py.

// erfinv(y) / y with x = w - 2.5 and w = -log(1 - y^2), on [-2.5, 2.5]. Error 4e-08.
float fit_erfinv(float x) {
  return fma(
      fma(fma(fma(fma(fma(fma(fma(fma(-8.25839130e-09, x, 2.80641252e-08), x, 4.60208383e-07), x,
                              -3.52215739e-06),
                          x, -4.94440656e-06),
                      x, 2.18571760e-04),
                  x, -1.25275471e-03),
              x, -4.17766254e-03),
          x, 2.46640280e-01),
      x, 1.50140941e+00);
}

// The same times r = w^-0.5, with x = r - 0.25, on [-0.153, 0.198]. Error 9e-08.
float fit_erfinv_tail(float x) {
  return fma(
      fma(fma(fma(fma(fma(fma(fma(fma(fma(6.74893896e+03, x, -5.86014282e+02), x, -8.10555542e+02),
                                  x, 7.10998344e+00),
                              x, 3.65263405e+01),
                          x, 6.55002785e+00),
                      x, -5.68276703e-01),
                  x, 5.62747300e-01),
              x, 8.06194916e-02),
          x, -1.98184460e-01),
      x, 9.59945977e-01);
}
