// Lets Python's signal handlers run during Keel's long waits, as they would between operators.
#pragma once

namespace keel::aten {

// Both need the interpreter's lock.
void connect_signals();
// Whether an exception that nobody caught is ending the program.
bool is_program_failing();

void disconnect_signals();

}  // namespace keel::aten
