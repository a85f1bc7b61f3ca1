// Sorts tiles of a row in shared memory with a bitonic network. Small tiles share a workgroup.
#include "ops/sort/keys.glsl"
#include "ops/sort/records.glsl"

struct Args {
  Target target;
  Address source;
  KeyFormat format;
  uint descending;
  uint row_length;
  uint tile_bits;
  uint slots;  // records in a workgroup
  uint tiles;
  Divisor tiles_in_row;
  Walk walk;  // over the rows: source, values, indices
};
#include "codegen/glsl/arguments.glsl"
DEFINE_WALK

shared Record slots[TILE];

// What a slot stands for. It is padding unless `used`.
struct Place {
  uint row;
  uint tile;
  uint rank;
  uint position;
  bool used;
};

Place place_of(uint group, uint slot) {
  Place place;
  place.row = group * (args.slots >> args.tile_bits) + (slot >> args.tile_bits);
  place.used = place.row < args.tiles;
  place.tile = peel(place.row, args.tiles_in_row);
  place.rank = slot & ((1u << args.tile_bits) - 1);
  place.position = (place.tile << args.tile_bits) + place.rank;
  place.used = place.used && place.position < args.row_length;
  return place;
}

Record record_at(Place place) {
  if (!place.used) return Record(0xffffffffu);
  const uint at = walk(place.row).x + place.position * args.target.strides.x;
  const uint64_t key = key_of(args.format, load_bits(args.source, at, args.target.value_bytes));
  return Record(uvec3(place.position, unpackUint2x32(args.descending != 0 ? ~key : key)));
}

// Orders each slot whose bit `distance` is clear with the slot that differs by `partner`.
void exchange(uint distance, uint partner) {
  barrier();
  for (uint pair = THREAD; pair < args.slots / 2; pair += WORKGROUP_SIZE) {
    const uint low = 2 * pair - (pair & (distance - 1));
    const Record a = slots[low];
    const Record b = slots[low ^ partner];
    if (precedes(b, a)) {
      slots[low] = b;
      slots[low ^ partner] = a;
    }
  }
}

void run(uint group) {
  for (uint slot = THREAD; slot < args.slots; slot += WORKGROUP_SIZE) {
    slots[slot] = record_at(place_of(group, slot));
  }
  for (uint sorted = 1; sorted < 1u << args.tile_bits; sorted *= 2) {
    // Mirroring the first step of each merge lets every comparison point the same way.
    for (uint distance = sorted; distance > 0; distance /= 2) {
      exchange(distance, distance == sorted ? 2 * sorted - 1 : distance);
    }
  }
  barrier();
  for (uint slot = THREAD; slot < args.slots; slot += WORKGROUP_SIZE) {
    const Place place = place_of(group, slot);
    if (place.used && place.rank < args.target.run_length) {
      store_record(args.target, place.row, walk(place.row), place.tile, place.rank, slots[slot]);
    }
  }
}
