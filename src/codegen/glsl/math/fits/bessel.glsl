// Written by tools/fit_polynomials.py.

// j0(y) / y^0 with x = y^2, on [0, 4]. Error 2e-09.
float fit_j0(float x) {
  return fma(
      fma(fma(fma(fma(-6.22359764e-08, x, 6.75625870e-06), x, -4.33974434e-04), x, 1.56249506e-02),
          x, -2.49999985e-01),
      x, 1.00000000e+00);
}

// i0(y) / y^0 with x = y^2, on [0, 64]. Error 1e-08.
float fit_i0(float x) {
  return fma(fma(fma(fma(fma(fma(fma(fma(fma(5.69174972e-17, x, 5.88019123e-15), x, 2.62714828e-12),
                                     x, 4.62759137e-10),
                                 x, 6.79915146e-08),
                             x, 6.77956905e-06),
                         x, 4.34041169e-04),
                     x, 1.56249627e-02),
                 x, 2.50000030e-01),
             x, 1.00000000e+00);
}

// y^0 (y0(y) - 2/pi log(y / 2) j0(y)) with x = y^2, on [0, 4]. Error 8e-09.
float fit_y0(float x) {
  return fma(
      fma(fma(fma(fma(7.12598194e-08, x, -6.51495975e-06), x, 3.47166409e-04), x, -9.17926524e-03),
          x, 6.72883093e-02),
      x, 3.67466897e-01);
}

// y^0 (k0(y) + (-1)^0 log(y / 2) i0(y)) with x = y^2, on [0, 4]. Error 7e-09.
float fit_k0(float x) {
  return fma(
      fma(fma(fma(fma(1.29584592e-07, x, 1.01359965e-05), x, 5.45388728e-04), x, 1.44182779e-02), x,
          1.05696179e-01),
      x, -5.77215672e-01);
}

// sqrt(y) i0(y) without its exponential, with x = 1 / y, on [0, 0.125]. Error 3e-08.
float fit_i0_far(float x) {
  return fma(
      fma(fma(fma(fma(2.12251067e-01, x, 4.28366400e-02), x, 2.73244958e-02), x, 2.82036774e-02), x,
          4.98644263e-02),
      x, 3.98942292e-01);
}

// sqrt(y) k0(y) without its exponential, with x = 1 / y, on [0, 0.5]. Error 8e-09.
float fit_k0_far(float x) {
  return fma(fma(fma(fma(fma(fma(fma(-5.22748753e-02, x, 1.27924621e-01), x, -1.47590280e-01), x,
                             1.18301377e-01),
                         x, -8.96145254e-02),
                     x, 8.80159885e-02),
                 x, -1.56662419e-01),
             x, 1.25331414e+00);
}

// hankel0: the factor of cos(y), with x = 1 / y, on [0, 0.5]. Error 5e-08.
float fit_hankel0_cos(float x) {
  return fma(fma(fma(fma(fma(fma(fma(-9.36482996e-02, x, 2.21765295e-01), x, -2.00802594e-01), x,
                             5.91410138e-02),
                         x, 4.34465855e-02),
                     x, -3.98708135e-02),
                 x, -7.05175400e-02),
             x, 5.64189553e-01);
}

// hankel0: the factor of sin(y), with x = 1 / y, on [0, 0.5]. Error 5e-08.
float fit_hankel0_sin(float x) {
  return fma(fma(fma(fma(fma(fma(fma(1.10546043e-02, x, 2.34384388e-02), x, -9.98792425e-02), x,
                             1.16411380e-01),
                         x, -4.76066694e-02),
                     x, -3.93076986e-02),
                 x, 7.05157295e-02),
             x, 5.64189613e-01);
}

// j1(y) / y^1 with x = y^2, on [0, 4]. Error 3e-10.
float fit_j1(float x) {
  return fma(
      fma(fma(fma(fma(-5.29182786e-09, x, 6.76762625e-07), x, -5.42511589e-05), x, 2.60416535e-03),
          x, -6.25000000e-02),
      x, 5.00000000e-01);
}

// i1(y) / y^1 with x = y^2, on [0, 64]. Error 3e-09.
float fit_i1(float x) {
  return fma(fma(fma(fma(fma(fma(fma(fma(fma(2.69672915e-18, x, 3.64627540e-16), x, 1.60242764e-13),
                                     x, 3.32717257e-11),
                                 x, 5.65916647e-09),
                             x, 6.78077470e-07),
                         x, 5.42539965e-05),
                     x, 2.60416558e-03),
                 x, 6.25000000e-02),
             x, 5.00000000e-01);
}

// y^1 (y1(y) - 2/pi log(y / 2) j1(y)) with x = y^2, on [0, 4]. Error 3e-08.
float fit_y1(float x) {
  return fma(
      fma(fma(fma(fma(-6.05494620e-07, x, 4.72381180e-05), x, -1.80502806e-03), x, 2.67679859e-02),
          x, 2.45790165e-02),
      x, -6.36619806e-01);
}

// y^1 (k1(y) + (-1)^1 log(y / 2) i1(y)) with x = y^2, on [0, 4]. Error 2e-08.
float fit_k1(float x) {
  return fma(fma(fma(fma(fma(-1.21452615e-06, x, -7.43712808e-05), x, -2.83823605e-03), x,
                     -4.20480371e-02),
                 x, 3.86075526e-02),
             x, 1.00000000e+00);
}

// sqrt(y) i1(y) without its exponential, with x = 1 / y, on [0, 0.125]. Error 3e-08.
float fit_i1_far(float x) {
  return fma(
      fma(fma(fma(fma(-6.00641966e-01, x, 5.45863062e-02), x, -5.08876294e-02), x, -4.63733971e-02),
          x, -1.49608463e-01),
      x, 3.98942292e-01);
}

// sqrt(y) k1(y) without its exponential, with x = 1 / y, on [0, 0.5]. Error 9e-09.
float fit_k1_far(float x) {
  return fma(fma(fma(fma(fma(fma(fma(6.53059632e-02, x, -1.60340935e-01), x, 1.87103391e-01), x,
                             -1.54611990e-01),
                         x, 1.25967115e-01),
                     x, -1.46747932e-01),
                 x, 4.69990671e-01),
             x, 1.25331414e+00);
}

// hankel1: the factor of cos(y), with x = 1 / y, on [0, 0.5]. Error 5e-08.
float fit_hankel1_cos(float x) {
  return fma(fma(fma(fma(fma(fma(fma(3.73111777e-02, x, -1.52651630e-02), x, -9.20832455e-02), x,
                             1.38981566e-01),
                         x, -6.45714477e-02),
                     x, -6.57354891e-02),
                 x, 2.11562842e-01),
             x, -5.64189553e-01);
}

// hankel1: the factor of sin(y), with x = 1 / y, on [0, 0.5]. Error 5e-08.
float fit_hankel1_sin(float x) {
  return fma(fma(fma(fma(fma(fma(fma(1.14574268e-01, x, -2.75481611e-01), x, 2.56486863e-01), x,
                             -8.07434842e-02),
                         x, -5.97226508e-02),
                     x, 6.63072467e-02),
                 x, 2.11565137e-01),
             x, 5.64189613e-01);
}
