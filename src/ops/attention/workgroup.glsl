// The operations of scores.glsl on workgroup-wide cooperative matrices, which the driver stages.

#define Scores coopmat<float, gl_ScopeWorkgroup, ROWS, COLUMNS, gl_MatrixUseAccumulator>
#define Rows Scores
#define Sums coopmat<float, gl_ScopeWorkgroup, ROWS, SLICE, gl_MatrixUseAccumulator>
#define Held coopmat<Half, gl_ScopeWorkgroup, ROWS, HEAD, gl_MatrixUseA>
#define BAND_ROWS ROWS
#if SIZE(OUT) == 2
#define Stored Half
#else
#define Stored float
#endif

#define EACH(s, f) coopMatPerElementNV(s, s, f)
#define EACH_WITH(s, f, other) coopMatPerElementNV(s, s, f, other)
#define EACH_BY_ROW EACH_WITH
#define EACH_ROW EACH_WITH

layout(buffer_reference, scalar, buffer_reference_align = 16) buffer Halves { Half at[]; };
layout(buffer_reference, scalar, buffer_reference_align = 16) buffer Results { Stored at[]; };

#if RAGGED
#define CLAMP gl_CooperativeMatrixClampModeConstantNV
#else
#define CLAMP gl_CooperativeMatrixClampModeUndefinedNV
#endif
#define Layout tensorLayoutNV<2, CLAMP>

Matrix streams[2];
uint stream_row;

// Masking the stride lets the compiler prove that rows are aligned.
#define WINDOW(matrix, row, height, column, width)                                       \
  sliceTensorLayoutNV(                                                                   \
      setTensorLayoutStrideNV(                                                           \
          setTensorLayoutDimensionNV(createTensorLayoutNV(2, CLAMP), matrix.rows, HEAD), \
          matrix.stride & ~7u, 1),                                                       \
      row, height, column, width)

uint band_start() { return 0; }
void open_streams(Matrix a, Matrix b, uint first) { streams = Matrix[2](a, b); }
void step_to(uint first, bool more) { stream_row = first; }

Held hold(Matrix tile) {
  Held held;
  coopMatLoadTensorNV(held, Halves(tile.data).at, 0, WINDOW(tile, 0, ROWS, 0, HEAD));
  return held;
}

Scores correlate(Held held, uint slot) {
  coopmat<Half, gl_ScopeWorkgroup, HEAD, COLUMNS, gl_MatrixUseB> other;
  coopMatLoadTensorNV(other, Halves(streams[slot].data).at, 0,
                      WINDOW(streams[slot], stream_row, COLUMNS, 0, HEAD),
                      createTensorViewNV(2, false, 1, 0));
  return coopMatMulAdd(held, other, Scores(0.0));
}

void accumulate(inout Sums sums, Scores weights, uint slot, uint column) {
  coopmat<Half, gl_ScopeWorkgroup, COLUMNS, SLICE, gl_MatrixUseB> other;
  coopMatLoadTensorNV(other, Halves(streams[slot].data).at, 0,
                      WINDOW(streams[slot], stream_row, COLUMNS, column, SLICE));
  sums = coopMatMulAdd(coopmat<Half, gl_ScopeWorkgroup, ROWS, COLUMNS, gl_MatrixUseA>(weights),
                       other, sums);
}

float larger(const float a, const float b) { return max(a, b); }
float added(const float a, const float b) { return a + b; }
float either(const float a, const float b) { return a; }
float larger_at(const uint row, const uint column, const float a, const float b) {
  return max(a, b);
}

Sums no_sums() { return Sums(0.0); }

void scale_rows(inout Sums sums, Rows factors) {
  Sums widened;
  coopMatReduceNV(widened, factors, gl_CooperativeMatrixReduceRowNV, either);
  sums *= widened;
}

void store_sums(Sums sums, Matrix tile, uint column, float factor) {
  coopMatStoreTensorNV(
      coopmat<Stored, gl_ScopeWorkgroup, ROWS, SLICE, gl_MatrixUseAccumulator>(sums * factor),
      Results(tile.data).at, 0, WINDOW(tile, 0, ROWS, column, SLICE));
}

Rows rows_of(float value) { return Rows(value); }

Rows row_max(Scores scores, Rows least) {
  Rows result;
  coopMatReduceNV(result, scores, gl_CooperativeMatrixReduceRowNV, larger);
  coopMatPerElementNV(result, result, larger_at, least);
  return result;
}

void add_rows(inout Rows partial, Rows decay, Scores scores) {
  Rows sum;
  coopMatReduceNV(sum, scores, gl_CooperativeMatrixReduceRowNV, added);
  partial = partial * decay + sum;
}

Rows row_totals(Rows partial) { return partial; }
