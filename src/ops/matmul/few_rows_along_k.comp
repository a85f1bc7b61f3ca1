// A few rows times a matrix whose columns are contiguous. A team of threads takes two columns.
#include "codegen/glsl/workgroup.glsl"
#include "ops/matmul/few_rows.glsl"

const uint WIDTH = 16 / SIZE(IN);

// The WIDTH elements of a line from `k` on, as they lie in memory, with zeros past the last.
uvec4 load_piece(Address factor, uint start, uint stride, uint k, const bool wide) {
  if (wide) {
    const uvec4 piece = load_words4(ADVANCE(IN, factor, start + (k < k_end ? k : 0)));
    return k < k_end ? piece : uvec4(0);
  }
  uvec4 piece = uvec4(0);
  EACH(i, WIDTH) {
    const Address at = ADVANCE(IN, factor, start + min(k + i, k_end - 1) * stride);
    const uint bits = PASTE(load_bits, SIZE(IN))(at);
    piece[i * SIZE(IN) / 4] |= (k + i < k_end ? bits : 0) << (i * SIZE(IN) % 4 * 8);
  }
  return piece;
}

float element_of(uvec4 piece, uint i) {
#if SIZE(IN) == 4
  return uintBitsToFloat(piece[i]);
#else
  return PASTE(unpack2_, IN)(piece[i / 2])[i % 2];
#endif
}

void run(uint group) {
  locate(group);
  const uint n = 2 * (group_in_row * teams() + team_index);
  const uint stride = args.team * WIDTH;
  vec2 sums[ROWS];
  EACH(m, ROWS) sums[m] = vec2(0);

  [[dont_unroll]] for (uint k = k_begin + member * WIDTH; k < k_end; k += AHEAD * stride) {
    uvec4 columns[AHEAD][2];
    EACH(i, AHEAD) EACH(j, 2) {
      columns[i][j] =
          load_piece(args.b, start_of_column(n + j), args.b_strides.z, k + i * stride, B_WIDE != 0);
    }
    EACH(i, AHEAD) EACH(m, ROWS) {
      const uvec4 row =
          load_piece(args.a, start_of_row(m), args.a_strides.z, k + i * stride, A_WIDE != 0);
      EACH(e, WIDTH) {
        const vec2 pair = vec2(element_of(columns[i][0], e), element_of(columns[i][1], e));
        sums[m] = fma(vec2(element_of(row, e)), pair, sums[m]);
      }
    }
  }

  vec2 own = vec2(0);
  EACH(m, ROWS) {
    const vec2 total = row_sum(sums[m], args.team);
    if (member == m) own = total;
  }
  if (member < args.m && n < args.n) {
    store_output(args.result, uvec3(matrix, member, n), min(args.n - n, 2), vec4(own, 0, 0));
  }
}
