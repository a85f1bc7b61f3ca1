// Checks the offsets of packed sequences, and writes the table that ragged.glsl reads. The rows
// before the first sequence and after the last are segments too, whose rows meet nothing.
#include "codegen/glsl/bad_value.glsl"

struct Args {
  Address segments;
  Address query_offsets;
  Address key_offsets;
  Address key_counts;
  Address fault;
  uint sequences;
  uint queries;
  uint keys;
};
#include "codegen/glsl/arguments.glsl"

// The first row and the number of rows, which lie inside the tensor even if the offsets do not.
uvec2 span_of(Address offsets, uint segment, uint total) {
  const uint start = segment == 0 ? 0 : uint(load_i32(offsets, segment - 1));
  const uint end = segment > args.sequences ? total : uint(load_i32(offsets, segment));
  if (start <= end && end <= total) return uvec2(start, end - start);
  report_bad_value(args.fault);
  return uvec2(0);
}

void run(uint group) {
  const uint segment = group * WORKGROUP_SIZE + THREAD;
  if (segment >= args.sequences + 2) return;
  uvec4 spans = uvec4(span_of(args.query_offsets, segment, args.queries),
                      span_of(args.key_offsets, segment, args.keys));
  if (args.key_counts != 0 && segment - 1 < args.sequences) {
    const uint count = uint(load_i32(args.key_counts, segment - 1));
    if (count > spans.w) report_bad_value(args.fault);
    spans.w = min(spans.w, count);
  }
  for (uint i = 0; i < 4; ++i) store_i32(args.segments, segment * 4 + i, int(spans[i]));
}
