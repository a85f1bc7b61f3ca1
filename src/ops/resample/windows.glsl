// Pooling windows along one axis: sliding ones, or with ADAPTIVE those that tile the source.
// Ranges are half-open.

#if ADAPTIVE
// The floor and the ceiling of i * to / from and (i + 1) * to / from.
ivec2 rescale_cell(int i, int from, int to) {
  const uint64_t end = uint64_t(i + 1) * uint(to) + uint(from - 1);
  if (end >> 32 == 0) return ivec2(uvec2(uint(i) * uint(to), uint(end)) / uint(from));
  return ivec2(uint64_t(i) * uint(to) / uint(from), end / uint(from));
}

ivec2 window_of(Axis axis, int target) {
  return rescale_cell(target, axis.target_size, axis.source_size);
}

ivec2 targets_of(Axis axis, int source) {
  return rescale_cell(source, axis.source_size, axis.target_size);
}
#else
// The window, padding included.
ivec2 window_of(Axis axis, int target) {
  const int first = target * int(axis.stride.value) - axis.padding;
  return ivec2(first, first + (axis.window - 1) * axis.dilation + 1);
}

// The targets whose windows span `source`.
ivec2 targets_of(Axis axis, int source) {
  const int padded = source + axis.padding;
  const int before = padded - (axis.window - 1) * axis.dilation - 1;
  const int first = before < 0 ? 0 : int(quotient(uint(before), axis.stride)) + 1;
  return ivec2(first, min(int(quotient(uint(padded), axis.stride)) + 1, axis.target_size));
}
#endif
