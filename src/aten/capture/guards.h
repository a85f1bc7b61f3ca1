// Checks, in a few microseconds, that the Python state that a captured function reads is as it was.
#pragma once

#include <ATen/core/Tensor.h>
#include <pybind11/pybind11.h>

#include <optional>
#include <string>
#include <vector>

#include "runtime/capture/recorder.h"

namespace keel::aten {

// Launchers choose kernels by alignment, and none asks for more than this.
inline constexpr uintptr_t kRecordedAlignment = 64;

// A list of nodes, each of which reaches an object from an earlier node and expects something of
// it. Only constants are held, so guards keep no tensor alive, and any tensor with the same layout
// and aliasing passes. The GIL must be held.
class Guards {
 public:
  enum class Reach : uint8_t { Root, Constant, Item, Index, Call, Attribute, Members };
  // Each also expects the sample's type.
  enum class Expect : uint8_t {
    Type,
    Identical,
    Equal,
    Length,
    Keys,
    Alias,     // the object of the node whose index is given
    Function,  // one with the code and globals that are given
    Tensor,
    Number,  // any number; if a bool is given, it says whether that is non-zero
  };
  // What each node reached.
  using Objects = std::vector<pybind11::object>;

  // A node is (parent, Reach, key, Expect, expected, distinct, sample). No two distinct nodes may
  // reach one object. What cannot be reached is `missing`.
  // Nodes from `first_gradient` on are the `.grad` of their parents. With `pins_offsets`, a tensor
  // must be at the same place in its storage; otherwise it need only be aligned alike.
  Guards(const pybind11::list& nodes, size_t first_gradient, bool pins_offsets,
         pybind11::object missing);

  // These return the node that fails, if one does.
  std::optional<size_t> check(pybind11::handle root, Objects& objects) const;
  std::optional<size_t> check_all_but_gradients(pybind11::handle root, Objects& objects) const;
  // The first of the nodes that would now reach another object than it did.
  std::optional<size_t> find_replaced(const std::vector<size_t>& nodes,
                                      const Objects& objects) const;
  // Where each input starts, with null for one whose tensors are no longer among the objects.
  std::optional<size_t> locate_inputs(const Objects& objects,
                                      std::vector<const std::byte*>& starts) const;

  struct Watched {
    size_t node = 0;
    c10::DispatchKeySet keys;
    caffe2::TypeMeta dtype;
    c10::Device device = c10::kCPU;
    std::vector<int64_t> sizes;
    std::vector<int64_t> strides;
    bool requires_grad = false;
    bool is_leaf = true;
    bool has_accumulator_hooks = false;
    std::optional<at::ScalarType> gradient_dtype;
    int64_t bytes = 0;  // from the first element to the last
    int64_t storage_offset = 0;
    size_t storage_bytes = 0;
    // The tensors of one storage make one input. An empty one has none.
    std::optional<uint32_t> input;
    int64_t input_offset = 0;
    std::optional<std::string> contents;  // of a CPU tensor whose values matter
  };
  const std::vector<Watched>& tensors() const { return tensors_; }
  bool matches(const Watched& watched, const at::Tensor& tensor) const;
  bool is_gradient(const Watched& watched) const { return watched.node >= first_gradient_; }
  std::vector<runtime::Recorder::Input> inputs_at(
      const std::vector<const std::byte*>& starts) const;
  void require_contents(size_t tensor, std::string contents);
  // Only an object at the address of this one then passes.
  void require_address(size_t node, pybind11::handle object);

 private:
  struct Node {
    size_t parent = 0;
    Reach reach = Reach::Root;
    Expect expect = Expect::Type;
    bool is_distinct = false;
    const void* address = nullptr;
    pybind11::object key;
    pybind11::object expected;
    pybind11::object type;
    ssize_t index = 0;
    ssize_t number = 0;  // a length, a node or a tensor
  };
  struct Span {
    int64_t bytes = 0;
    bool on_host = false;
    uintptr_t misalignment = 0;
  };

  void watch(const at::Tensor& tensor);
  void group_by_storage(const std::vector<at::Tensor>& samples);
  pybind11::object reach(const Node& node, pybind11::handle root, const Objects& objects) const;
  bool holds(const Node& node, PyObject* object, const Objects& objects) const;
  std::optional<size_t> check_nodes(pybind11::handle root, size_t count, Objects& objects) const;

  std::vector<Node> nodes_;
  std::vector<Watched> tensors_;
  std::vector<Span> inputs_;
  size_t distinct_nodes_ = 0;
  size_t first_gradient_;
  bool pins_offsets_;
  pybind11::object missing_;
};

// Null for a tensor without elements or memory.
const std::byte* first_byte(const at::Tensor& tensor);
// From the first element to the last.
int64_t spanned_bytes(const at::Tensor& tensor);
// Whether a Keel tensor's storage holds the `bytes` that it spans, and is no lazy clone, which must
// be copied before it is written.
bool has_own_memory(const at::Tensor& tensor, int64_t bytes);

}  // namespace keel::aten
