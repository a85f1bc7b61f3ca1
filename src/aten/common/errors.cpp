#include "aten/common/errors.h"

#include <c10/util/Exception.h>

#include <atomic>

namespace keel::aten {
namespace {

std::atomic<void (*)(const char*)> device_lost_handler = nullptr;

}  // namespace

void rethrow_for_torch() {
  try {
    throw;
  } catch (const OutOfMemory& error) {
    C10_THROW_ERROR(OutOfMemoryError, error.what());
  } catch (const BadIndex& error) {
    C10_THROW_ERROR(IndexError, error.what());
  } catch (const BadValue& error) {
    C10_THROW_ERROR(ValueError, error.what());
  } catch (const Unsupported& error) {
    C10_THROW_ERROR(NotImplementedError, std::string("keel: ") + error.what());
  } catch (const DeviceLost& error) {
    if (auto* const raise = device_lost_handler.load()) raise(error.what());
    C10_THROW_ERROR(Error, error.what());
  } catch (const Error& error) {
    C10_THROW_ERROR(Error, error.what());
  }
}

void emit_warnings() {
  for (const std::string& message : take_warnings()) TORCH_WARN(message);
}

void set_device_lost_handler(void (*raise)(const char*)) noexcept { device_lost_handler = raise; }

}  // namespace keel::aten
