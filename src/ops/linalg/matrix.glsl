// A batch of matrices in device memory: the twin of bind_input() in blocks.h.
#ifndef KEEL_LINALG_MATRIX_GLSL
#define KEEL_LINALG_MATRIX_GLSL

struct Matrix {
  Address data;
  uint batch_stride;
  uint row_stride;
  uint column_stride;
  uint column_major;
};

uint offset_of(Matrix m, uint batch, uint row, uint column) {
  return batch * m.batch_stride + row * m.row_stride + column * m.column_stride;
}

#define GET(m, batch, row, column) LOAD(X, m.data, offset_of(m, batch, row, column))
#define SET(m, batch, row, column, value) STORE(X, m.data, offset_of(m, batch, row, column), value)

// The row and column of element i of a block, in the order that makes neighbours read neighbours.
uvec2 place_in_block(Matrix m, uint i, uint rows, uint columns) {
  return m.column_major != 0 ? uvec2(i % rows, i / rows) : uvec2(i / columns, i % columns);
}

#endif
