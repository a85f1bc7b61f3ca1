// The body of every reduction kernel: see ops/reduce/walk.h.
//
// After site.glsl and its arguments, the shader defines
//   Accumulator                    a 32-bit scalar or vector
//   Accumulator identity(), Accumulator merge(Accumulator, Accumulator)
//   Pack, Pack fetch(Site)         the loads for four elements
//   Accumulator absorb(Accumulator, Pack, Site, uint item)
//   void finish(uint result, Accumulator)
//   PREPARE(site)                  optional: runs once, with the thread's results

DECLARE_REFERENCE(Partial, Accumulator, 4);
// Room for the largest accumulator.
const uint kPartialBytes = 16;

Partial partial_at(uint result, uint part) {
  return Partial(args.walk.partials + (uint64_t(result) * args.walk.parts + part) * kPartialBytes);
}

DEFINE_ROW_REDUCTION(merge_row, Accumulator, merge)

#if MERGES_PARTS
void run(uint group) {
  const uint width = args.walk.width;
  const uint lane = THREAD & (width - 1);
  const uint result = group * (WORKGROUP_SIZE / width) + THREAD / width;
  const uint parts = result < args.walk.slots ? args.walk.parts : 0;
  Accumulator total = identity();
  for (uint part = lane; part < parts; part += 4 * width) {
    Accumulator loaded[4];
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      loaded[i] = partial_at(result, min(part + i * width, parts - 1)).value;
    }
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      if (part + i * width < parts) total = merge(total, loaded[i]);
    }
  }
  total = merge_row(total, width);
  if (lane == 0 && parts != 0) finish(result, total);
}
#else

Site site_of_slot(uint slot) {
  Site site = Site(0, 0, 4, slot, 0, 0, true);
  uint outer = slot;
  uint inner = peel(outer, args.walk.inner_slots);
#if COLUMNS
  inner *= 4;
  site.stride = args.walk.kept_strides.y;
  site.count = min(4, args.walk.pack_extent - inner);
  site.result = outer * args.walk.pack_extent + inner;
#endif
  site.offset = outer * args.walk.kept_strides.x + inner * args.walk.kept_strides.y;
  return site;
}

// With FLAT there is one reduced dimension, which saves a division for each pack.
Site site_of_step(Site site, uint step) {
  uint outer = FLAT != 0 ? 0 : step;
  uint inner = FLAT != 0 ? step : peel(outer, args.walk.inner_steps);
  site.position = step;
#if !COLUMNS
  inner *= 4;
  site.stride = args.walk.reduced_strides.y;
  site.count = min(4, args.walk.pack_extent - inner);
  site.position = outer * args.walk.pack_extent + inner;
#endif
  site.offset += outer * args.walk.reduced_strides.x + inner * args.walk.reduced_strides.y;
  return site;
}

Accumulator totals[4];

// Steps past the end are clamped rather than skipped, so that all loads are in flight together.
void accumulate(Site slot, uint first, uint end) {
  const uint width = args.walk.width;
  for (uint step = first; step < end; step += UNROLL * width, slot.ordinal += UNROLL) {
    Site sites[UNROLL];
    Pack packs[UNROLL];
    [[unroll]] for (uint i = 0; i < UNROLL; ++i) {
      sites[i] = site_of_step(slot, min(step + i * width, end - 1));
      sites[i].ordinal += i;
      sites[i].counts = step + i * width < end;
      packs[i] = fetch(sites[i]);
    }
    [[unroll]] for (uint i = 0; i < UNROLL; ++i) {
      [[unroll]] for (uint item = 0; item < 4; ++item) {
        const Accumulator next = absorb(totals[item], packs[i], sites[i], item);
        const bool counts = sites[i].counts && (VECTOR != 0 || item < sites[i].count);
        totals[item] = counts ? next : totals[item];
      }
    }
  }
}

void emit(uint result, uint part, Accumulator total) {
  if (args.walk.parts == 1) {
    finish(result, total);
  } else {
    partial_at(result, part).value = total;
  }
}

#if COLUMNS
shared Accumulator lanes[4][WORKGROUP_SIZE];

void merge_and_emit(Site slot, uint lane, uint part, bool live) {
  const uint width = args.walk.width;
  const uint across = WORKGROUP_SIZE / width;
  [[unroll]] for (uint item = 0; item < 4; ++item) { lanes[item][THREAD] = totals[item]; }
  for (uint span = width / 2; span > 0; span /= 2) {
    barrier();
    if (lane < span) {
      [[unroll]] for (uint item = 0; item < 4; ++item) {
        lanes[item][THREAD] = merge(lanes[item][THREAD], lanes[item][THREAD + span * across]);
      }
    }
  }
  barrier();
  for (uint item = lane; live && item < slot.count; item += width) {
    emit(slot.result + item, part, lanes[item][THREAD & (across - 1)]);
  }
}
#else
#ifdef HAS_SWEEP_HOOK
void sweep(Site slot, uint lane) {
  for (uint step = lane; step < args.walk.steps; step += args.walk.width) {
    const Site site = site_of_step(slot, step);
    for (uint item = 0; item < (VECTOR != 0 ? 1 : site.count); ++item) {
      sweep_hook(site.offset + item, true);
    }
  }
}
#endif

void merge_and_emit(Site slot, uint lane, uint part, bool live) {
  const Accumulator own = merge(merge(totals[0], totals[1]), merge(totals[2], totals[3]));
  const Accumulator total = merge_row(own, args.walk.width);
#ifdef HAS_SWEEP_HOOK
  if (!live) return;
  stores_result = lane == 0;
  finish(slot.result, total);
  sweep(slot, lane);
#else
  if (live && lane == 0) emit(slot.result, part, total);
#endif
}
#endif

void run(uint group) {
  const int width_bits = findLSB(args.walk.width);
  const uint across = WORKGROUP_SIZE >> width_bits;
  uint part = group;
  const uint tile = peel(part, args.walk.tiles);
#if COLUMNS
  const uint lane = THREAD >> findLSB(across);
  const uint index = tile * across + (THREAD & (across - 1));
#else
  const uint lane = THREAD & (args.walk.width - 1);
  const uint index = tile * across + (THREAD >> width_bits);
#endif
  const bool live = index < args.walk.slots;
  const Site slot = site_of_slot(live ? index : 0);
#ifdef PREPARE
  PREPARE(slot);
#endif
  [[unroll]] for (uint item = 0; item < 4; ++item) { totals[item] = identity(); }
  const uint first = part * args.walk.part_steps;
  const uint end = live ? min(first + args.walk.part_steps, args.walk.steps) : 0;
  accumulate(slot, first + lane, end);
  merge_and_emit(slot, lane, part, live);
}
#endif
