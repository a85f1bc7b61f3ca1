#include "support/os/crash_note.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <mutex>
#include <tuple>
#include <utility>

namespace keel {
namespace {

using Action = struct sigaction;

constexpr std::array kCrashes{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
// Room for the kernel's frame with the widest vector registers, and for Python's faulthandler.
constexpr size_t kSpareStackBytes = size_t{256} << 10U;

std::mutex counting;
int notes = 0;
std::array<Action, kCrashes.size()> replaced{};  // all zeros is the default action

// A library's thread_local may allocate on first use, which a handler must not.
pthread_key_t note_key() {
  static const pthread_key_t kKey = [] {
    pthread_key_t key{};
    pthread_key_create(&key, nullptr);
    return key;
  }();
  return kKey;
}

void put_back(size_t crash) {
  const Action action = std::exchange(replaced.at(crash), {});
  sigaction(kCrashes.at(crash), &action, nullptr);
}

void on_crash(int signal, siginfo_t* info, void* /*context*/) {
  const bool sent = info->si_code == SI_USER || info->si_code == SI_QUEUE;
  const auto* note = static_cast<const CrashNote*>(pthread_getspecific(note_key()));
  if (note != nullptr && (!sent || info->si_pid == getpid())) note->leave();

  // A faulting instruction runs again, and so shows the earlier handler where the fault was.
  const size_t crash = std::ranges::find(kCrashes, signal) - kCrashes.begin();
  const bool recurs = !sent && info->si_code > 0 && signal != SIGABRT && signal != SIGTRAP;
  const bool handled = replaced.at(crash).sa_handler != SIG_DFL;
  put_back(crash);
  if (!recurs || !handled) std::ignore = raise(signal);
}

bool is_ours(size_t crash) {
  Action current{};
  sigaction(kCrashes.at(crash), nullptr, &current);
  return current.sa_sigaction == on_crash;
}

void write_text(int file, const std::string& text) {
  std::ignore = write(file, text.data(), text.size());
}

}  // namespace

CrashNote::CrashNote(std::string path, std::string text, std::string message)
    : path_(std::move(path)), text_(std::move(text)), message_(std::move(message)) {
  for (size_t end = path_.find('/', 1); end != std::string::npos; end = path_.find('/', end + 1)) {
    folders_.push_back(path_.substr(0, end));
  }
  stack_t stack{};
  if (sigaltstack(nullptr, &stack) == 0 && (stack.ss_flags & SS_DISABLE) != 0) {
    spare_stack_.resize(kSpareStackBytes);
    stack.ss_sp = spare_stack_.data();
    stack.ss_size = spare_stack_.size();
    stack.ss_flags = 0;
    sigaltstack(&stack, nullptr);
  }
  pthread_setspecific(note_key(), this);

  const std::scoped_lock lock(counting);
  if (notes++ > 0) return;
  Action action{};
  action.sa_sigaction = on_crash;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (size_t crash = 0; crash < kCrashes.size(); ++crash) {
    if (!is_ours(crash)) sigaction(kCrashes.at(crash), &action, &replaced.at(crash));
  }
}

CrashNote::~CrashNote() {
  pthread_setspecific(note_key(), nullptr);
  if (!spare_stack_.empty()) {
    stack_t none{};
    none.ss_size = spare_stack_.size();  // macOS checks it even so
    none.ss_flags = SS_DISABLE;
    sigaltstack(&none, nullptr);
  }
  const std::scoped_lock lock(counting);
  if (--notes > 0) return;
  for (size_t crash = 0; crash < kCrashes.size(); ++crash) {
    if (is_ours(crash)) put_back(crash);
  }
}

void CrashNote::leave() const noexcept {
  write_text(STDERR_FILENO, message_);
  for (const std::string& folder : folders_) mkdir(folder.c_str(), 0777);
  // Another process may be leaving the same note, so this must not truncate it.
  const int file = open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) return;
  write_text(file, text_);
  close(file);
}

}  // namespace keel
