// Drivers move out of a loop all that depends only on the thread's index, and Intel's then spills
// it. With FEW_REGISTERS, FRESH_THREAD is THREAD in a form that forget_thread() renews, so whatever
// follows from it is worked out again.

#if FEW_REGISTERS
uint own_thread;
#define FRESH_THREAD own_thread
// `salt` must differ from call to call.
void forget_thread(uint salt) { own_thread = (THREAD | opaque_zero & salt) % WORKGROUP_SIZE; }
#else
#define FRESH_THREAD THREAD
void forget_thread(uint salt) {}
#endif
