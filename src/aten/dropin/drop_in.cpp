// Renames "cuda" and "mps" where they enter PyTorch, in the few built-ins that take a device.
// Each is changed in place, since Dynamo, TorchScript and `with torch.device(...)` know a function
// by its identity. The hooks stay for good, and do nothing while the drop-in is off.
#include "aten/dropin/drop_in.h"

#include <pybind11/stl.h>
#include <torch/csrc/Device.h>
#include <torch/csrc/autograd/python_variable.h>

#include <algorithm>
#include <array>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "aten/dropin/stand_in.h"
#include "aten/python/user_code.h"
#include "runtime/visible_devices.h"

namespace keel::aten {
namespace {

namespace py = pybind11;

bool active = false;

std::string_view text_of(PyObject* string) {
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(string, &size);
  if (text != nullptr) return {text, static_cast<size_t>(size)};
  PyErr_Clear();
  return {};
}

// Keel's spelling of "cuda", "mps:0" or "torch.cuda.FloatTensor". Other text gives nothing.
std::string renamed_text(std::string_view text) {
  const std::string_view prefix = text.starts_with("torch.") ? "torch." : "";
  text.remove_prefix(prefix.size());
  const std::string_view type = text.substr(0, text.find(prefix.empty() ? ':' : '.'));
  if (type != "cuda" && type != "mps") return {};
  return std::string(prefix).append("keel").append(text.substr(type.size()));
}

// Null unless `value` names a CUDA or MPS device.
py::object renamed(py::handle value) {
  if (PyUnicode_Check(value.ptr())) {
    const std::string text = renamed_text(text_of(value.ptr()));
    if (!text.empty()) return py::str(text);
  } else if (THPDevice_Check(value.ptr())) {
    const at::Device device = reinterpret_cast<THPDevice*>(value.ptr())->device;
    if (device.is_cuda() || device.is_mps()) {
      return py::reinterpret_steal<py::object>(THPDevice_New({at::kPrivateUse1, device.index()}));
    }
  }
  return {};
}

// The caller's tuple and dict are copied, and only if something in them changes.
py::object renamed_positionals(PyObject* args) {
  auto result = py::reinterpret_borrow<py::object>(args);
  for (Py_ssize_t i = 0; args != nullptr && i < PyTuple_GET_SIZE(args); ++i) {
    if (const py::object value = renamed(PyTuple_GET_ITEM(args, i))) {
      const py::list items(result);
      items[i] = value;
      result = py::tuple(items);
    }
  }
  return result;
}

py::object renamed_keywords(PyObject* kwargs) {
  auto result = py::reinterpret_borrow<py::object>(kwargs);
  if (kwargs == nullptr) return result;
  for (const auto [key, given] : py::reinterpret_borrow<py::dict>(kwargs)) {
    if (const py::object value = renamed(given)) {
      result = result.attr("copy")();
      result[key] = value;
    }
  }
  return result;
}

// The hooks are called from C, which no exception may reach.
template <class Function>
PyObject* for_python(const Function& function) noexcept {
  try {
    return function();
  } catch (py::error_already_set& error) {
    error.restore();
    return nullptr;
  } catch (const std::exception&) {
    return PyErr_NoMemory();
  }
}

PyObject* call_renamed(ternaryfunc function, PyObject* self, PyObject* args, PyObject* kwargs) {
  if (!active) return function(self, args, kwargs);
  return for_python([&] {
    return function(self, renamed_positionals(args).ptr(), renamed_keywords(kwargs).ptr());
  });
}

// A function is hooked through its vectorcall slot, which PyTorch leaves empty. Its C pointer
// must stay, as its hash is made from that.
template <bool kDefaultsToKeel>
PyObject* call_function(PyObject* function, PyObject* const* values, size_t flags,
                        PyObject* names) {
  return for_python([&] {
    const Py_ssize_t count = PyVectorcall_NARGS(flags);
    py::tuple args(count);
    for (Py_ssize_t i = 0; i < count; ++i) PyTuple_SET_ITEM(args.ptr(), i, Py_NewRef(values[i]));
    py::object kwargs;
    if (names != nullptr) {
      kwargs = py::dict();
      for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names); ++i) {
        kwargs[py::handle(PyTuple_GET_ITEM(names, i))] = py::handle(values[count + i]);
      }
    } else if (kDefaultsToKeel && active && count == 0) {
      args = py::make_tuple("keel");
    }
    return call_renamed(PyCFunction_Type.tp_call, function, args.ptr(), kwargs.ptr());
  });
}

// A method or constructor is a bare C pointer, so each needs a hook with an address of its own.
constexpr size_t kMaxHooks = 32;
std::array<ternaryfunc, kMaxHooks> originals{};

template <size_t... kSlots>
constexpr std::array<ternaryfunc, kMaxHooks> make_hooks(std::index_sequence<kSlots...> /*slots*/) {
  return {[](PyObject* self, PyObject* args, PyObject* kwargs) {
    return call_renamed(originals[kSlots], self, args, kwargs);
  }...};
}

// CPython keeps a method with keywords under the type of one without.
template <class To, class From>
To cast_function(From function) {
  return reinterpret_cast<To>(reinterpret_cast<void (*)()>(function));
}

template <class Pointer>
void hook(Pointer& pointer) {
  static constexpr auto kHooks = make_hooks(std::make_index_sequence<kMaxHooks>());
  const auto original = cast_function<ternaryfunc>(pointer);
  if (std::ranges::find(kHooks, original) != kHooks.end()) return;
  for (size_t slot = 0; slot < kMaxHooks; ++slot) {
    if (originals[slot] != nullptr && originals[slot] != original) continue;
    originals[slot] = original;
    pointer = cast_function<Pointer>(kHooks[slot]);
    return;
  }
  throw py::value_error("keel: the drop-in has no room to hook another method");
}

void check_takes_keywords(const PyMethodDef* definition) {
  if ((definition->ml_flags & ~METH_STATIC) == (METH_VARARGS | METH_KEYWORDS)) return;
  throw py::type_error(std::string("keel: the drop-in cannot hook ") + definition->ml_name);
}

void hook_function(py::handle target, vectorcallfunc call) {
  if (!PyCFunction_Check(target.ptr())) throw py::type_error("keel: expected a built-in");
  auto* function = reinterpret_cast<PyCFunctionObject*>(target.ptr());
  check_takes_keywords(function->m_ml);
  function->vectorcall = call;
}

// The C function of a method, where it can be replaced.
PyCFunction& function_of(py::handle method) {
  if (!Py_IS_TYPE(method.ptr(), &PyMethodDescr_Type)) {
    throw py::type_error("keel: expected a built-in method");
  }
  PyMethodDef*& definition = reinterpret_cast<PyMethodDescrObject*>(method.ptr())->d_method;
  check_takes_keywords(definition);
  definition = new PyMethodDef(*definition);  // PyTorch's may be in read-only memory
  return definition->ml_meth;
}

void rename_devices_in(py::handle target) {
  if (PyType_Check(target.ptr())) {
    hook(reinterpret_cast<PyTypeObject*>(target.ptr())->tp_new);
  } else if (Py_IS_TYPE(target.ptr(), &PyMethodDescr_Type)) {
    hook(function_of(target));
  } else {
    hook_function(target, call_function<false>);
  }
}

std::set<std::string> operators_with_device() {
  const auto is_device = [](const c10::Argument& argument) {
    const auto optional = argument.type()->cast<c10::OptionalType>();
    const c10::TypePtr type = optional ? optional->getElementType() : argument.type();
    return type->kind() == c10::TypeKind::DeviceObjType;
  };
  constexpr std::string_view kNamespace = "aten::";
  std::set<std::string> names;
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const auto handle = dispatcher.findSchema(name);
    if (handle && name.name.starts_with(kNamespace) &&
        std::ranges::any_of(handle->schema().arguments(), is_device)) {
      names.insert(name.name.substr(kNamespace.size()));
    }
  }
  return names;
}

// Whether the Python code that is running lies outside every installed library.
bool is_script_asking() {
  PyObject* globals = PyEval_GetGlobals();
  if (globals == nullptr) return false;
  static PyObject* const kFile = PyUnicode_InternFromString("__file__");
  PyObject* file = PyDict_GetItem(globals, kFile);
  if (file == nullptr || !PyUnicode_Check(file)) return true;
  return author_of(text_of(file)) == Author::User;
}

bool is_on_keel(PyObject* self) {
  if (THPDevice_Check(self)) return reinterpret_cast<THPDevice*>(self)->device.is_privateuseone();
  return THPVariable_Unpack(self).is_privateuseone();
}

struct Answer {
  PyGetSetDef original;
  PyObject* for_scripts;
};

PyObject* get_answer(PyObject* self, void* closure) {
  const Answer& answer = *static_cast<Answer*>(closure);
  if (active && is_on_keel(self) && is_script_asking()) return Py_NewRef(answer.for_scripts);
  return answer.original.get(self, answer.original.closure);
}

// `attribute` is a read-only one of torch.Tensor or torch.device.
void answer_scripts(py::handle attribute, py::object value) {
  if (!Py_IS_TYPE(attribute.ptr(), &PyGetSetDescr_Type)) {
    throw py::type_error("keel: expected a built-in attribute");
  }
  PyGetSetDef*& definition = reinterpret_cast<PyGetSetDescrObject*>(attribute.ptr())->d_getset;
  definition = new PyGetSetDef{
      .name = definition->name,
      .get = get_answer,
      .doc = definition->doc,
      .closure = new Answer{.original = *definition, .for_scripts = value.release().ptr()}};
}

reprfunc plain_device_name = nullptr;
ternaryfunc plain_type = nullptr;
PyObject* name_class = nullptr;

// Takes over `name`, which is what PyTorch gave for a device or a tensor.
PyObject* name_for_scripts(PyObject* self, PyObject* name) {
  if (name != nullptr && active && PyUnicode_Check(name) && is_on_keel(self) &&
      is_script_asking()) {
    Py_SETREF(name, PyObject_CallOneArg(name_class, name));
  }
  return name;
}

PyObject* device_name(PyObject* device) {
  return name_for_scripts(device, plain_device_name(device));
}

PyObject* tensor_type(PyObject* tensor, PyObject* args, PyObject* kwargs) {
  return name_for_scripts(tensor, plain_type(tensor, args, kwargs));
}

// Makes str() of a Keel device an instance of `kind`, a subclass of str, and so the name that
// `type_method`, which is Tensor.type, gives for a Keel tensor.
void name_devices_for_scripts(py::type kind, py::handle type_method) {
  name_class = kind.release().ptr();
  if (plain_device_name == nullptr) {
    plain_type = cast_function<ternaryfunc>(
        std::exchange(function_of(type_method), cast_function<PyCFunction>(tensor_type)));
    plain_device_name = std::exchange(THPDeviceType.tp_str, device_name);
  }
}

}  // namespace

void bind_drop_in(py::module_& module) {
  module.def("set_drop_in", [](bool on) {
    stand_in_for_other_devices(on);
    runtime::obey_cuda_visible_devices(on);
    active = on;
  });
  module.def("drop_in_is_on", []() -> bool { return active; });
  module.def("operators_with_device", operators_with_device);
  module.def("rename_devices_in", rename_devices_in);
  module.def("default_to_keel",
             [](py::handle function) { hook_function(function, call_function<true>); });
  module.def("answer_scripts", answer_scripts);
  module.def("name_devices_for_scripts", name_devices_for_scripts);
}

}  // namespace keel::aten
