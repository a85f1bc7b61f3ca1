#include "aten/attention/flex.h"

#include <ATen/ops/empty.h>
#include <pybind11/functional.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include <algorithm>
#include <functional>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "aten/common/plain.h"
#include "aten/common/tensors.h"
#include "aten/python/calls.h"
#include "ops/attention/attention.h"
#include "runtime/listener.h"

namespace keel::aten {
namespace {

namespace py = pybind11;
using MaybeTensor = std::optional<Tensor>;
using Tensors = std::vector<Tensor>;
// The size of a block, then the counts and indices of the partial blocks and of the full ones.
using Blocks = std::tuple<int64_t, MaybeTensor, MaybeTensor, MaybeTensor, MaybeTensor>;
// Query, key, value, scale, tables, and the blocks of queries and of keys.
using Call = std::tuple<Tensor, Tensor, Tensor, double, Tensors, Blocks, Blocks>;

ops::BlockRows rows_of(const Blocks& blocks) {
  const auto& [size, counts, indices, full_counts, full_indices] = blocks;
  ops::BlockRows rows{.block_size = size};
  if (counts && indices) rows.partial = {view_of(*counts), view_of(*indices)};
  if (full_counts && full_indices) rows.full = {view_of(*full_counts), view_of(*full_indices)};
  return rows;
}

// A function is traced by calling it on tensors of one element, and keeping the maps that it would
// have put on the tape. So it has every pointwise operator, with eager's types and rounding.
class FlexKernels final : public runtime::Listener {
 public:
  FlexKernels() = default;

  // False if the function does anything but maps and load().
  bool trace(const std::string& name, const Tensors& parameters,
             const std::function<Tensor()>& function) {
    values_.clear();
    for (size_t i = 0; i < parameters.size(); ++i) remember(parameters[i], static_cast<Value>(i));
    Listener* const outer = std::exchange(of_this_thread(), this);
    const auto restore = c10::make_scope_exit([&] { of_this_thread() = outer; });
    functions_.define(name, value_of(function()));
    return traceable_;
  }

  Tensor load(int64_t number, const Tensor& table, const Tensors& indices) {
    std::vector<Value> places;
    for (const Tensor& index : indices) places.push_back(value_of(index));
    const Tensor element = at::empty({}, table.options());
    remember(element, translated([&] { return functions_.load(number, view_of(table), places); }));
    return element;
  }

  void forward(const Call& call, const Tensor& output, const Tensor& logsumexp) const {
    call_core([&] {
      ops::attention_forward(stream_of(output), describe(call),
                             {view_of(output), view_of(logsumexp)});
    });
  }

  // `gradients` are those of the query, the key and the value.
  void backward(const Call& call, const Tensor& output, const Tensor& logsumexp,
                const Tensor& upstream, const MaybeTensor& logsumexp_upstream,
                const std::array<MaybeTensor, 3>& gradients) const {
    call_core([&] {
      ops::attention_backward(stream_of(output), describe(call),
                              {view_of(output), view_of(logsumexp)}, view_of(upstream),
                              {.query = optional_view_of(gradients[0].value_or(Tensor())),
                               .key = optional_view_of(gradients[1].value_or(Tensor())),
                               .value = optional_view_of(gradients[2].value_or(Tensor()))},
                              optional_view_of(logsumexp_upstream.value_or(Tensor())));
    });
  }

 private:
  using Value = ops::FlexFunctions::Value;

  ops::Attention describe(const Call& call) const {
    const auto& [query, key, value, scale, tables, queries, keys] = call;
    ops::Flex flex{.functions = &functions_, .queries = rows_of(queries), .keys = rows_of(keys)};
    for (const Tensor& table : tables) flex.tables.push_back(view_of(table));
    return {.query = view_of(query),
            .key = view_of(key),
            .value = view_of(value),
            .scale = scale,
            .flex = std::move(flex)};
  }

  static uint64_t key_of(const Tensor& tensor) {
    return stream_of(tensor).access(view_of(tensor).data, 1, runtime::Use::Read).block.key();
  }

  void remember(const Tensor& tensor, Value value) {
    values_[key_of(tensor)] = {value, dtype_of(tensor.scalar_type())};
  }

  Value value_of(uint64_t key, DType dtype) {
    const auto found = values_.find(key);
    traceable_ = traceable_ && found != values_.end() && found->second.second == dtype;
    return traceable_ ? found->second.first : 0;
  }

  Value value_of(const Tensor& tensor) {
    traceable_ = traceable_ && tensor.is_privateuseone() && tensor.numel() == 1;
    return traceable_ ? value_of(key_of(tensor), dtype_of(tensor.scalar_type())) : 0;
  }

  bool recorded(runtime::Stream& /*stream*/, const runtime::Entry& entry) override {
    const auto* map = std::get_if<runtime::Map>(&entry.work);
    traceable_ = traceable_ && map != nullptr && !is_complex(map->compute) &&
                 entry.accesses[0].block.bytes == size_of(map->values[0].dtype);
    if (!traceable_) return false;
    std::vector<Value> tensors;
    for (size_t i = 1; i < map->values.size(); ++i) {
      const runtime::Map::Value& input = map->values[i];
      if (input.access == runtime::Map::Value::kNumber) continue;
      tensors.push_back(value_of(entry.accesses[input.access].block.key(), input.dtype));
    }
    values_[entry.accesses[0].block.key()] = {functions_.apply(*map, tensors),
                                              map->values[0].dtype};
    return false;
  }

  void left_the_tape(const char* /*what*/, bool /*waits*/) override { traceable_ = false; }
  void allocated(runtime::Stream& /*stream*/, memory::Pointer /*block*/,
                 int64_t /*bytes*/) override {}
  void ran_out_of_memory() override {}
  void released(memory::Pointer /*block*/) noexcept override {}
  void will_upload(const std::byte* /*source*/) override {}

  ops::FlexFunctions functions_;
  std::unordered_map<uint64_t, std::pair<Value, DType>> values_;  // by block
  bool traceable_ = true;
};

}  // namespace

void bind_flex(py::module_& module) {
  module.def("is_plain", is_plain);
  py::class_<FlexKernels>(module, "FlexKernels")
      .def(py::init<>())
      .def("trace", &FlexKernels::trace)
      .def("load", &FlexKernels::load)
      .def("forward", &FlexKernels::forward)
      .def("backward", &FlexKernels::backward);
}

}  // namespace keel::aten
