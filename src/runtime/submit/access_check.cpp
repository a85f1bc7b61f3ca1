#include "runtime/submit/access_check.h"

#include <algorithm>
#include <utility>

namespace keel::runtime {
namespace {

constexpr int64_t kMargin = 4 * kKiB;

}  // namespace

void AccessCheck::declare(const Entry& entry, std::span<const gpu::Location> locations) {
  for (size_t i = 0; i < locations.size(); ++i) {
    const Access& access = entry.accesses[i];
    declared_.push_back(
        {locations[i], access.bytes, access.writes(), !access.reads() && access.pattern == 0});
  }
}

void AccessCheck::find_regions() {
  std::ranges::sort(declared_, {}, [](const Declared& range) { return range.start.address(); });
  for (const Declared& range : declared_) {
    const gpu::Buffer* buffer = range.start.buffer;
    const int64_t begin = std::max<int64_t>(range.start.offset - kMargin, 0);
    const int64_t end = std::min(range.start.offset + range.bytes + kMargin, buffer->size());
    Region* last = regions_.empty() ? nullptr : &regions_.back();
    if (last != nullptr && last->start.buffer == buffer &&
        begin <= last->start.offset + last->bytes) {
      last->bytes = std::max(last->bytes, end - last->start.offset);
    } else {
      regions_.push_back({.start = {buffer, begin}, .bytes = end - begin});
    }
  }
}

std::vector<std::byte> AccessCheck::fetch(const Region& region) {
  std::vector<std::byte> image(region.bytes);
  const auto target = std::make_shared<HostTarget>();
  target->base = image.data();
  submitter_.barrier();
  submitter_.read(region.start, region.bytes, {target});
  submitter_.drain();
  return image;
}

void AccessCheck::store(const Region& region, std::vector<std::byte> image) {
  const auto kept = std::make_shared<std::vector<std::byte>>(std::move(image));
  submitter_.write(region.start, {{kept, kept->data()}}, region.bytes);
}

void AccessCheck::overlay(const Region& region, bool only_written,
                          const std::vector<std::byte>& from, std::vector<std::byte>& to) const {
  for (const Declared& range : declared_) {
    const int64_t at = range.start.offset - region.start.offset;
    if (range.start.buffer == region.start.buffer && at >= 0 && at < region.bytes &&
        (only_written ? range.writes : !range.replaces)) {
      std::copy_n(from.begin() + at, range.bytes, to.begin() + at);
    }
  }
}

void AccessCheck::before() {
  find_regions();
  for (Region& region : regions_) {
    region.original = fetch(region);
    region.shown.assign(region.bytes, std::byte{0xff});
    overlay(region, false, region.original, region.shown);
    store(region, region.shown);
  }
  submitter_.barrier();
}

bool AccessCheck::after() {
  bool clean = true;
  for (Region& region : regions_) {
    const std::vector<std::byte> found = fetch(region);
    overlay(region, true, found, region.shown);
    clean = clean && found == region.shown;
    overlay(region, true, found, region.original);
    store(region, std::move(region.original));
  }
  submitter_.barrier();
  return clean;
}

}  // namespace keel::runtime
