// Compares each box of a chunk with 32 better boxes a thread. One kept in an earlier chunk beats it
// for good; those of its own chunk are only recorded, for nms_select.comp.
#include "codegen/glsl/math.glsl"

struct Args {
  Address boxes;   // by falling score
  Address kept;    // a bit for each box of the earlier chunks
  Address beaten;  // a flag for each box
  Address rivals;  // (word of the chunk, box of the chunk)
  uint first;
  uint count;
  float threshold;
};
#include "codegen/glsl/arguments.glsl"

float area_of(vec4 box) { return (box.z - box.x) * (box.w - box.y); }

bool overlap(vec4 a, vec4 b) {
  const vec2 sides = max(min(a.zw, b.zw) - max(a.xy, b.xy), 0.0);
  const float both = sides.x * sides.y;
  if (both == 0.0 && args.threshold >= 0.0) return false;
  return m_div(both, area_of(a) + area_of(b) - both) > args.threshold;
}

void run(uint group) {
  const uint word = group / (CHUNK / WORKGROUP_SIZE);
  const uint own = group % (CHUNK / WORKGROUP_SIZE) * WORKGROUP_SIZE + THREAD;
  const uint box = args.first + own;
  if (own >= args.count || 32 * word >= box) return;
  const bool settled = 32 * word < args.first;
  uint candidates = box - 32 * word >= 32 ? ~0u : (1u << (box - 32 * word)) - 1;
  if (settled) candidates = uint(LOAD(i32, args.kept, word));

  const vec4 corners = LOAD4(f32, args.boxes, 4 * box);
  uint found = 0;
  for (; candidates != 0; candidates &= candidates - 1) {
    const int bit = findLSB(candidates);
    if (overlap(LOAD4(f32, args.boxes, 4 * (32 * word + bit)), corners)) found |= 1u << bit;
  }
  if (!settled) {
    STORE(i32, args.rivals, (word - args.first / 32) * CHUNK + own, found);
  } else if (found != 0) {
    STORE(i32, args.beaten, box, 1);
  }
}
