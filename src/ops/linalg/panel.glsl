// Up to COLUMNS columns of a matrix, which one workgroup factors. The shader declares `Matrix a`,
// `uint rows` and `uint columns` among its arguments.
//
// Row i belongs to thread i % WORKGROUP_SIZE, and no other touches it in device memory. So all that
// threads tell each other goes through shared memory, and device memory need not be coherent.

uint batch;

// The loop over this thread's rows, from `first` on.
#define OWN_ROWS(row, first)                                                              \
  for (uint row = (first) + ((THREAD - (first)) & (WORKGROUP_SIZE - 1)); row < args.rows; \
       row += WORKGROUP_SIZE)

bool owns(uint row) { return (row & (WORKGROUP_SIZE - 1)) == THREAD; }

#if IN_SHARED_MEMORY
shared Number panel[COLUMNS][WORKGROUP_SIZE + 1];

Number element(uint row, uint column) { return panel[column][row]; }
void set_element(uint row, uint column, Number value) { panel[column][row] = value; }

void open_panel(uint group) {
  batch = group;
  [[unroll]] for (uint column = 0; column < COLUMNS; ++column) {
    if (THREAD < args.rows && column < args.columns) {
      panel[column][THREAD] = GET(args.a, batch, THREAD, column);
    }
  }
}

void close_panel() {
  for (uint column = 0; THREAD < args.rows && column < args.columns; ++column) {
    SET(args.a, batch, THREAD, column, panel[column][THREAD]);
  }
}
#else
Number element(uint row, uint column) { return GET(args.a, batch, row, column); }
void set_element(uint row, uint column, Number value) { SET(args.a, batch, row, column, value); }
void open_panel(uint group) { batch = group; }
void close_panel() {}
#endif

struct Largest {
  Part size;
  uint row;
};
shared Largest candidates[WORKGROUP_SIZE];

Largest larger_of(Largest a, Largest b) {
  if (n_lt(a.size, b.size) || n_eq(a.size, b.size) && b.row < a.row) return b;
  return a;
}

// The first of the largest elements of a column, from row `first` on, by LAPACK's measure. Every
// thread must call this.
Largest largest_in(uint column, uint first) {
  Largest best = Largest(Part(0), first);
  OWN_ROWS(row, first) {
    const Number value = element(row, column);
    const Part size = n_add(n_abs(n_real(value)), n_abs(n_imag(value)));
    if (n_lt(best.size, size)) best = Largest(size, row);
  }
#if HAS_SUBGROUPS && !IS_DOUBLE
  [[unroll]] for (uint span = 1; span < SUBGROUP_SIZE; span *= 2) {
    best = larger_of(
        best, Largest(subgroupShuffleXor(best.size, span), subgroupShuffleXor(best.row, span)));
  }
#if WORKGROUP_SIZE > SUBGROUP_SIZE
  if (gl_SubgroupInvocationID == 0) candidates[gl_SubgroupID] = best;
  barrier();
  for (uint i = 0; i < WORKGROUP_SIZE / SUBGROUP_SIZE; ++i) best = larger_of(best, candidates[i]);
#endif
#else
  candidates[THREAD] = best;
  barrier();
  for (uint span = WORKGROUP_SIZE / 2; span > 0; span /= 2) {
    if (THREAD < span) {
      best = larger_of(best, candidates[THREAD + span]);
      candidates[THREAD] = best;
    }
    barrier();
  }
  best = candidates[0];
#endif
  barrier();
  return best;
}
