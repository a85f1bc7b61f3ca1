// Gaussian elimination of one panel, with partial pivoting.
#include "codegen/glsl/numbers.glsl"
#include "ops/linalg/matrix.glsl"

struct Args {
  Matrix a;
  Address pivots;
  Address info;
  uint pivot_stride;
  uint rows;
  uint columns;
  uint first;  // this panel's place on the diagonal of the whole matrix
  uint pivoting;
};
#include "codegen/glsl/arguments.glsl"
#include "ops/linalg/panel.glsl"

shared Number pivot_row[COLUMNS];
shared Number displaced_row[COLUMNS];

// Swaps the two rows, and leaves the new row `step` in pivot_row.
void bring_up(uint step, uint chosen) {
  barrier();
#if IN_SHARED_MEMORY
  if (THREAD < args.columns) {
    pivot_row[THREAD] = element(chosen, THREAD);
    set_element(chosen, THREAD, element(step, THREAD));
    set_element(step, THREAD, pivot_row[THREAD]);
  }
  barrier();
#else
  for (uint column = 0; column < args.columns; ++column) {
    if (owns(chosen)) pivot_row[column] = element(chosen, column);
    if (owns(step)) displaced_row[column] = element(step, column);
  }
  barrier();
  for (uint column = 0; column < args.columns && chosen != step; ++column) {
    if (owns(chosen)) set_element(chosen, column, displaced_row[column]);
    if (owns(step)) set_element(step, column, pivot_row[column]);
  }
#endif
}

void run(uint group) {
  open_panel(group);
  uint failed = 0;
  for (uint step = 0; step < min(args.rows, args.columns); ++step) {
    const uint largest = largest_in(step, step).row;
    const uint chosen = args.pivoting != 0 ? largest : step;
    bring_up(step, chosen);
    if (THREAD == 0) {
      store_i32(args.pivots, batch * args.pivot_stride + step, int(args.first + chosen + 1));
    }
    const Number pivot = pivot_row[step];
    if (failed == 0 && n_is_zero(pivot)) failed = args.first + step + 1;
    OWN_ROWS(row, step + 1) {
      Number factor = element(row, step);
      if (!n_is_zero(pivot)) factor = n_div(factor, pivot);
      set_element(row, step, factor);
      for (uint column = step + 1; column < args.columns; ++column) {
        set_element(row, column, n_fma(n_neg(factor), pivot_row[column], element(row, column)));
      }
    }
  }
  close_panel();
  if (THREAD == 0 && (args.first == 0 || load_i32(args.info, batch) == 0)) {
    store_i32(args.info, batch, int(failed));
  }
}
