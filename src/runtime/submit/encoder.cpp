#include "runtime/submit/encoder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "runtime/submit/access_check.h"
#include "runtime/tape/cost.h"

namespace keel::runtime {
namespace {

using codegen::Passing;
using codegen::PushHeader;

// A table costs a second pipeline and a copy, which fewer dispatches than this do not repay.
constexpr size_t kFewestMerged = 4;
constexpr size_t kMostMerged = 200;
constexpr uint32_t kMostGroupsMerged = 1024;  // of each launch
// Merging saves launches, so it is for kernels that take no longer than a few of them.
constexpr double kMostLaunchesMerged = 5;
constexpr size_t kMostArgumentBytesMerged = kKiB;

// The twin of Push in codegen/glsl/arguments.glsl, with ARGS_IN_TABLE.
struct TablePush {
  PushHeader header;
  uint64_t rows;
  uint64_t first_groups;
  uint32_t row_count;
  uint32_t row_bytes;
};

const Dispatch* dispatch_of(const Entry* entry) {
  return entry == nullptr ? nullptr : std::get_if<Dispatch>(&entry->work);
}

}  // namespace

void Encoder::add(const Entry& entry, std::span<const gpu::Location> locations) {
  // What was recorded after a read in place would have to wait for it.
  const auto* download = std::get_if<Download>(&entry.work);
  if (download != nullptr && Submitter::reads_in_place(locations[0], *download)) flush();
  ranges_.clear();
  for (size_t i = 0; i < locations.size(); ++i) {
    const Access& access = entry.accesses[i];
    const uint64_t address = locations[i].address();
    ranges_.push_back({address, address + access.bytes, access.writes(), access.siblings});
  }
  Step step{&entry, hazards_.add(ranges_), static_cast<uint32_t>(locations_.size())};
  const Dispatch* dispatch = dispatch_of(&entry);
  if (dispatch != nullptr && dispatch->groups <= kMostGroupsMerged &&
      entry.seconds < kMostLaunchesMerged * estimate_seconds(device_, 0, 0) &&
      dispatch->arguments.size() <= kMostArgumentBytesMerged) {
    step.merge_key = dispatch->kernel->hash + dispatch->arguments.size();
  }
  steps_.push_back(step);
  locations_.insert(locations_.end(), locations.begin(), locations.end());
}

void Encoder::add_poison(gpu::Location location, int64_t bytes) {
  const AddressRange range{location.address(), location.address() + bytes, true};
  steps_.push_back(
      {nullptr, hazards_.add({&range, 1}), static_cast<uint32_t>(locations_.size()), bytes});
  locations_.push_back(location);
}

void Encoder::order() {
  // Shuffled, steps whose independence was wrongly declared give wrong results.
  if (checks_access_) std::ranges::shuffle(steps_, shuffler_);
  std::ranges::stable_sort(steps_, {},
                           [](const Step& step) { return std::pair(step.level, step.merge_key); });
}

Encoder::Steps Encoder::take_run(Steps steps) const {
  const Step& first = steps.front();
  size_t count = 1;
  while (first.merge_key != 0 && count < std::min(steps.size(), kMostMerged) &&
         steps[count].level == first.level && steps[count].merge_key == first.merge_key) {
    ++count;
  }
  return steps.first(count < kFewestMerged ? 1 : count);
}

codegen::Pipelines::Request Encoder::request_of(Steps run) const {
  const Dispatch& first = *dispatch_of(run[0].entry);
  if (run.size() > 1) return {first.kernel, first.arguments.size(), Passing::Table};
  return pipelines_.alone(first.kernel, first.arguments.size());
}

std::span<const gpu::Location> Encoder::locations_of(const Step& step) const {
  return std::span(locations_)
      .subspan(step.first_location, step.entry == nullptr ? 1 : step.entry->accesses.size());
}

void Encoder::flush() {
  order();
  std::vector<Steps> runs;
  runs.reserve(steps_.size());
  for (Steps rest = steps_; !rest.empty(); rest = rest.subspan(runs.back().size())) {
    runs.push_back(take_run(rest));
    // Every missing pipeline starts compiling before the first is waited for.
    if (dispatch_of(rest[0].entry) != nullptr) {
      pipelines_.prepare(request_of(runs.back()), codegen::Urgency::Needed);
    }
  }
  for (size_t i = 0; i < runs.size(); ++i) {
    encode(runs[i]);
    if (i + 1 == runs.size() || runs[i + 1][0].level != runs[i][0].level) submitter_.barrier();
  }
  steps_.clear();
  locations_.clear();
  hazards_.clear();
}

void Encoder::encode(Steps run) {
  const Step& step = run[0];
  if (step.entry == nullptr) {
    submitter_.poison(locations_of(step)[0], step.poison_bytes);
  } else if (const auto* upload = std::get_if<Upload>(&step.entry->work)) {
    submitter_.write(locations_of(step)[0], *upload, step.entry->accesses[0].bytes);
  } else if (const auto* download = std::get_if<Download>(&step.entry->work)) {
    const Access& source = step.entry->accesses[0];
    submitter_.read(locations_of(step)[0], source.bytes, *download, source.entry);
  } else if (checks_access_) {
    AccessCheck check(submitter_);
    for (const Step& merged : run) check.declare(*merged.entry, locations_of(merged));
    check.before();
    encode_dispatch(run);
    if (!check.after()) {
      failures_.announce(fmt::format("keel: kernel '{}' wrote outside the ranges that it declared.",
                                     dispatch_of(step.entry)->kernel->name));
    }
  } else {
    encode_dispatch(run);
  }
}

void Encoder::write_arguments(const Step& step, std::byte* target) {
  const Dispatch& dispatch = *dispatch_of(step.entry);
  std::memcpy(target, dispatch.arguments.data(), dispatch.arguments.size());
  const auto patch = [&](uint32_t at, uint64_t address) {
    std::memcpy(target + at, &address, sizeof(address));
  };
  const std::span<const gpu::Location> locations = locations_of(step);
  for (size_t i = 0; i < locations.size(); ++i) {
    patch(step.entry->accesses[i].argument, locations[i].address());
  }
  if (dispatch.checked_op != nullptr) {
    patch(dispatch.fault_argument, submitter_.take_fault_record(dispatch));
  }
}

void Encoder::skip(Steps run, const Error& error) {
  if (run.size() > 1) {
    // Only the merged form may be at fault.
    for (const Step& step : run) encode_dispatch({&step, 1});
  } else if (!failures_.report_skipped(*run[0].entry, error.what())) {
    throw;
  }
}

void Encoder::encode_dispatch(Steps run) {
  const Dispatch& first = *dispatch_of(run[0].entry);
  const codegen::Pipelines::Request request = request_of(run);
  const Passing passing = request.passing;
  std::shared_ptr<gpu::Pipeline> pipeline;
  try {
    pipeline = pipelines_.get(request);
  } catch (const DeviceLost&) {
    throw;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    return skip(run, error);
  }

  int64_t groups = 0;
  double seconds = 0;
  for (const Step& step : run) {
    groups += dispatch_of(step.entry)->groups;
    seconds += step.entry->seconds;
  }
  const auto rows = static_cast<int64_t>(run.size());
  const int64_t row_bytes = round_up(static_cast<int64_t>(first.arguments.size()), 8);
  const int64_t table_bytes = passing == Passing::Table ? rows * (row_bytes + 4) : 0;

  // Long work runs in parts of its grid, each short enough for any watchdog but still wide enough
  // to fill the device.
  const auto parts = static_cast<int64_t>(std::ceil(seconds / submitter_.budget_seconds()));
  const int64_t part = std::min<int64_t>(
      round_up(ceil_div(groups, std::max<int64_t>(parts, 1)), device_.compute_units),
      device_.max_groups);
  for (int64_t done = 0; done < groups; done += part) {
    const int64_t count = std::min(part, groups - done);
    submitter_.reserve(
        {.seconds = seconds * static_cast<double>(count) / static_cast<double>(groups),
         .table_bytes = table_bytes,
         .checks = first.checked_op != nullptr ? run.size() : 0});
    const PushHeader header{.first_group = static_cast<uint32_t>(done)};
    if (passing == Passing::Push) {
      std::array<std::byte, 256> push{};
      std::memcpy(push.data(), &header, sizeof(header));
      write_arguments(run[0], push.data() + sizeof(header));
      submitter_.dispatch(first.kernel, pipeline, std::span(push).first(sizeof(header) + row_bytes),
                          count, run[0].entry->origin);
      continue;
    }
    const Submitter::Table table = submitter_.take_table(table_bytes);
    uint32_t first_group = 0;
    for (int64_t row = 0; row < rows; ++row) {
      write_arguments(run[row], table.data + (row * row_bytes));
      std::memcpy(table.data + (rows * row_bytes) + (row * 4), &first_group, 4);
      first_group += dispatch_of(run[row].entry)->groups;
    }
    const TablePush push{header, table.address, table.address + (rows * row_bytes),
                         static_cast<uint32_t>(rows), static_cast<uint32_t>(row_bytes)};
    submitter_.dispatch(first.kernel, pipeline, std::as_bytes(std::span(&push, 1)), count,
                        run[0].entry->origin);
  }
}

}  // namespace keel::runtime
