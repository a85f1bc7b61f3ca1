// Householder's QR factorization of one panel, with LAPACK's choice of signs.
#include "codegen/glsl/numbers.glsl"
#include "ops/linalg/matrix.glsl"

struct Args {
  Matrix a;
  Address tau;
  uint tau_stride;
  uint rows;
  uint columns;
};
#include "codegen/glsl/arguments.glsl"
#include "ops/linalg/panel.glsl"

shared Number shares[COLUMNS][WORKGROUP_SIZE + 1];
shared Number totals[COLUMNS];
shared Number head;

// Adds up all threads' shares of those columns.
void add_shares(uint first, uint end) {
  barrier();
  if (THREAD >= first && THREAD < end) {
    Number total = Number(0);
    for (uint i = 0; i < WORKGROUP_SIZE; ++i) total = n_add(total, shares[THREAD][i]);
    totals[THREAD] = total;
  }
  barrier();
}

// The length of the column below the diagonal, scaled so that its squares stay in range.
Part length_below(uint step) {
  const Part largest = largest_in(step, step + 1).size;
  const Part scale = n_is_zero(largest) ? PART(1.0) : largest;
  Part sum = Part(0);
  OWN_ROWS(row, step + 1) sum = n_add(sum, n_norm(n_div(element(row, step), scale)));
  shares[step][THREAD] = NUMBER(sum);
  if (owns(step)) head = element(step, step);
  add_shares(step, step + 1);
  return n_mul(scale, n_sqrt(n_real(totals[step])));
}

// Turns the column into its reflector, and returns tau.
Number make_reflector(uint step) {
  const Part below = length_below(step);
  const Number alpha = head;
  if (n_is_zero(below) && n_is_zero(n_imag(alpha))) return Number(0);
  const Part beta = n_neg(n_copysign(n_hypot(n_abs(alpha), below), n_real(alpha)));
  const Number gap = n_sub(alpha, NUMBER(beta));
  OWN_ROWS(row, step + 1) set_element(row, step, n_div(element(row, step), gap));
  if (owns(step)) set_element(step, step, NUMBER(beta));
  return n_div(n_neg(gap), beta);
}

Number reflector(uint row, uint step) {
  return row == step ? NUMBER(PART(1.0)) : element(row, step);
}

void run(uint group) {
  open_panel(group);
  for (uint step = 0; step < min(args.rows, args.columns); ++step) {
    const Number tau = make_reflector(step);
    if (THREAD == 0) STORE(X, args.tau, batch * args.tau_stride + step, tau);
    for (uint column = step + 1; column < args.columns; ++column) {
      Number sum = Number(0);
      OWN_ROWS(row, step) sum = n_fma(n_conj(reflector(row, step)), element(row, column), sum);
      shares[column][THREAD] = sum;
    }
    add_shares(step + 1, args.columns);
    for (uint column = step + 1; column < args.columns && !n_is_zero(tau); ++column) {
      const Number factor = n_neg(n_mul(n_conj(tau), totals[column]));
      OWN_ROWS(row, step) {
        set_element(row, column, n_fma(reflector(row, step), factor, element(row, column)));
      }
    }
  }
  close_panel();
}
