// References to what a kernel does not write. Saying so lets the driver merge and move loads.
#ifndef KEEL_TILE_CONSTANTS_GLSL
#define KEEL_TILE_CONSTANTS_GLSL

#define DECLARE_CONSTANT(Name, Type, size)                                                        \
  layout(buffer_reference, scalar, buffer_reference_align = size) restrict readonly buffer Name { \
    Type value;                                                                                   \
  }
DECLARE_CONSTANT(Constant2, uint16_t, 2);
DECLARE_CONSTANT(Constant4, uint, 4);
DECLARE_CONSTANT(Constant8, uvec2, 8);
DECLARE_CONSTANT(Constant16, uvec4, 16);

#endif
