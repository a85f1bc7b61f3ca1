// The self-test of M x N x K matrices of IN, used as the products and attention use them. With
// OPERATIONS, of what VK_NV_cooperative_matrix2 adds. All values are small whole numbers, so exact.

#define Left coopmat<Half, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define Right coopmat<Half, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor

// Four factors lie in padded lines of chunks, eight halves each: A and B by rows, then by columns.
const uint LINES = max(M, max(N, K));
const uint PITCH = LINES / 8 + 1;
const uint FACTOR = LINES * PITCH;
shared uvec4 factors[4 * FACTOR];
shared uvec4 cells[M * N / 4];

float left_at(uint m, uint k) { return float((m * 5 + k * 3) % 7) - 3.0; }
float right_at(uint k, uint n) { return float((k * 4 + n * 7) % 11) - 5.0; }

float product_at(uint m, uint n) {
  float sum = 0.0;
  for (uint k = 0; k < K; ++k) sum += left_at(m, k) * right_at(k, n);
  return sum;
}

float factor_at(uint factor, uint line, uint along) {
  const uvec2 at = factor < 2 ? uvec2(line, along) : uvec2(along, line);
  return float(opaque_zero) + (factor % 2 == 0 ? left_at(at.x, at.y) : right_at(at.x, at.y));
}

// Each of `cells` starts as its own position.
void fill_shared() {
  for (uint chunk = THREAD; chunk < 4 * FACTOR; chunk += WORKGROUP_SIZE) {
    const uint factor = chunk / FACTOR;
    const uint line = chunk % FACTOR / PITCH;
    uvec4 words;
    for (uint word = 0; word < 4; ++word) {
      const uint along = chunk % PITCH * 8 + word * 2;
      words[word] = PASTE(
          pack2_, IN)(vec2(factor_at(factor, line, along), factor_at(factor, line, along + 1)));
    }
    factors[chunk] = words;
  }
  for (uint quad = THREAD; quad < M * N / 4; quad += WORKGROUP_SIZE) {
    cells[quad] = floatBitsToUint(vec4(quad * 4) + vec4(0, 1, 2, 3));
  }
  barrier();
}

const uint PRODUCT = 0, POSITION = 1, TWO_PRODUCTS_AND_POSITION = 2, ROW_MAX = 3, ROW_SUM = 4;

float expected_at(uint kind, uint m, uint n) {
  if (kind == PRODUCT) return product_at(m, n);
  if (kind == POSITION) return float(m * N + n);
  if (kind == TWO_PRODUCTS_AND_POSITION) return 2.0 * product_at(m, n) + float(m * N + n);
  float all = product_at(m, 0);
  for (uint column = 1; column < N; ++column) {
    const float next = product_at(m, column);
    all = kind == ROW_MAX ? max(all, next) : all + next;
  }
  return all;
}

// Every subgroup has computed the same, and the last one's is looked at.
uint mistakes_in(Sums sums, uint kind) {
  barrier();
  if (gl_SubgroupID == WORKGROUP_SIZE / SUBGROUP_SIZE - 1)
    coopMatStore(sums, cells, 0, N / 4, ROW_MAJOR);
  barrier();
  uint mistakes = 0;
  for (uint cell = THREAD; cell < M * N; cell += WORKGROUP_SIZE) {
    mistakes +=
        uint(uintBitsToFloat(cells[cell / 4][cell % 4]) != expected_at(kind, cell / N, cell % N));
  }
  return mistakes;
}

#define EACH_ELEMENT(e) [[unroll]] for (int e = 0; e < sums.length(); ++e)

#if OPERATIONS
float row_bits(const uint row, const uint column, const float x) { return uintBitsToFloat(row); }
float column_bits(const uint row, const uint column, const float x) {
  return uintBitsToFloat(column);
}
float larger(const float a, const float b) { return max(a, b); }
float added(const float a, const float b) { return a + b; }
#endif

bool is_right(uint group) {
  fill_shared();
  Left a;
  Right b;
  coopMatLoad(a, factors, 0, PITCH, ROW_MAJOR);
  coopMatLoad(b, factors, FACTOR, PITCH, ROW_MAJOR);
  Sums sums = coopMatMulAdd(a, b, Sums(0.0));
#if OPERATIONS
  Sums rows, columns, largest, totals;
  coopMatPerElementNV(rows, Sums(0.0), row_bits);
  coopMatPerElementNV(columns, Sums(0.0), column_bits);
  coopMatReduceNV(largest, sums, gl_CooperativeMatrixReduceRowNV, larger);
  coopMatReduceNV(totals, sums, gl_CooperativeMatrixReduceRowNV, added);
  Sums positions = Sums(0.0);
  EACH_ELEMENT(e) {
    const uvec2 at = floatBitsToUint(vec2(rows[e], columns[e]));
    positions[e] = float(at.x * N + at.y);
    sums[e] = left_at(at.x, at.y);
  }
  uint mistakes = mistakes_in(positions, POSITION);
  mistakes += mistakes_in(largest, ROW_MAX);
  mistakes += mistakes_in(totals, ROW_SUM);
  mistakes += mistakes_in(coopMatMulAdd(Left(sums), b, Sums(0.0)), PRODUCT);
  return mistakes == 0;
#else
  Sums positions;
  coopMatLoad(positions, cells, 0, N / 4, ROW_MAJOR);
  coopMatLoad(a, factors, 2 * FACTOR, PITCH, COLUMN_MAJOR);
  coopMatLoad(b, factors, 3 * FACTOR, PITCH, COLUMN_MAJOR);
  sums = coopMatMulAdd(a, b, sums);
  EACH_ELEMENT(e) sums[e] += positions[e];
  return mistakes_in(sums, TWO_PRODUCTS_AND_POSITION) == 0;
#endif
}
