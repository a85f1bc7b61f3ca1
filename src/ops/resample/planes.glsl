// Walks batches of images or volumes. The structs are twins of those in planes.h.

struct Steps {
  uint batch;
  uint channel;
  uvec3 space;
};

struct PlaneWalk {
  Divisor channel_groups;
  Divisor depth;
  Divisor rows;
  Divisor columns;
  uint count;
  uint channels;
  uint channels_first_to_vary;
};

struct Axis {
  int source_size;
  int target_size;
  int window;
  int padding;
  int dilation;
  Divisor stride;
  float scale;
  float shift;
};

// A thread's place, in units of its share.
struct Site {
  uint batch;
  uint channel;
  ivec3 at;
};

// Without depth, the compiler drops all that concerns z.
#ifndef HAS_DEPTH
#define HAS_DEPTH 0
#endif

// False for a thread past the end.
bool locate(uint group, PlaneWalk walk, out Site site) {
  uint rest = group * WORKGROUP_SIZE + THREAD;
  if (rest >= walk.count) return false;
  if (walk.channels_first_to_vary != 0) site.channel = peel(rest, walk.channel_groups);
  site.at.x = int(peel(rest, walk.columns));
  site.at.y = int(peel(rest, walk.rows));
  site.at.z = HAS_DEPTH != 0 ? int(peel(rest, walk.depth)) : 0;
  if (walk.channels_first_to_vary == 0) site.channel = peel(rest, walk.channel_groups);
  site.batch = rest;
  return true;
}

uint offset_of(Steps steps, ivec3 at) {
  return uint(at.x) * steps.space.x + uint(at.y) * steps.space.y + uint(at.z) * steps.space.z;
}

uint plane_of(Steps steps, Site site) {
  return site.batch * steps.batch + site.channel * steps.channel;
}

// The planes of a thread that shares its coordinates and weights among four channels. Those past
// the last repeat it, and so store the same value again.
uvec4 four_planes(Steps steps, PlaneWalk walk, Site site) {
  const uvec4 channels = site.channel + uvec4(0, 1, 2, 3) * walk.channel_groups.value;
  return site.batch * steps.batch + min(channels, walk.channels - 1) * steps.channel;
}

#define GATHER4(X, base, i) \
  VALUE4(X)(LOAD(X, base, (i).x), LOAD(X, base, (i).y), LOAD(X, base, (i).z), LOAD(X, base, (i).w))

#define SCATTER4(X, base, i, values) \
  [[unroll]] for (uint lane = 0; lane < 4; ++lane) { STORE(X, base, (i)[lane], (values)[lane]); }

// Stores the columns from `column` on that lie within `width`. `i` is the first one's index.
#define STORE_COLUMNS(X, base, i, step, column, width, as_vector, values)         \
  if (as_vector) {                                                                \
    STORE4(X, base, i, values);                                                   \
  } else {                                                                        \
    [[unroll]] for (int lane = 0; lane < 4; ++lane) {                             \
      if (column + lane < width) STORE(X, base, i + lane * step, (values)[lane]); \
    }                                                                             \
  }
