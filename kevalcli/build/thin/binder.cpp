// The other half of binder.h, compiled once. Values and errors go through pybind11's and torch's own converters.
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include <memory>
#include <string>
#include <vector>

#define KEVAL_WITH_PYBIND
#include "binder.h"

namespace keval {

struct Call {
  std::vector<py::handle> arguments;
  bool convert;
  std::vector<std::shared_ptr<void>> owned;
};

namespace {

template <class T> struct Loaded {
  py::detail::make_caster<T> caster;
  std::optional<T> value;
};

// False where the arguments cannot be matched with the parameters.
bool arrange(const Function& function, const py::args& args, const py::kwargs& kwargs, Call& call) {
  call.arguments.assign(args.begin(), args.end());
  size_t by_name = 0;
  for (int position = args.size(); position < function.named; ++position) {
    const Parameter& parameter = function.parameters[position];
    PyObject* given = PyDict_GetItemString(kwargs.ptr(), parameter.name);
    if (!given && !parameter.fallback) return false;
    by_name += given != nullptr;
    call.arguments.push_back(given ? given : parameter.fallback);
  }
  return call.arguments.size() == size_t(function.arity) && by_name == kwargs.size();
}

PyObject* invoke(const Function& function, Call& call) {
  if (!function.torch_errors) return function.invoke(function.target, call);
  HANDLE_TH_ERRORS
  return function.invoke(function.target, call);
  END_HANDLE_TH_ERRORS_PYBIND
}

std::string mismatch(const std::string& name, const py::args& args, const py::kwargs& kwargs) {
  std::string given;
  for (py::handle value : args) given += std::string(given.empty() ? "" : ", ") + Py_TYPE(value.ptr())->tp_name;
  for (auto [key, value] : kwargs) {
    given += (given.empty() ? "" : ", ") + std::string(py::str(key)) + "=" + Py_TYPE(value.ptr())->tp_name;
  }
  return name + "(): incompatible function arguments. Invoked with: (" + given + ")";
}

// As in pybind11, overloads are first tried without conversions.
py::object dispatch(
    const std::string& name, const std::vector<Function>& overloads, const py::args& args, const py::kwargs& kwargs) {
  for (bool convert : {false, true}) {
    if (!convert && overloads.size() == 1) continue;
    for (const Function& function : overloads) {
      Call call{{}, convert, {}};
      call.owned.reserve(function.arity);
      if (!arrange(function, args, kwargs, call)) continue;
      if (PyObject* result = invoke(function, call)) return py::reinterpret_steal<py::object>(result);
    }
  }
  throw py::type_error(mismatch(name, args, kwargs));
}

}  // namespace

template <class T> T* load(Call& call, int position) {
  auto loaded = std::make_shared<Loaded<T>>();
  call.owned.push_back(loaded);
  if (!loaded->caster.load(call.arguments[position], call.convert)) return nullptr;
  return &loaded->value.emplace(py::detail::cast_op<T>(std::move(loaded->caster)));
}

template <class T> PyObject* cast(const T& value) {
  py::handle object = py::detail::make_caster<T>::cast(value, py::return_value_policy::move, {});
  if (!object) throw py::error_already_set();
  return object.ptr();
}

PyObject* none() { return py::none().release().ptr(); }

PyObject* tuple_of(PyObject** items, int count) {
  py::tuple tuple(count);
  for (int index = 0; index < count; ++index) PyTuple_SET_ITEM(tuple.ptr(), index, items[index]);
  return tuple.release().ptr();
}

void define(PyObject* module, const char* name, const Function& function) {
  static std::map<std::pair<PyObject*, std::string>, std::vector<Function>> functions;
  auto& overloads = functions[{module, name}];
  overloads.push_back(function);
  if (overloads.size() > 1) return;
  auto entry = [name = std::string(name), &overloads](const py::args& args, const py::kwargs& kwargs) {
    return dispatch(name, overloads, args, kwargs);
  };
  py::reinterpret_borrow<py::module_>(module).def(name, entry, function.doc ? function.doc : "");
}

void set_doc(PyObject* module, const char* doc) { py::handle(module).doc() = doc; }

PyObject* create_module(const char* name, void (*fill)(PyObject*)) {
  try {
    py::detail::get_internals();
    auto* definition = new PyModuleDef{PyModuleDef_HEAD_INIT, name, nullptr, -1};
    auto module = py::reinterpret_steal<py::object>(PyModule_Create(definition));
    if (module) fill(module.ptr());
    return module.release().ptr();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_ImportError, error.what());
    return nullptr;
  }
}

#define KEVAL_TYPE(...)                                \
  template __VA_ARGS__* load<__VA_ARGS__>(Call&, int); \
  template PyObject* cast<__VA_ARGS__>(__VA_ARGS__ const&);
#define KEVAL_FAMILY(T) KEVAL_TYPE(T) KEVAL_TYPE(std::optional<T>) KEVAL_TYPE(std::vector<T>)

KEVAL_FAMILY(at::Tensor)
KEVAL_FAMILY(int)
KEVAL_FAMILY(long)
KEVAL_FAMILY(float)
KEVAL_FAMILY(double)
KEVAL_TYPE(bool)
KEVAL_TYPE(std::optional<bool>)
KEVAL_TYPE(short)
KEVAL_TYPE(long long)
KEVAL_TYPE(unsigned)
KEVAL_TYPE(unsigned long)
KEVAL_TYPE(unsigned long long)
KEVAL_TYPE(std::string)
KEVAL_TYPE(const char*)
KEVAL_TYPE(at::IntArrayRef)
KEVAL_TYPE(at::Scalar)
KEVAL_TYPE(at::ScalarType)
KEVAL_TYPE(at::Device)
template at::TensorList* load<at::TensorList>(Call&, int);  // torch has no converter for it: each call is a TypeError.
template float** load<float*>(Call&, int);
template double** load<double*>(Call&, int);
template int** load<int*>(Call&, int);
template long** load<long*>(Call&, int);
template PyObject* cast<std::nullopt_t>(const std::nullopt_t&);

}  // namespace keval
