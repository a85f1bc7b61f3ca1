// Last words, for code that may bring the process down.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace keel {

// If the thread that holds one crashes, `message` goes to standard error and `text` to the file at
// `path`, and the crash then takes its course. A crash on another thread, a kill or Ctrl-C leaves
// nothing. The signals' handlers are replaced only while there is a note.
class CrashNote {
 public:
  // The file's folder is made if need be. With an empty path there is only the message.
  CrashNote(std::string path, std::string text, std::string message);
  CrashNote(const CrashNote&) = delete;
  CrashNote& operator=(const CrashNote&) = delete;
  ~CrashNote();

  // Safe in a signal's handler.
  void leave() const noexcept;

 private:
  std::string path_;
  std::string text_;
  std::string message_;
  std::vector<std::string> folders_;    // on the way to the file, outermost first
  std::vector<std::byte> spare_stack_;  // for the handler, should the thread's own overflow
};

}  // namespace keel
