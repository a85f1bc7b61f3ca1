// Closes the devices when the interpreter ends, and fails the process for an error that nobody saw.
#pragma once

namespace keel::aten {

void connect_exit();

}  // namespace keel::aten
