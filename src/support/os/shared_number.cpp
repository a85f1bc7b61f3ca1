#include "support/os/shared_number.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <system_error>

namespace keel {

bool change_shared_number(const std::string& path, const std::function<double(double)>& change) {
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
  if (file < 0) return false;
  // Some network file systems have no locks, and then a change may be missed.
  flock(file, LOCK_EX);
  double number = 0;
  if (pread(file, &number, sizeof number, 0) != sizeof number || !std::isfinite(number)) number = 0;
  number = change(number);
  const bool written = pwrite(file, &number, sizeof number, 0) == sizeof number;
  // Closing is not enough if another thread has forked meanwhile.
  flock(file, LOCK_UN);
  close(file);
  return written;
}

}  // namespace keel
