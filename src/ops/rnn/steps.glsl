// What a layer's forward and backward steps share. Each step multiplies the message of the one
// before by the weights, and then one thread for each sample and unit makes the next message. The
// message is the hidden state, or going backward the gradient of the hidden gates.
//
// A shader defines MESSAGE_PARTS and SUM_PARTS, each for one unit, has `Steps steps` and
// `Divisor units` in its Args, includes "ops/rnn/stepping.glsl", and defines:
//   void open_state(), close_state()    move what a thread keeps between steps from and to memory
//   void fetch(uint row)                starts the loads of a step, before its product
//   vec4 finish(uint row, vec4 sums)    ends the step, and gives the message
#include "ops/rnn/cells.glsl"

// The twin of StepForm in plan.h.
#define GIVEN 0
#define TILED 1
#define RESIDENT 2

// The twin of Stepper::bind() in sequence.cpp. Vectors have a component for each direction.
struct Steps {
  Address factor;    // the weights as [direction][depth][quads][4], or if GIVEN the fp32 product
  Address message;   // [sample][direction][pitch]
  Address incoming;  // TILED: the message in fp32, as [direction][depth][padded batch]
  Address outgoing;
  Address carried;  // fp32 [direction][sample][2][unit]: the hidden state and the cell
  uvec2 first_row;
  uvec2 samples;
  ivec2 row_step;
  uint count;
  uint batch;
  uint rows;
  uint directions;
  uint pitch;
  uint columns;  // GIVEN: the product is [direction][split][sample][columns]
  uint splits;
  Divisor unit_tiles;
  Divisor sample_tiles;
};
