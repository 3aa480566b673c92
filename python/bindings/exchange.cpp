// DLPack capsules, and the streams that order their use.

#include <dlpack/dlpack.h>
#include <nanobind/stl/pair.h>

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include <pumice/stream.hpp>

#include "binding.hpp"
#include "dlpack_view.hpp"

namespace pumice::python {
namespace {

template <class Managed>
constexpr bool is_versioned = std::is_same_v<Managed, DLManagedTensorVersioned>;
template <class Managed>
constexpr const char* fresh_name = is_versioned<Managed> ? "dltensor_versioned" : "dltensor";
template <class Managed>
constexpr const char* used_name =
    is_versioned<Managed> ? "used_dltensor_versioned" : "used_dltensor";

DType from_dlpack(DLDataType given) {
  if (const std::optional<DType> dtype = find_dtype(given)) return *dtype;
  throw Error(ErrorKind::type, "from_dlpack: got DLPack type " + std::to_string(given.code) +
                                   " of " + std::to_string(given.bits) +
                                   " bits; expected bool, an integer or a real float");
}

DLDevice to_dlpack_device(Device device) {
  if (device.is_host()) return {kDLCPU, 0};
  return {device.kind() == DeviceKind::cuda ? kDLCUDA : kDLOneAPI, detail::runtime_number(device)};
}

template <class Managed>
nb::object export_as(const Tensor& a, bool copied) {
  struct Exported {
    Tensor tensor;
    Shape shape;
    Strides strides;
    Managed managed;
  };
  auto* exported = new Exported{a, a.shape(), a.strides(), {}};
  Managed& managed = exported->managed;
  managed.dl_tensor = {.data = a.data(),
                       .device = to_dlpack_device(a.device()),
                       .ndim = a.ndim(),
                       .dtype = to_dlpack(a.dtype()),
                       .shape = exported->shape.begin(),
                       .strides = exported->strides.begin(),
                       .byte_offset = 0};
  managed.manager_ctx = exported;
  managed.deleter = [](Managed* self) { delete static_cast<Exported*>(self->manager_ctx); };
  if constexpr (is_versioned<Managed>) {
    managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
    managed.flags = (a.is_writable() ? 0 : DLPACK_FLAG_BITMASK_READ_ONLY) |
                    (copied ? DLPACK_FLAG_BITMASK_IS_COPIED : 0);
  }
  return nb::steal(PyCapsule_New(&managed, fresh_name<Managed>, [](PyObject* capsule) {
    // A consumer renames the capsule when it takes over the duty to call the deleter.
    if (PyCapsule_IsValid(capsule, fresh_name<Managed>) == 0) return;
    const nb::error_scope pending_error;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, fresh_name<Managed>));
    unused->deleter(unused);
  }));
}

nb::object to_capsule(const Tensor& a, bool versioned, bool copied) {
  return versioned ? export_as<DLManagedTensorVersioned>(a, copied)
                   : export_as<DLManagedTensor>(a, copied);
}

template <class Managed>
Tensor import_from(nb::handle capsule, Device device) {
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), fresh_name<Managed>));
  if (managed == nullptr) throw nb::python_error();
  bool writable = true;
  if constexpr (is_versioned<Managed>) {
    if (managed->version.major != DLPACK_MAJOR_VERSION) {
      throw nb::buffer_error("from_dlpack: expected version 1 of DLPack");
    }
    writable = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) == 0;
  }
  PyCapsule_SetName(capsule.ptr(), used_name<Managed>);
  const std::shared_ptr<Managed> owner(managed, [](Managed* held) {
    if (held->deleter != nullptr && nb::is_alive()) held->deleter(held);
  });

  const DLTensor& given = managed->dl_tensor;
  if (given.data != nullptr && !detail::can_use(device, given.data)) {
    throw nb::buffer_error(
        "from_dlpack: the memory is not in its SYCL platform's default context; copy it there");
  }
  return view_of(given, from_dlpack(given.dtype), device, owner, writable);
}

Tensor from_capsule(nb::handle capsule, Device device) {
  return PyCapsule_IsValid(capsule.ptr(), fresh_name<DLManagedTensorVersioned>) != 0
             ? import_from<DLManagedTensorVersioned>(capsule, device)
             : import_from<DLManagedTensor>(capsule, device);
}

Stream adopt_cuda_stream(Device device, std::uintptr_t handle) {
  if (device.kind() != DeviceKind::cuda) {
    throw Error(ErrorKind::value, "adopt: got " + device.name() + "; expected a CUDA device");
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python libraries pass streams as integers.
  return Stream::adopt(device, reinterpret_cast<void*>(handle));
}

void wait_for(const Stream& stream, const Stream& other) {
  if (stream != other) stream.wait(other.record());
}

/// This thread's open `with` blocks. Leaving any closes the innermost, so they always nest.
std::vector<std::unique_ptr<StreamScope>>& open_scopes() {
  thread_local std::vector<std::unique_ptr<StreamScope>> scopes;
  return scopes;
}

void bind(nb::module_& module) {
  nb::class_<Stream>(module, "Stream",
                     "An in-order queue of work. Inside `with stream:`, this thread's ops "
                     "on its device go to it.")
      .def(nb::init<Device>(), "device"_a)
      .def_static("adopt", adopt_cuda_stream, "device"_a, "handle"_a,
                  "Wraps a cudaStream_t, which must outlive every tensor used on it.")
      .def_prop_ro("device", &Stream::device)
      .def_prop_ro(
          "handle",
          [](const Stream& self) { return reinterpret_cast<std::uintptr_t>(self.native()); })
      .def("wait", wait_for, "other"_a, ReleaseGil(),
           "Holds later work until `other` has done what it has been given so far.")
      .def("synchronize", &Stream::synchronize, ReleaseGil())
      .def("__enter__",
           [](const Stream& self) {
             open_scopes().push_back(std::make_unique<StreamScope>(self));
             return self;
           })
      .def("__exit__", [](const Stream& /*self*/, const nb::args& /*exception*/) {
        if (!open_scopes().empty()) open_scopes().pop_back();
      });
  module
      .def(
          "current_stream", [](Device device) { return Stream(current_stream(device)); },
          "device"_a, "The stream that this thread's ops on `device` go to.")
      .def("record_use", &Tensor::record_use)
      .def("dlpack_device",
           [](Device device) {
             const DLDevice found = to_dlpack_device(device);
             return std::pair<int, int>(found.device_type, found.device_id);
           })
      .def("sycl_device_numbered", detail::sycl_device_numbered)
      .def("to_capsule", to_capsule)
      .def("from_capsule", from_capsule);
}

const Submodule exchange("exchange", bind);

}  // namespace
}  // namespace pumice::python
