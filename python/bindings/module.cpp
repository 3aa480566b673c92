// The module itself: errors, devices, and the Tensor class without its ops.

#include <memory>
#include <system_error>

#include <pumice/interrupt.hpp>
#include <pumice/version.hpp>

#include "binding.hpp"

namespace pumice::python {
namespace {

const Submodule* submodules = nullptr;

/// The subclass of OSError that Python has for the error's cause, such as FileNotFoundError.
PyObject* file_exception_for(const Error& error) {
  try {
    std::rethrow_if_nested(error);
  } catch (const std::system_error& cause) {
    return nb::handle(PyExc_OSError)(cause.code().value(), "").type().ptr();
  }
  return PyExc_OSError;
}

PyObject* exception_for(const Error& error) {
  switch (error.kind()) {
    case ErrorKind::value: return PyExc_ValueError;
    case ErrorKind::type: return PyExc_TypeError;
    case ErrorKind::index: return PyExc_IndexError;
    case ErrorKind::file: return file_exception_for(error);
    case ErrorKind::out_of_memory: return PyExc_MemoryError;
    default: return PyExc_RuntimeError;
  }
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    // A message may quote bytes from a path or a file.
    PyErr_Format(exception_for(error), "%s", error.what());
  }
}

/// Views a NumPy array whose strides are whole elements.
Tensor wrap_buffer(nb::handle array, DType dtype) {
  const std::shared_ptr<Py_buffer> view(new Py_buffer{}, [](Py_buffer* held) {
    if (nb::is_alive()) {
      const nb::gil_scoped_acquire gil;
      PyBuffer_Release(held);
    }
    delete held;
  });
  if (PyObject_GetBuffer(array.ptr(), view.get(), PyBUF_STRIDES) != 0) throw nb::python_error();
  Strides strides(view->strides, view->strides + view->ndim);
  for (std::int64_t& stride : strides) stride /= itemsize(dtype);
  return Tensor::wrap(view->buf, Shape(view->shape, view->shape + view->ndim), strides, dtype, {},
                      view, view->readonly == 0);
}

Strides byte_strides(const Tensor& a) {
  Strides strides = a.strides();
  for (std::int64_t& stride : strides) stride *= itemsize(a.dtype());
  return strides;
}

Tensor cast_elements(const Tensor& a, DType dtype, bool copy) {
  return copy && dtype == a.dtype() ? a.copy() : a.astype(dtype);
}

nb::typed<nb::list, Device> device_names() {
  nb::list names;
  for (const BackendInfo& backend : backends()) {
    for (const DeviceInfo& info : backend.devices) names.append(info.device);
  }
  return names;
}

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor", "A strided view of shared storage on one device.",
                     nb::is_weak_referenceable())
      .def_prop_ro("shape", [](const Tensor& a) { return a.shape(); })
      .def_prop_ro("strides", byte_strides)
      .def_prop_ro("ndim", &Tensor::ndim)
      .def_prop_ro("size", &Tensor::size)
      .def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("device", &Tensor::device)
      .def_prop_ro("is_contiguous", &Tensor::is_contiguous)
      .def_prop_ro("is_writable", &Tensor::is_writable)
      .def_prop_ro("_address",
                   [](const Tensor& a) { return reinterpret_cast<std::uintptr_t>(a.data()); })
      .def("to", &Tensor::to, "device"_a, ReleaseGil())
      .def("astype", cast_elements, "dtype"_a, nb::kw_only(), "copy"_a = true, ReleaseGil())
      .def("contiguous", &Tensor::contiguous, ReleaseGil())
      .def("copy", &Tensor::copy, ReleaseGil());
}

}  // namespace

Submodule::Submodule(const char* name, void (*bind)(nb::module_& module)) noexcept
    : name(name), bind(bind), next(submodules) {
  submodules = this;
}

NB_MODULE(_core, module) {
  // A tensor that is still alive at exit is no fault.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);
  detail::set_interrupt_check([] {
    if (!nb::is_alive()) return;
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  });
  // Otherwise a fork could find another thread in the middle of this, and the child would hang.
  current_stream(Device());
  module.attr("__version__") = nb::str(version().data(), version().size());
  bind_tensor(module);
  module.def("wrap_buffer", wrap_buffer)
      .def("as_dtype", [](DType dtype) { return dtype; })
      .def("devices", device_names, "The names of all usable devices.")
      .def("best_device", best_device, "The first CUDA GPU, else SYCL GPU, else the CPU.")
      .def("synchronize", synchronize, "device"_a, ReleaseGil(), "Waits for the device's work.")
      .def("num_threads", num_threads, "The CPU back end's thread count.")
      .def("set_num_threads", set_num_threads, "count"_a);
  for (const Submodule* entry = submodules; entry != nullptr; entry = entry->next) {
    nb::module_ submodule = module.def_submodule(entry->name);
    entry->bind(submodule);
  }
}

}  // namespace pumice::python
