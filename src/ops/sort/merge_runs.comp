// Merges each WAYS neighbouring runs. A record's new rank is its old one plus the number of records
// that precede it in the other runs, so threads need nothing from each other.
#include "ops/sort/records.glsl"

struct Args {
  Target target;
  Address records;
  Divisor row_length;
  Divisor run_length;
  uint count;
  Walk walk;  // over the rows: source, values, indices
};
#include "codegen/glsl/arguments.glsl"
DEFINE_WALK

#define EACH_OTHER [[unroll]] for (uint k = 0; k < WAYS - 1; ++k)

void run(uint group) {
  const uint i = group * WORKGROUP_SIZE + THREAD;
  if (i >= args.count) return;
  const Record record = load_record(args.records, i);
  uint row = i;
  uint own = peel(row, args.row_length);
  uint rank = peel(own, args.run_length);

  uint first[WAYS - 1];
  uint length[WAYS - 1];
  uint before[WAYS - 1];
  EACH_OTHER {
    const uint start = min((own ^ (k + 1)) * args.run_length.value, args.row_length.value);
    first[k] = row * args.row_length.value + start;
    length[k] = min(args.run_length.value, args.row_length.value - start);
    before[k] = 0;
  }
  // The searches advance together and without branches, so that their loads overlap.
  for (uint step = 1u << findMSB(args.run_length.value); step > 0; step /= 2) {
    EACH_OTHER {
      const uint probe = before[k] + step;
      const Record other = load_record(args.records, probe <= length[k] ? first[k] + probe - 1 : i);
      before[k] = precedes(other, record) ? probe : before[k];
    }
  }
  EACH_OTHER rank += before[k];
  if (rank < args.target.run_length) {
    store_record(args.target, row, walk(row), own / WAYS, rank, record);
  }
}
