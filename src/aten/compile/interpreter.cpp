// Runs a list of calls over numbered slots. Everything that Python's bindings work out at
// each call (the overload, the defaults, the conversion of constants) is done once, as it is built.
#include "aten/compile/interpreter.h"

#include <ATen/ScalarOps.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/zeros.h>
#include <pybind11/complex.h>
#include <pybind11/stl.h>
#include <torch/csrc/Device.h>
#include <torch/csrc/Dtype.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/Layout.h>
#include <torch/csrc/MemoryFormat.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/graph_task.h>
#include <torch/csrc/utils/pybind.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "aten/compile/replays.h"

namespace keel::aten {
namespace {

namespace py = pybind11;
using namespace py::literals;
using c10::IValue;
using c10::TypeKind;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;
using Values = std::vector<IValue>;

struct Slot {
  size_t index;
};

// Autograd may drop the last reference on a thread that does not hold the GIL.
std::shared_ptr<py::object> shared(py::object object) {
  return {new py::object(std::move(object)), [](py::object* held) {
            if (Py_IsInitialized() == 0) return;
            const py::gil_scoped_acquire gil;
            delete held;
          }};
}

// A value that only Python's steps can use.
struct Opaque : torch::CustomClassHolder {
  explicit Opaque(py::handle value) : object(shared(py::reinterpret_borrow<py::object>(value))) {}

  std::shared_ptr<py::object> object;
};

IValue from_python(py::handle value) {
  PyObject* object = value.ptr();
  if (value.is_none()) return {};
  if (PyBool_Check(object)) return value.cast<bool>();
  if (PyLong_Check(object)) return value.cast<int64_t>();
  if (PyFloat_Check(object)) return value.cast<double>();
  if (py::detail::make_caster<at::Tensor> tensor; tensor.load(value, false)) {
    return py::detail::cast_op<at::Tensor>(std::move(tensor));
  }
  return IValue::make_capsule(c10::make_intrusive<Opaque>(value));
}

// An operator's argument may also be one of these.
IValue constant_from_python(py::handle value) {
  PyObject* object = value.ptr();
  if (PyComplex_Check(object)) return c10::complex<double>(value.cast<std::complex<double>>());
  if (PyUnicode_Check(object)) return value.cast<std::string>();
  if (THPDevice_Check(object)) return reinterpret_cast<THPDevice*>(object)->device;
  if (THPDtype_Check(object)) return reinterpret_cast<THPDtype*>(object)->scalar_type;
  if (THPLayout_Check(object)) return reinterpret_cast<THPLayout*>(object)->layout;
  if (THPMemoryFormat_Check(object))
    return reinterpret_cast<THPMemoryFormat*>(object)->memory_format;
  return from_python(value);
}

py::object to_python(const IValue& value) {
  if (value.isTensor()) return py::cast(value.toTensor());
  if (value.isBool()) return py::bool_(value.toBool());
  if (value.isInt()) return py::int_(value.toInt());
  if (value.isDouble()) return py::float_(value.toDouble());
  if (value.isComplexDouble()) return py::cast(std::complex<double>(value.toComplexDouble()));
  if (value.isCapsule())
    return *c10::static_intrusive_pointer_cast<Opaque>(value.toCapsule())->object;
  TORCH_CHECK_TYPE(value.isNone(), "keel: a compiled graph cannot return a ", value.tagKind());
  return py::none();
}

py::tuple tuple_of(const Values& values) {
  py::tuple tuple(values.size());
  for (size_t i = 0; i < values.size(); ++i) tuple[i] = to_python(values[i]);
  return tuple;
}

Values values_of(const py::sequence& objects) {
  Values values;
  values.reserve(objects.size());
  for (const py::handle object : objects) values.push_back(from_python(object));
  return values;
}

// One argument of a call: a constant, a slot, or a list with slots in it.
class Operand {
 public:
  explicit Operand(IValue constant) : constant_(std::move(constant)) {}

  // `repeats` is the length of a list that may be given as one number.
  Operand(py::handle source, c10::TypePtr type, int32_t repeats = 1) {
    if (type->kind() == TypeKind::OptionalType) {
      if (source.is_none()) return;
      type = type->containedType(0);
    }
    kind_ = type->kind();
    if (kind_ == TypeKind::ListType) {
      element_type_ = type->containedType(0);
      if (py::isinstance<py::sequence>(source)) {
        for (const py::handle element : source) elements_.emplace_back(element, element_type_);
      } else {
        elements_.assign(repeats, Operand(source, element_type_));
      }
      if (std::ranges::all_of(elements_, &Operand::is_constant)) *this = Operand(read({}));
    } else if (py::isinstance<Slot>(source)) {
      slot_ = source.cast<Slot>().index;
    } else {
      constant_ = converted(constant_from_python(source));
    }
  }

  IValue read(const Values& slots) const {
    if (slot_) return converted(slots[*slot_]);
    if (!element_type_) return constant_;
    c10::impl::GenericList list(element_type_);
    list.reserve(elements_.size());
    for (const Operand& element : elements_) list.push_back(element.read(slots));
    return list;
  }

 private:
  bool is_constant() const { return !slot_ && !element_type_; }

  // Python's bindings take a number for a tensor, and an integer for a float or a flag.
  IValue converted(IValue value) const {
    if (kind_ == TypeKind::TensorType && !value.isTensor()) {
      return value.isNone() ? at::Tensor() : at::native::wrapped_scalar_tensor(value.toScalar());
    }
    if (kind_ == TypeKind::FloatType && !value.isDouble()) return value.toScalar().toDouble();
    if (kind_ == TypeKind::BoolType && !value.isBool()) return value.toScalar().toBool();
    if (kind_ == TypeKind::IntType && value.isBool()) return value.toScalar().toLong();
    if (kind_ == TypeKind::DeviceObjType && value.isString())
      return c10::Device(value.toStringRef());
    return value;
  }

  TypeKind kind_ = TypeKind::AnyType;
  IValue constant_;
  std::optional<size_t> slot_;
  c10::TypePtr element_type_;
  std::vector<Operand> elements_;
};

std::vector<Operand> untyped_operands(const py::sequence& sources) {
  std::vector<Operand> operands;
  for (const py::handle source : sources) {
    operands.push_back(py::isinstance<Slot>(source) ? Operand(source, c10::AnyType::get())
                                                    : Operand(from_python(source)));
  }
  return operands;
}

// Calls an operator, or else a Python function, as for sizes and torch.cond.
struct Step {
  std::optional<c10::OperatorHandle> op;
  std::shared_ptr<py::object> function;
  std::vector<Operand> arguments;
  std::vector<Slot> results;  // with lists flattened
  std::vector<Slot> spent;

  void run(Values& slots, Values& stack) const {
    for (const Operand& argument : arguments) stack.push_back(argument.read(slots));
    if (op) {
      op->callBoxed(stack);
    } else {
      call_function(stack);
    }
    size_t stored = 0;
    const auto store = [&](IValue value) {
      TORCH_CHECK(stored < results.size(), "keel: an operator gave more results than when traced");
      slots[results[stored++].index] = std::move(value);
    };
    for (IValue& result : stack) {
      if (result.isList()) {
        std::ranges::for_each(result.toListRef(), store);
      } else {
        store(std::move(result));
      }
    }
    stack.clear();
    for (const Slot slot : spent) slots[slot.index] = IValue();
  }

  void call_function(Values& stack) const {
    const py::gil_scoped_acquire gil;
    stack.assign(1, from_python((*function)(*tuple_of(stack))));
  }
};

class Interpreter {
 public:
  // The inputs and then the constants take the first slots. With `tracks_versions`, views share
  // their base's version counter, so that autograd still notices when a saved tensor is
  // overwritten.
  Interpreter(size_t inputs, const py::sequence& constants, size_t slots,
              const py::sequence& results, bool tracks_versions, bool replays)
      : inputs_(inputs),
        constants_(values_of(constants)),
        replays_(replays ? std::make_unique<Replays>() : nullptr),
        slots_(slots),
        results_(untyped_operands(results)),
        skipped_(c10::autocast_dispatch_keyset |
                 (tracks_versions ? c10::autograd_dispatch_keyset
                                  : c10::autograd_dispatch_keyset_with_ADInplaceOrView)) {}

  void add_operator(const std::string& name, const std::string& overload,
                    const py::sequence& arguments, const py::dict& options,
                    std::vector<Slot> results, std::vector<Slot> spent) {
    const auto op = c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), overload.c_str());
    std::vector<Operand> operands;
    for (const c10::Argument& declared : op.schema().arguments()) {
      const py::str key(declared.name());
      const int32_t repeats = declared.N().value_or(1);
      const std::optional<IValue>& fallback = declared.default_value();
      if (operands.size() < arguments.size()) {
        operands.emplace_back(py::object(arguments[operands.size()]), declared.type(), repeats);
      } else if (options.contains(key)) {
        operands.emplace_back(options[key], declared.type(), repeats);
      } else {
        TORCH_CHECK(fallback, "keel: ", name, " needs its argument ", declared.name());
        operands.emplace_back(*fallback);
      }
    }
    steps_.push_back({op, {}, std::move(operands), std::move(results), std::move(spent)});
  }

  void add_function(py::object function, const py::sequence& arguments, std::vector<Slot> results,
                    std::vector<Slot> spent) {
    steps_.push_back({std::nullopt, shared(std::move(function)), untyped_operands(arguments),
                      std::move(results), std::move(spent)});
  }

  // Each input is dropped after its last use.
  Values run(Values inputs) const {
    TORCH_CHECK(inputs.size() == inputs_, "keel: a compiled graph takes ", inputs_,
                " inputs, but was given ", inputs.size());
    inputs.insert(inputs.end(), constants_.begin(), constants_.end());
    if (!replays_) return interpret(std::move(inputs));
    return replays_->run(std::move(inputs),
                         [this](Values all) { return interpret(std::move(all)); });
  }

 private:
  Values interpret(Values slots) const {
    slots.resize(slots_);
    const c10::AutoGradMode no_grad(false);
    const c10::impl::ExcludeDispatchKeyGuard skip(skipped_);
    Values stack;
    for (const Step& step : steps_) step.run(slots, stack);
    for (const Operand& result : results_) {
      IValue value = result.read(slots);
      // Autograd forbids writing to a view that a custom function returns.
      if (value.isTensor() && value.toTensor().defined() && value.toTensor().is_view()) {
        value = value.toTensor().detach();
      }
      stack.push_back(std::move(value));
    }
    return stack;
  }

  size_t inputs_;
  Values constants_;
  std::unique_ptr<Replays> replays_;
  size_t slots_;
  std::vector<Operand> results_;
  c10::DispatchKeySet skipped_;
  std::vector<Step> steps_;
};

// A backward graph for each set of results that a loss may use. Each takes the saved numbers, the
// saved tensors and the results' gradients, and reads some of them.
class Backwards {
 public:
  struct Variant {
    std::shared_ptr<Interpreter> interpreter;
    std::vector<bool> reads;
  };

  // `make` is told which gradients there are, and returns a variant's two parts.
  explicit Backwards(py::object make) : make_(shared(std::move(make))) {}

  // The lock is not held while Python runs, which would risk a deadlock with the GIL.
  const Variant& given(const std::vector<bool>& gradients) {
    if (const std::scoped_lock lock(mutex_); variants_.contains(gradients)) {
      return variants_.at(gradients);
    }
    Variant variant;
    {
      const py::gil_scoped_acquire gil;
      std::tie(variant.interpreter, variant.reads) =
          (*make_)(gradients).cast<std::pair<std::shared_ptr<Interpreter>, std::vector<bool>>>();
    }
    const std::scoped_lock lock(mutex_);
    return variants_.try_emplace(gradients, std::move(variant)).first->second;
  }

 private:
  std::shared_ptr<py::object> make_;
  std::mutex mutex_;
  std::map<std::vector<bool>, Variant> variants_;
};

// The forward graph returns the `visible` results, and then tensors and numbers to save.
struct Pair {
  std::shared_ptr<Interpreter> forward;
  std::shared_ptr<Backwards> backwards;
  size_t visible;
  std::vector<size_t> differentiable;
};

// A context would keep its saved tensors until the whole backward pass has ended.
struct Saved : torch::CustomClassHolder {
  std::shared_ptr<Backwards> backwards;
  Values numbers;
  std::vector<torch::autograd::SavedVariable> tensors;
  std::vector<std::pair<at::DimVector, at::TensorOptions>> results;
  std::vector<size_t> tensor_inputs;

  // As in eager mode, a pass frees only what it reads.
  Values inputs_of(const Backwards::Variant& variant, variable_list gradients) {
    const bool keeps_graph = torch::autograd::get_current_graph_task_keep_graph();
    Values inputs = numbers;
    for (torch::autograd::SavedVariable& tensor : tensors) {
      const bool is_read = variant.reads.at(inputs.size());
      inputs.push_back(is_read ? IValue(tensor.unpack()) : IValue());
      if (is_read && !keeps_graph) tensor.reset_data();
    }
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (!gradients[i].defined() && variant.reads.at(inputs.size())) {
        gradients[i] = at::zeros(results[i].first, results[i].second);
      }
      inputs.emplace_back(std::move(gradients[i]));
    }
    return inputs;
  }
};

// Marks gradients that were asked for with create_graph=True.
struct Once : torch::autograd::Function<Once> {
  static at::Tensor forward(AutogradContext* /*context*/, const at::Tensor& gradient) {
    return gradient.detach();
  }
  static variable_list backward(AutogradContext* /*context*/, const variable_list& /*gradients*/) {
    TORCH_CHECK(false,
                "torch.compile does not support double backward. Leave this function uncompiled: "
                "Keel fuses it all the same.");
  }
};

// One node of autograd's graph for the whole pair. A Python function would cost a small model as
// much as its operators do.
struct CompiledGraph : torch::autograd::Function<CompiledGraph> {
  // `values` are the inputs, and become the visible results. `tensors` are those among the inputs.
  static variable_list forward(AutogradContext* context, const Pair* pair, Values* values,
                               at::TensorList /*tensors*/) {
    const auto saved = c10::make_intrusive<Saved>();
    saved->backwards = pair->backwards;
    for (size_t i = 0; i < values->size(); ++i) {
      if ((*values)[i].isTensor()) saved->tensor_inputs.push_back(i);
    }
    *values = pair->forward->run(std::move(*values));
    variable_list results;
    for (const size_t position : pair->differentiable) {
      const at::Tensor& result = results.emplace_back(values->at(position).toTensor());
      saved->results.emplace_back(result.sizes(), result.options());
    }
    for (const IValue& value : c10::ArrayRef<IValue>(*values).slice(pair->visible)) {
      if (value.isTensor()) {
        // A result will own this node, which therefore must not own the result.
        const at::Tensor& tensor = value.toTensor();
        const auto is_it = [&](const at::Tensor& result) { return result.is_same(tensor); };
        saved->tensors.emplace_back(std::ranges::any_of(results, is_it) ? tensor.detach() : tensor,
                                    false);
      } else {
        saved->numbers.push_back(value);
      }
    }
    values->resize(pair->visible);
    context->set_materialize_grads(false);
    context->saved_data["saved"] = IValue::make_capsule(saved);
    return results;
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    const auto saved =
        c10::static_intrusive_pointer_cast<Saved>(context->saved_data["saved"].toCapsule());
    std::vector<bool> given;
    for (const at::Tensor& gradient : gradients) given.push_back(gradient.defined());
    const Backwards::Variant& variant = saved->backwards->given(given);
    const Values results =
        variant.interpreter->run(saved->inputs_of(variant, std::move(gradients)));

    variable_list to_inputs(2);  // none for `pair` and `values`
    for (const size_t input : saved->tensor_inputs) {
      at::Tensor gradient = results.at(input).toOptional<at::Tensor>().value_or(at::Tensor());
      if (gradient.defined() && at::GradMode::is_enabled()) {
        gradient = Once::apply(gradient.detach().requires_grad_());
      }
      to_inputs.push_back(std::move(gradient));
    }
    return to_inputs;
  }
};

Values run_with_autograd(const Pair& pair, Values values) {
  std::vector<at::Tensor> tensors;
  for (const IValue& value : values) {
    if (value.isTensor()) tensors.push_back(value.toTensor());
  }
  variable_list results = CompiledGraph::apply(&pair, &values, at::TensorList(tensors));
  for (size_t i = 0; i < results.size(); ++i) {
    values[pair.differentiable[i]] = std::move(results[i]);
  }
  return values;
}

template <class Function>
py::tuple call_without_gil(Values inputs, Function function) {
  return tuple_of(
      torch::wrap_pybind_function_no_gil([&] { return function(std::move(inputs)); })());
}

py::tuple call(const Interpreter& interpreter, Values inputs) {
  return call_without_gil(std::move(inputs),
                          [&](Values all) { return interpreter.run(std::move(all)); });
}

}  // namespace

void bind_interpreter(py::module_& module) {
  py::class_<Slot>(module, "Slot", py::module_local()).def(py::init<size_t>());
  py::class_<Interpreter, std::shared_ptr<Interpreter>>(module, "Interpreter", py::module_local())
      .def(py::init<size_t, const py::sequence&, size_t, const py::sequence&, bool, bool>(),
           "inputs"_a, "constants"_a, "slots"_a, "results"_a, "tracks_versions"_a, "replays"_a)
      .def("add_operator", &Interpreter::add_operator)
      .def("add_function", &Interpreter::add_function)
      .def("__call__", [](const Interpreter& self,
                          const py::args& arguments) { return call(self, values_of(arguments)); })
      // It empties the list, so that each input can be freed after its last use.
      .def("consume", [](const Interpreter& self, const py::list& arguments) {
        Values inputs = values_of(arguments);
        arguments.attr("clear")();
        return call(self, std::move(inputs));
      });
  module.def("graph_replays", Replays::count);
  module.def("graph_recordings",
             [] { return std::pair(Replays::host_bytes(), Replays::kMaxHostBytes); });
  py::class_<Pair>(module, "InterpreterPair", py::module_local())
      .def(py::init([](std::shared_ptr<Interpreter> forward, py::function make_backward,
                       size_t visible, std::vector<size_t> differentiable) {
        return Pair{.forward = std::move(forward),
                    .backwards = std::make_shared<Backwards>(std::move(make_backward)),
                    .visible = visible,
                    .differentiable = std::move(differentiable)};
      }))
      .def("__call__", [](const Pair& self, const py::args& arguments) {
        return call_without_gil(values_of(arguments), [&](Values inputs) {
          return run_with_autograd(self, std::move(inputs));
        });
      });
}

}  // namespace keel::aten
