// What the tape is made of.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <mutex>
#include <optional>
#include <variant>
#include <vector>

#include "codegen/formula.h"
#include "codegen/kernel.h"
#include "memory/block.h"
#include "memory/view.h"
#include "runtime/tape/mark.h"
#include "support/small_vector.h"

namespace keel::runtime {

struct Failure;

// A Write replaces every element of its view. Anything less is an Update.
enum class Use : uint8_t { Read = 1, Write = 2, Update = 3 };

// A range of one block that an entry touches.
struct Access {
  memory::Block block;
  int64_t offset = 0;
  int64_t bytes = 0;
  Use use = Use::Read;
  uint32_t argument = 0;  // where in a dispatch's arguments its address goes
  // Writes that share a non-zero number touch different elements, even where their ranges overlap.
  uint64_t siblings = 0;
  uint32_t pattern = 0;  // of a write: see pattern_of()
  uint64_t entry = 0;    // the number on the tape of the entry that made it, which fusion keeps

  bool reads() const { return use != Use::Write; }
  bool writes() const { return use != Use::Read; }
  // Whether the order of the two matters.
  bool conflicts(const Access& other) const {
    return block.key() == other.block.key() && (writes() || other.writes()) &&
           offset < other.offset + other.bytes && other.offset < offset + bytes &&
           (siblings == 0 || siblings != other.siblings);
  }
};

using Accesses = SmallVector<Access, 4>;

// The bytes of a shader's `struct Args`.
class Arguments {
 public:
  // Returns the member's offset.
  uint32_t append(const void* value, size_t size, size_t alignment) {
    const size_t offset = (bytes_.size() + alignment - 1) / alignment * alignment;
    bytes_.resize(offset + size);
    std::memcpy(bytes_.data() + offset, value, size);
    return static_cast<uint32_t>(offset);
  }
  uint32_t append_address() {
    const uint64_t placeholder = 0;
    return append(&placeholder, sizeof(placeholder), alignof(uint64_t));
  }
  std::byte* data() { return bytes_.data(); }
  const std::byte* data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }

 private:
  SmallVector<std::byte, 176> bytes_;
};

// A dense tensor that a kernel reads or writes through a hook, where maps can take its place.
struct Port {
  uint8_t access = 0;  // index into the entry's accesses
  DType dtype = DType::F32;
  uint8_t lanes = 1;  // elements in each call of the hook: 1 or 4
  uint32_t count = 0;
};

struct Dispatch {
  std::shared_ptr<const codegen::Kernel> kernel;
  Arguments arguments;
  uint32_t groups = 0;
  const char* checked_op = nullptr;  // set if the kernel can report a bad index
  uint32_t fault_argument = 0;
  uint64_t entry = 0;                       // as in Access; 0 for one that is made of maps
  std::optional<uint32_t> random_argument;  // where a Philox seed is, followed by its offset
  std::optional<Port> input;
  std::optional<Port> output;
  bool sweeps_rows = false;
  bool crowded = false;  // it is bound by arithmetic on a GPU, and so fills the registers with sums
};

// A pointwise operator, kept as a description until the window is planned so that it can fuse.
struct Map {
  struct Value {
    static constexpr int8_t kNumber = -1;
    int8_t access = kNumber;  // index into the entry's accesses
    DType dtype = DType::F32;
    int64_t number = 0;  // an integer, or the bits of a float
  };
  using Layout = SmallVector<uint32_t, 24>;

  const codegen::Formula* formula = nullptr;
  DType compute = DType::F32;
  InlineVector<Value, codegen::kMaxArity + 1> values;  // the output, then the inputs
  uint8_t rank = 0;
  // The sizes, then each access's strides: `rank` numbers each, innermost dimension first.
  Layout layout;

  uint32_t size(size_t dim) const { return layout[dim]; }
  uint32_t stride(size_t access, size_t dim) const { return layout[((access + 1) * rank) + dim]; }
};

// Bytes on their way to the device. They belong to the entry, so the caller's memory is free at
// once and the journal can send them again.
struct Upload {
  std::shared_ptr<const std::byte> bytes;
  bool in_background = false;        // they may cross the bus beside earlier kernels
  std::shared_ptr<Failure> failure;  // set if they were promised and never came
};

// Where a read's bytes go. A reader that stops waiting clears `base`.
struct HostTarget {
  std::mutex mutex;
  std::byte* base = nullptr;
  std::shared_ptr<Failure> failure;  // why the bytes were withheld
};

struct Download {
  std::shared_ptr<HostTarget> target;
  int64_t offset = 0;
  bool awaited = false;        // its thread records nothing more until the bytes are there
  bool in_background = false;  // they may cross the bus beside later kernels
};

struct Entry {
  std::variant<Dispatch, Map, Upload, Download> work;
  Accesses accesses;
  double seconds = 0;   // estimated
  uint64_t origin = 0;  // tells a profiler which operator recorded it

  bool is_map() const { return holds_alternative<Map>(work); }
};

// The stretch of tape that is planned as a whole.
struct Window {
  std::vector<Entry> entries;
  std::vector<memory::Block> freed;  // no later window uses these
  std::vector<std::shared_ptr<Mark>> marks;
  uint64_t last_entry = 0;  // see Failures::follow()

  double seconds() const {
    double total = 0;
    for (const Entry& entry : entries) total += entry.seconds;
    return total;
  }

  // What it takes of the host's memory, roughly.
  int64_t host_bytes() const {
    constexpr int64_t kEntryBytes = 640;
    int64_t bytes = kEntryBytes * (std::ssize(entries) + 1);
    for (const Entry& entry : entries) {
      if (holds_alternative<Upload>(entry.work)) bytes += entry.accesses[0].bytes;
    }
    return bytes;
  }
};

}  // namespace keel::runtime
