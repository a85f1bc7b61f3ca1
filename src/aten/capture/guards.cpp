#include "aten/capture/guards.h"

#include <ATen/EmptyTensor.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/python_variable.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>
#include <unordered_map>
#include <utility>

namespace keel::aten {
namespace {

namespace py = pybind11;

// To a kernel, -0.0 is not 0.0, 1 is not 1.0, and NaN is NaN.
bool is_equal(PyObject* object, PyObject* expected) {
  if (object == expected) return true;
  if (Py_TYPE(object) != Py_TYPE(expected)) return false;
  if (PyTuple_CheckExact(object)) {
    const auto items = [](PyObject* tuple) {
      return std::span(PySequence_Fast_ITEMS(tuple), PyTuple_GET_SIZE(tuple));
    };
    return std::ranges::equal(items(object), items(expected), is_equal);
  }
  if (PyFloat_Check(object)) {
    return std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(object)) ==
           std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(expected));
  }
  if (PyComplex_Check(object) || PyRange_Check(object)) {
    return py::repr(object).equal(py::repr(expected));
  }
  const int equal = PyObject_RichCompareBool(object, expected, Py_EQ);
  if (equal < 0) PyErr_Clear();
  return equal > 0;
}

bool has_keys(PyObject* dict, PyObject* keys) {
  if (PyDict_GET_SIZE(dict) != PyTuple_GET_SIZE(keys)) return false;
  PyObject* key = nullptr;
  for (ssize_t position = 0, i = 0; PyDict_Next(dict, &position, &key, nullptr) != 0; ++i) {
    if (!is_equal(key, PyTuple_GET_ITEM(keys, i))) return false;
  }
  return true;
}

bool is_number(PyObject* object, PyObject* is_nonzero) {
  if (!PyFloat_Check(object) && !PyLong_CheckExact(object)) return false;
  return is_nonzero == Py_None || (PyObject_IsTrue(object) != 0) == (is_nonzero == Py_True);
}

bool is_leaf(const at::Tensor& tensor) { return !tensor.requires_grad() || tensor.is_leaf(); }

// The hooks of the autograd node that adds to a leaf's gradient, which Python cannot list.
bool has_accumulator_hooks(const at::Tensor& tensor) {
  if (!tensor.requires_grad()) return false;
  const auto node = torch::autograd::impl::try_get_grad_accumulator(tensor);
  return node && !(node->pre_hooks().empty() && node->post_hooks().empty());
}

std::optional<at::ScalarType> gradient_dtype(const at::Tensor& tensor) {
  return tensor.requires_grad() && tensor.is_leaf() ? tensor.grad_dtype() : std::nullopt;
}

bool lies_in_storage(const at::Tensor& tensor, int64_t bytes) {
  return std::cmp_less_equal((tensor.storage_offset() * tensor.itemsize()) + bytes,
                             tensor.storage().nbytes());
}

// A set of at most `most` addresses that allocates once, since one is filled at every call.
class Addresses {
 public:
  explicit Addresses(size_t most) : table_(std::bit_ceil((2 * most) + 2)) {}

  // Whether it is new.
  bool add(const void* address) {
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    const size_t mask = table_.size() - 1;
    size_t at = (std::bit_cast<uintptr_t>(address) * kGoldenRatio) >> std::countl_zero(mask);
    while (table_[at] != nullptr && table_[at] != address) at = (at + 1) & mask;
    return std::exchange(table_[at], address) == nullptr;
  }

 private:
  std::vector<const void*> table_;
};

}  // namespace

const std::byte* first_byte(const at::Tensor& tensor) {
  const auto* data = static_cast<const std::byte*>(tensor.storage().data());
  if (data == nullptr || tensor.numel() == 0) return nullptr;
  return data + (tensor.storage_offset() * tensor.itemsize());
}

int64_t spanned_bytes(const at::Tensor& tensor) {
  return static_cast<int64_t>(
      at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize()));
}

bool has_own_memory(const at::Tensor& tensor, int64_t bytes) {
  const c10::Storage& storage = tensor.storage();
  return lies_in_storage(tensor, bytes) && storage.data_ptr().get_context() == storage.data();
}

Guards::Guards(const py::list& nodes, size_t first_gradient, bool pins_offsets, py::object missing)
    : first_gradient_(first_gradient), pins_offsets_(pins_offsets), missing_(std::move(missing)) {
  std::vector<at::Tensor> samples;
  for (const py::handle item : nodes) {
    const auto fields = item.cast<py::tuple>();
    const py::object sample = fields[6];
    Node node{.parent = fields[0].cast<size_t>(),
              .reach = static_cast<Reach>(fields[1].cast<int>()),
              .expect = static_cast<Expect>(fields[3].cast<int>()),
              .is_distinct = fields[5].cast<bool>(),
              .key = fields[2],
              .expected = fields[4],
              .type = py::type::of(sample)};
    if (node.reach == Reach::Index) node.index = node.key.cast<ssize_t>();
    if (node.expect == Expect::Length || node.expect == Expect::Alias) {
      node.number = node.expected.cast<ssize_t>();
    } else if (node.expect == Expect::Tensor) {
      node.number = std::ssize(tensors_);
      watch(samples.emplace_back(THPVariable_Unpack(sample.ptr())));
    }
    distinct_nodes_ += node.is_distinct ? 1 : 0;
    nodes_.push_back(std::move(node));
  }
  group_by_storage(samples);
}

void Guards::watch(const at::Tensor& tensor) {
  tensors_.push_back({.node = nodes_.size(),
                      .keys = tensor.key_set(),
                      .dtype = tensor.dtype(),
                      .device = tensor.device(),
                      .sizes = tensor.sizes().vec(),
                      .strides = tensor.strides().vec(),
                      .requires_grad = tensor.requires_grad(),
                      .is_leaf = is_leaf(tensor),
                      .has_accumulator_hooks = has_accumulator_hooks(tensor),
                      .gradient_dtype = gradient_dtype(tensor),
                      .bytes = spanned_bytes(tensor),
                      .storage_offset = tensor.storage_offset(),
                      .storage_bytes = tensor.storage().nbytes()});
}

void Guards::group_by_storage(const std::vector<at::Tensor>& samples) {
  std::unordered_map<const void*, uint32_t> input_of;
  std::vector<const std::byte*> starts;
  for (size_t i = 0; i < samples.size(); ++i) {
    const std::byte* first = first_byte(samples[i]);
    if (first == nullptr) continue;
    const auto [found, is_new] = input_of.try_emplace(samples[i].storage().data(), starts.size());
    if (is_new) starts.push_back(first);
    tensors_[i].input = found->second;
    starts[found->second] = std::min(starts[found->second], first);
  }
  inputs_.resize(starts.size());
  for (size_t i = 0; i < samples.size(); ++i) {
    Watched& watched = tensors_[i];
    if (!watched.input) continue;
    const std::byte* start = starts[*watched.input];
    watched.input_offset = first_byte(samples[i]) - start;
    Span& span = inputs_[*watched.input];
    span = {.bytes = std::max(span.bytes, watched.input_offset + watched.bytes),
            .on_host = watched.device.is_cpu(),
            .misalignment = std::bit_cast<uintptr_t>(start) % kRecordedAlignment};
  }
}

py::object Guards::reach(const Node& node, py::handle root, const Objects& objects) const {
  if (node.reach == Reach::Root) return py::reinterpret_borrow<py::object>(root);
  if (node.reach == Reach::Constant) return node.key;
  PyObject* parent = objects[node.parent].ptr();
  PyObject* found = nullptr;
  if (node.reach == Reach::Index) {
    if (node.index < PySequence_Fast_GET_SIZE(parent)) {
      found = Py_NewRef(PySequence_Fast_GET_ITEM(parent, node.index));
    }
  } else if (node.reach == Reach::Call) {
    found = PyObject_CallOneArg(node.key.ptr(), parent);
  } else if (node.reach == Reach::Attribute) {
    found = PyObject_GetAttr(parent, node.key.ptr());
  } else if (node.reach == Reach::Members) {
    found = PyObject_GenericGetDict(parent, nullptr);
  } else if (PyDict_Check(parent)) {
    found = Py_XNewRef(PyDict_GetItemWithError(parent, node.key.ptr()));
  } else {
    found = PyObject_GetItem(parent, node.key.ptr());
  }
  if (found != nullptr) return py::reinterpret_steal<py::object>(found);
  if (PyErr_Occurred() != nullptr && PyErr_ExceptionMatches(PyExc_Exception) == 0) {
    throw py::error_already_set();
  }
  PyErr_Clear();
  return missing_;
}

bool Guards::holds(const Node& node, PyObject* object, const Objects& objects) const {
  if (node.expect == Expect::Number) return is_number(object, node.expected.ptr());
  if (!py::type::handle_of(object).is(node.type)) return false;
  if (node.address != nullptr && node.address != object) return false;
  switch (node.expect) {
    case Expect::Identical:
      return object == node.expected.ptr();
    case Expect::Equal:
      return is_equal(object, node.expected.ptr());
    case Expect::Length:
      return node.number == (PyDict_Check(object) ? PyDict_GET_SIZE(object)
                             : PyTuple_Check(object) || PyList_Check(object)
                                 ? Py_SIZE(object)
                                 : PyObject_Size(object));
    case Expect::Keys:
      return has_keys(object, node.expected.ptr());
    case Expect::Alias:
      return object == objects[node.number].ptr();
    case Expect::Function:
      return PyFunction_GET_CODE(object) == PyTuple_GET_ITEM(node.expected.ptr(), 0) &&
             PyFunction_GET_GLOBALS(object) == PyTuple_GET_ITEM(node.expected.ptr(), 1);
    case Expect::Tensor:
      return matches(tensors_[node.number], THPVariable_Unpack(object));
    default:
      return true;
  }
}

bool Guards::matches(const Watched& watched, const at::Tensor& tensor) const {
  if (tensor.key_set() != watched.keys || tensor.dtype() != watched.dtype ||
      tensor.device() != watched.device || tensor.sizes() != at::IntArrayRef(watched.sizes) ||
      tensor.strides() != at::IntArrayRef(watched.strides) ||
      tensor.requires_grad() != watched.requires_grad || is_leaf(tensor) != watched.is_leaf ||
      has_accumulator_hooks(tensor) != watched.has_accumulator_hooks ||
      gradient_dtype(tensor) != watched.gradient_dtype) {
    return false;
  }
  const c10::Storage& storage = tensor.storage();
  if (pins_offsets_ && (tensor.storage_offset() != watched.storage_offset ||
                        storage.nbytes() != watched.storage_bytes)) {
    return false;
  }
  const std::byte* first = first_byte(tensor);
  if (first == nullptr || !watched.input) return first == nullptr && !watched.input;
  if (!tensor.is_cpu()) return has_own_memory(tensor, watched.bytes);
  if (!lies_in_storage(tensor, watched.bytes)) return false;
  return !watched.contents || std::memcmp(first, watched.contents->data(), watched.bytes) == 0;
}

std::optional<size_t> Guards::check_nodes(py::handle root, size_t count, Objects& objects) const {
  Addresses distinct(distinct_nodes_);
  objects.clear();
  objects.reserve(nodes_.size());
  for (size_t index = 0; index < count; ++index) {
    const Node& node = nodes_[index];
    PyObject* object = objects.emplace_back(reach(node, root, objects)).ptr();
    if (!holds(node, object, objects) || (node.is_distinct && !distinct.add(object))) return index;
  }
  objects.resize(nodes_.size());
  return std::nullopt;
}

std::optional<size_t> Guards::find_replaced(const std::vector<size_t>& nodes,
                                            const Objects& objects) const {
  const auto found = std::ranges::find_if(
      nodes, [&](size_t node) { return !reach(nodes_.at(node), {}, objects).is(objects[node]); });
  return found == nodes.end() ? std::nullopt : std::optional(*found);
}

std::optional<size_t> Guards::check(py::handle root, Objects& objects) const {
  return check_nodes(root, nodes_.size(), objects);
}

std::optional<size_t> Guards::check_all_but_gradients(py::handle root, Objects& objects) const {
  return check_nodes(root, first_gradient_, objects);
}

std::optional<size_t> Guards::locate_inputs(const Objects& objects,
                                            std::vector<const std::byte*>& starts) const {
  starts.assign(inputs_.size(), nullptr);
  std::vector<const void*> storages(inputs_.size());
  Addresses distinct(inputs_.size());
  for (const Watched& watched : tensors_) {
    if (!watched.input || !objects[watched.node]) continue;
    const at::Tensor& tensor = THPVariable_Unpack(objects[watched.node].ptr());
    const std::byte* start = first_byte(tensor) - watched.input_offset;
    const uint32_t input = *watched.input;
    if (starts[input] == nullptr) {
      starts[input] = start;
      storages[input] = tensor.storage().data();
      if (!distinct.add(storages[input])) return watched.node;
    }
    const Span& span = inputs_[input];
    if (start != starts[input] || tensor.storage().data() != storages[input] ||
        (!span.on_host &&
         std::bit_cast<uintptr_t>(start) % kRecordedAlignment != span.misalignment)) {
      return watched.node;
    }
  }
  return std::nullopt;
}

std::vector<runtime::Recorder::Input> Guards::inputs_at(
    const std::vector<const std::byte*>& starts) const {
  std::vector<runtime::Recorder::Input> inputs;
  inputs.reserve(starts.size());
  for (size_t i = 0; i < starts.size(); ++i) {
    inputs.push_back({starts[i], inputs_[i].bytes, inputs_[i].on_host});
  }
  return inputs;
}

void Guards::require_contents(size_t tensor, std::string contents) {
  tensors_[tensor].contents = std::move(contents);
}

void Guards::require_address(size_t node, py::handle object) {
  nodes_.at(node).address = object.ptr();
}

}  // namespace keel::aten
