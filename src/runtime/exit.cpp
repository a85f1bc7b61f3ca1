#include "runtime/exit.h"

#include <limits>

#include "runtime/stream_state.h"

namespace keel::runtime {
namespace {

// Work that checks no index can fail only to compile, which shows soon. The rest is dropped.
constexpr double kGraceSeconds = 1;

}  // namespace

void raise_unseen_failure(Stream& stream, bool may_wait) {
  Stream::State& state = stream.state();
  if (may_wait && !state.worker.mailbox().has(Mailbox::Kind::Fatal)) {
    const Stream::State::Cut cut = state.cut_at_mark(false, true);
    const bool has_checks = cut.checks > state.checks_awaited;
    try {
      state.worker.wait(*cut.mark,
                        has_checks ? std::numeric_limits<double>::infinity() : kGraceSeconds);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): nobody asked for that work's results
    }
  }
  state.collect_downloads();
  state.worker.failures().raise_unseen();
}

}  // namespace keel::runtime
