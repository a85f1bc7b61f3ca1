#include "runtime/tape/failures.h"

#include <algorithm>
#include <utility>

#include "support/errors.h"

namespace keel::runtime {
namespace {

// One is enough to fail the next synchronisation. The others matter only if reads raise the first.
constexpr size_t kMostUnseen = 64;

[[noreturn]] void throw_first(const Failure& failure, const std::string& more) {
  const std::string message = fmt::format(
      "{}\nKeel reports this at a read of the result or at a synchronisation, so the call may be "
      "on "
      "an earlier line.{}",
      failure.text, more);
  if (failure.index) throw BadIndex("{}", message);
  throw Error("{}", message);
}

}  // namespace

void Failures::follow(Window& window) {
  Trail trail{.first_entry = followed_ + 1};
  trail.touches.reserve(4 * window.entries.size());
  for (Entry& entry : window.entries) {
    const auto index = static_cast<uint16_t>(++followed_ - trail.first_entry);
    if (auto* dispatch = std::get_if<Dispatch>(&entry.work)) dispatch->entry = followed_;
    const auto* upload = std::get_if<Upload>(&entry.work);
    if (upload != nullptr && upload->failure) report(followed_, upload->failure);
    for (Access& access : entry.accesses) {
      access.entry = followed_;
      const Stains::Range range{access.block.key(), access.offset, access.offset + access.bytes,
                                access.pattern};
      trail.touches.push_back({range, index, access.use});
    }
  }
  trail.freed.reserve(window.freed.size());
  for (const memory::Block& block : window.freed) trail.freed.push_back(block.key());
  window.last_entry = trail.last_entry = followed_;
  trails_.push_back(std::move(trail));
}

void Failures::report(uint64_t entry, const std::shared_ptr<Failure>& failure) {
  // A replay meets the settled ones again.
  if (entry > settled_) reported_.emplace(entry, failure);
}

bool Failures::report_skipped(const Entry& entry, const std::string& cause) {
  const Dispatch& dispatch = get<Dispatch>(entry.work);
  // A fused kernel stands for several entries.
  std::vector<uint64_t> entries{dispatch.entry};
  for (const Access& access : entry.accesses) {
    if (access.writes()) entries.push_back(access.entry);
  }
  if (std::ranges::max(entries) <= settled_) return broken_kernels_.contains(dispatch.kernel->hash);
  broken_kernels_.insert(dispatch.kernel->hash);
  const auto failure = std::make_shared<Failure>(Failure{.text = cause});
  for (const uint64_t number : entries) report(number, failure);
  return true;
}

void Failures::announce(const std::string& text) {
  add_unseen(std::make_shared<Failure>(Failure{.text = text}));
}

template <class Visit>
void Failures::walk(const Trail& trail, Stains& stains, Visit visit) const {
  auto next = trail.touches.begin();
  for (uint64_t entry = trail.first_entry; entry <= trail.last_entry; ++entry) {
    const auto first = next;
    while (next != trail.touches.end() && trail.first_entry + next->entry == entry) ++next;
    const std::span touches(first, next);
    std::shared_ptr<Failure> failure;
    for (const Touch& touch : touches) {
      if (!failure && touch.use != Use::Write) failure = stains.find(touch.range);
    }
    // A fault that comes of failed data is no news.
    const bool inherited = failure != nullptr;
    if (const auto own = reported_.find(entry); !inherited && own != reported_.end()) {
      failure = own->second;
    }
    for (const Touch& touch : touches) {
      if (touch.use == Use::Read) continue;
      if (failure) {
        stains.add(touch.range, failure);
      } else {
        stains.overwrite(touch.range);
      }
    }
    if (failure) visit(entry, failure, inherited);
  }
  for (const uint64_t block : trail.freed) stains.forget(block);
}

std::shared_ptr<Failure> Failures::failure_of(uint64_t entry) const {
  if (entry <= settled_ || (stains_.empty() && reported_.empty())) return nullptr;
  // Other entries may still be reported, so this walk leaves nothing behind.
  Stains stains = stains_;
  std::shared_ptr<Failure> found;
  for (const Trail& trail : trails_) {
    if (trail.first_entry > entry) break;
    walk(trail, stains, [&](uint64_t failed, const auto& failure, bool /*inherited*/) {
      if (failed == entry) found = failure;
    });
  }
  return found;
}

void Failures::settle(uint64_t last_entry) {
  for (; !trails_.empty() && trails_.front().last_entry <= last_entry; trails_.pop_front()) {
    settled_ = trails_.front().last_entry;
    if (stains_.empty() && reported_.empty()) continue;
    walk(trails_.front(), stains_, [&](uint64_t /*entry*/, const auto& failure, bool inherited) {
      if (!inherited) add_unseen(failure);
    });
    reported_.erase(reported_.begin(), reported_.upper_bound(settled_));
  }
}

void Failures::add_unseen(const std::shared_ptr<Failure>& failure) {
  const std::scoped_lock lock(mutex_);
  for (const std::shared_ptr<Failure>& earlier : unseen_) {
    if (earlier == failure) return;
    if (failure->index ? failure->index == earlier->index && failure->kernel != earlier->kernel
                       : failure->text == earlier->text) {
      failure->original = earlier;
      return;
    }
  }
  if (unseen_.size() < kMostUnseen && !failure->raised) unseen_.push_back(failure);
  has_unseen_ = !unseen_.empty();
}

void Failures::raise(const std::shared_ptr<Failure>& failure) {
  const std::scoped_lock lock(mutex_);
  const std::shared_ptr<Failure>& first = failure->original ? failure->original : failure;
  std::erase(unseen_, first);
  has_unseen_ = !unseen_.empty();
  if (!std::exchange(first->raised, true)) throw_first(*failure, "");
  throw Error(
      "keel: this tensor cannot be read, since it was computed from an operator that failed. "
      "Overwrite all of it, for example from a checkpoint. The failure began with:\n{}",
      failure->text);
}

void Failures::raise_unseen() {
  if (!has_unseen_) return;
  const std::scoped_lock lock(mutex_);
  const std::vector<std::shared_ptr<Failure>> all = std::exchange(unseen_, {});
  has_unseen_ = false;
  if (all.empty()) return;
  for (const std::shared_ptr<Failure>& failure : all) failure->raised = true;
  throw_first(*all[0], all.size() == 1
                           ? ""
                           : fmt::format(" At least {} more failed after it, beginning with:\n{}",
                                         all.size() - 1, all[1]->text));
}

}  // namespace keel::runtime
