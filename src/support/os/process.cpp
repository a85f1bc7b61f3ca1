#include "support/os/process.h"

#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace keel {

int64_t process_id() { return getpid(); }

void on_fork(ForkHandlers handlers) {
  pthread_atfork(handlers.before, handlers.in_parent, handlers.in_child);
}

void skip_earlier_exit_handlers() {
#ifdef __GLIBC__
  on_exit(
      [](int status, void* /*unused*/) {
        std::fflush(nullptr);
        std::_Exit(status);
      },
      nullptr);
#endif
}

}  // namespace keel
