#include "support/os/stack.h"

#include <pthread.h>

#include <cstddef>
#include <exception>

namespace keel {
namespace {

// What Linux gives each thread by default, and so what compilers are tested with.
constexpr size_t kLargeStack = size_t{8} << 20U;

size_t stack_bytes() {
#ifdef __APPLE__
  return pthread_get_stacksize_np(pthread_self());
#else
  size_t bytes = 0;
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return bytes;
  pthread_attr_getstacksize(&attributes, &bytes);
  pthread_attr_destroy(&attributes);
  return bytes;
#endif
}

struct Job {
  const std::function<void()>& work;
  std::exception_ptr error;
};

void* run(void* argument) {
  Job& job = *static_cast<Job*>(argument);
  try {
    job.work();
  } catch (...) {
    job.error = std::current_exception();
  }
  return nullptr;
}

bool ran_on_new_thread(Job& job) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kLargeStack);
  pthread_t thread{};
  const bool started = pthread_create(&thread, &attributes, run, &job) == 0;
  pthread_attr_destroy(&attributes);
  if (started) pthread_join(thread, nullptr);
  return started;
}

}  // namespace

void with_large_stack(const std::function<void()>& work) {
  // A main thread's stack is reported as a little under its limit.
  thread_local const bool kIsSmall = stack_bytes() < kLargeStack / 2;
  Job job{work};
  if (!kIsSmall || !ran_on_new_thread(job)) run(&job);
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace keel
