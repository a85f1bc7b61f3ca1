// Declares `args`, from the shader's `struct Args`.
//
// Arguments are push constants when they fit. Otherwise they are a row of a table in device memory,
// and one dispatch can then serve many launches of the kernel, each with its own row.

#ifdef HAS_CARGO
#define CARGO_ARGUMENTS Cargo cargo;
#else
#define CARGO_ARGUMENTS
#endif

layout(buffer_reference, scalar, buffer_reference_align = 8) restrict readonly buffer ArgsRow {
  Args value;
  CARGO_ARGUMENTS
  // Never read: its offset tells the compiler how large Args is. It is 8 bytes wide because Metal
  // cannot put a member in another struct's padding.
  uint64_t end_of_args;
};
ArgsRow args_row;

#if ARGS_IN_TABLE
layout(push_constant, scalar) uniform Push {
  uint first_group;
  uint zero;
  Address rows;
  Address first_groups;  // for each row, the first group that belongs to it
  uint row_count;
  uint row_bytes;
}
push;
#if IS_SOFTWARE
// lavapipe runs a uniform load even where no lane is active, and may then have no address for it.
// So the row is read before control flow can diverge.
Args args;
#ifdef HAS_CARGO
Cargo cargo_args;
#endif
#else
#define args args_row.value
#define cargo_args args_row.cargo
#endif

uint locate_group(uint group) {
  uint low = 0;
  uint high = push.row_count;
  while (high - low > 1) {
    const uint middle = (low + high) / 2;
    if (uint(load_i32(push.first_groups, middle)) <= group) {
      low = middle;
    } else {
      high = middle;
    }
  }
  args_row = ArgsRow(push.rows + low * push.row_bytes);
#if IS_SOFTWARE
  args = args_row.value;
#ifdef HAS_CARGO
  cargo_args = args_row.cargo;
#endif
#endif
  return group - uint(load_i32(push.first_groups, low));
}
#else
layout(push_constant, scalar) uniform Push {
  uint first_group;
  uint zero;
  Args value;
  CARGO_ARGUMENTS
}
push;
#define args push.value
#define cargo_args push.cargo

uint locate_group(uint group) { return group; }
#endif

void run(uint group);

void main() {
  opaque_zero = push.zero;
  run(locate_group(push.first_group + gl_WorkGroupID.x));
}
