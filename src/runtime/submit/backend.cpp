#include "runtime/submit/backend.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "support/key_table.h"
#include "support/log.h"

namespace keel::runtime {
namespace {

// The freed blocks, each with how many entries must have run before its place can be reused.
std::vector<std::pair<size_t, memory::Block>> order_frees(const Window& window) {
  std::vector<std::pair<size_t, memory::Block>> frees;
  frees.reserve(window.freed.size());
  KeyTable<size_t> places(window.freed.size());
  for (const memory::Block& block : window.freed) {
    places.add(block.key(), frees.size());
    frees.emplace_back(0, block);
  }
  for (size_t i = 0; i < window.entries.size(); ++i) {
    for (const Access& access : window.entries[i].accesses) {
      if (const size_t* place = places.find(access.block.key())) frees[*place].first = i + 1;
    }
  }
  std::ranges::stable_sort(frees, {}, [](const auto& free) { return free.first; });
  return frees;
}

template <class T>
std::vector<T> cut_off(std::vector<T>& items, size_t kept) {
  const auto first = items.begin() + static_cast<ptrdiff_t>(kept);
  std::vector<T> rest(std::make_move_iterator(first), std::make_move_iterator(items.end()));
  items.erase(first, items.end());
  return rest;
}

}  // namespace

Backend::Backend(uint32_t index, const Owner& owner, HostCopies contents)
    : device(index, owner.settings, owner.faults),
      pipelines(device, owner.disk, owner.meter.counters.kernels_compiled),
      submitter(device, owner.pace, owner.meter, owner.failures, owner.closing,
                owner.settings.log_level >= static_cast<int>(LogLevel::Kernels)),
      encoder(device.capabilities(), pipelines, submitter, owner.failures,
              owner.settings.check_access),
      placer(device, owner.settings, owner.meter, encoder, submitter, std::move(contents)) {}

std::optional<Backend::Remainder> Backend::run(Window& window, bool more_follow) {
  const auto frees = order_frees(window);
  for (size_t i = 0; i < frees.size(); ++i) window.freed[i] = frees[i].second;

  std::exception_ptr refusal;
  size_t done = 0;
  size_t freed = 0;
  for (;; ++done) {
    for (; freed < frees.size() && frees[freed].first <= done; ++freed) {
      placer.release(window.freed[freed]);
    }
    if (done == window.entries.size()) break;
    try {
      encoder.add(window.entries[done], placer.locate(window.entries[done]));
    } catch (const NoRoom&) {
      refusal = std::current_exception();
      break;
    }
  }
  encoder.flush();
  placer.recycle();
  if (!refusal) {
    submitter.settle_up_to(window.last_entry);
    for (const auto& mark : window.marks) submitter.attach(mark);
  }
  if (more_follow && !refusal) {
    submitter.submit_if_due();
  } else {
    submitter.submit();
  }
  if (!refusal) return std::nullopt;
  return Remainder{{cut_off(window.entries, done), cut_off(window.freed, freed),
                    cut_off(window.marks, 0), std::exchange(window.last_entry, 0)},
                   refusal};
}

}  // namespace keel::runtime
