#include "torch_call.hpp"

#include <dlpack/dlpack.h>

#include <array>
#include <map>
#include <ranges>
#include <string>

namespace pumice::python {
namespace {

constexpr int dtype_count = static_cast<int>(DType::float64) + 1;
/// Lets a block be viewed as any dtype.
constexpr std::size_t block_multiple = 16;

bool allocates_on_cpu = false;

/// What is used of PyTorch, looked up once. Nothing here is ever released.
class Torch {
 public:
  static Torch& get() {
    // Not a guarded static: importing may drop the GIL, and a second thread would then deadlock.
    static Torch* instance = nullptr;
    if (instance == nullptr) instance = new Torch;
    return *instance;
  }

  nb::handle dtype(DType dtype) {
    nb::object& known = dtypes_[static_cast<int>(dtype)];
    if (!known.is_valid()) known = module_.attr(std::string(dtype_name(dtype)).c_str());
    return known;
  }

  /// Takes a size, and returns so many uninitialised bytes on `device`.
  nb::handle new_bytes(Device device) {
    nb::object& known = new_bytes_[device.is_host() ? -1 : device.index()];
    if (!known.is_valid()) {
      known = module_.attr("empty")(0, "dtype"_a = dtype(DType::uint8), "device"_a = device)
                  .attr("new_empty");
    }
    return known;
  }

  /// PyTorch never destroys its streams, so neither do we.
  const Stream& current_stream(Device device) {
    if (!raw_stream_.is_valid()) raw_stream_ = module_.attr("_C").attr("_cuda_getCurrentRawStream");
    const std::pair key(device.index(), nb::cast<std::uintptr_t>(raw_stream_(device.index())));
    if (const auto known = streams_.find(key); known != streams_.end()) return known->second;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): PyTorch passes streams as integers.
    const Stream stream = Stream::adopt(device, reinterpret_cast<void*>(key.second));
    return streams_.emplace(key, stream).first->second;
  }

  const nb::object to_dlpack = nb::module_::import_("torch.utils.dlpack").attr("to_dlpack");
  const nb::object from_dlpack = nb::module_::import_("torch.utils.dlpack").attr("from_dlpack");
  const nb::object to_capsule = nb::module_::import_("pumice._core.exchange").attr("to_capsule");
  const nb::object tensor_type = nb::module_::import_("torch").attr("Tensor");
  const nb::object resolve_neg = tensor_type.attr("resolve_neg");
  const nb::object is_neg = tensor_type.attr("is_neg");
  const nb::object data_ptr = tensor_type.attr("data_ptr");
  const nb::object new_empty = tensor_type.attr("new_empty");
  const nb::object view = tensor_type.attr("view");
  const nb::object resize = tensor_type.attr("resize_");

 private:
  nb::object module_ = nb::module_::import_("torch");
  nb::object raw_stream_;
  std::array<nb::object, dtype_count> dtypes_;
  std::map<int, nb::object> new_bytes_;
  std::map<std::pair<int, std::uintptr_t>, Stream> streams_;
};

/// Takes over a reference to `object`, and drops it with the last copy of the result.
std::shared_ptr<void> keep_alive(void* data, nb::object object) {
  return {data, [held = object.release()](void* /*data*/) {
            if (!nb::is_alive()) return;
            const nb::gil_scoped_acquire gil;
            held.dec_ref();
          }};
}

/// A PyTorch tensor, as DLPack describes it.
class Described {
 public:
  explicit Described(nb::handle tensor) : tensor_(tensor) {
    const Torch& torch = Torch::get();
    if (PyObject_TypeCheck(tensor.ptr(),
                           reinterpret_cast<PyTypeObject*>(torch.tensor_type.ptr())) == 0) {
      throw Error(ErrorKind::type, std::string("got a ") + nb::inst_name(tensor).c_str() +
                                       "; expected a torch.Tensor");
    }
    // DLPack cannot say that a view is negated.
    if (torch.is_neg(tensor).is(Py_True)) resolved_ = torch.resolve_neg(tensor);
    capsule_ = torch.to_dlpack(resolved_.is_valid() ? resolved_ : tensor);
    auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule_.ptr(), "dltensor"));
    if (managed == nullptr) throw nb::python_error();
    given_ = &managed->dl_tensor;
  }

  Device device() const {
    const DLDeviceType type = given_->device.device_type;
    if (type == kDLCUDA) return Device(DeviceKind::cuda, given_->device.device_id);
    if (type == kDLCPU || type == kDLCUDAHost) return {};
    throw Error(ErrorKind::value,
                "got a tensor on " + describe("device") + "; expected CPU or CUDA");
  }

  Tensor view() const {
    const Shape shape(given_->shape, given_->shape + given_->ndim);
    Strides strides = shape;
    std::int64_t dense_step = 1;
    for (int axis = given_->ndim - 1; axis >= 0; --axis) {
      strides[axis] = given_->strides != nullptr ? given_->strides[axis] : dense_step;
      dense_step *= shape[axis];
    }
    void* data = static_cast<char*>(given_->data) + given_->byte_offset;
    return Tensor::wrap(data, shape, strides, dtype(), device(),
                        resolved_.is_valid() ? keep_alive(data, resolved_) : nullptr, false);
  }

 private:
  DType dtype() const {
    for (int i = 0; i < dtype_count; ++i) {
      const auto known = static_cast<DType>(i);
      int code = is_unsigned(known) ? kDLUInt : kDLInt;
      if (is_floating(known)) code = known == DType::bfloat16 ? kDLBfloat : kDLFloat;
      if (known == DType::bool_) code = kDLBool;
      if (code == given_->dtype.code && 8 * itemsize(known) == given_->dtype.bits) return known;
    }
    throw Error(ErrorKind::type,
                "got a " + describe("dtype") + " tensor; expected bool, integers or real floats");
  }

  std::string describe(const char* attribute) const {
    return nb::str(nb::getattr(tensor_, attribute)).c_str();
  }

  nb::handle tensor_;
  nb::object resolved_;
  nb::object capsule_;
  const DLTensor* given_ = nullptr;
};

}  // namespace

TorchCall::TorchCall(Device device) { enter(device); }

TorchCall::TorchCall(nb::handle tensor) {
  const Described described(tensor);
  enter(described.device());
  first_ = described.view();
}

void TorchCall::enter(Device device) {
  device_ = device;
  if (!device.is_host()) stream_.emplace(Torch::get().current_stream(device));
  if (device.is_host() && !allocates_on_cpu) return;
  allocator_.emplace(
      device, [this](const Stream& /*current*/, std::size_t bytes) { return allocate(bytes); });
}

std::shared_ptr<void> TorchCall::allocate(std::size_t bytes) {
  const nb::gil_scoped_acquire gil;
  Torch& torch = Torch::get();
  nb::object block =
      torch.new_bytes(device_)((bytes + block_multiple - 1) / block_multiple * block_multiple);
  void* data = PyLong_AsVoidPtr(torch.data_ptr(block).ptr());
  blocks_.emplace_back(data, block);
  return keep_alive(data, std::move(block));
}

nb::object TorchCall::make_result(nb::handle like, const Shape& shape, DType dtype,
                                  std::optional<Tensor>& view) {
  const Torch& torch = Torch::get();
  nb::object result = torch.new_empty(like, shape);
  Strides strides = shape;
  for (std::int64_t axis = shape.size() - 1, step = 1; axis >= 0; --axis) {
    step *= std::exchange(strides[axis], step);
  }
  view =
      Tensor::wrap(PyLong_AsVoidPtr(torch.data_ptr(result).ptr()), shape, strides, dtype, device_);
  return result;
}

Tensor TorchCall::view(nb::handle tensor) { return Described(tensor).view(); }

std::optional<Tensor> TorchCall::view_optional(nb::handle tensor_or_none) {
  if (tensor_or_none.is_none()) return std::nullopt;
  return view(tensor_or_none);
}

nb::object TorchCall::give(const Tensor& result) {
  Torch& torch = Torch::get();
  const auto typed = [&](nb::handle bytes) {
    // Unlike a reshaped view, this is a tensor in its own right to autograd.
    return torch.resize(torch.view(bytes, torch.dtype(result.dtype())), result.shape());
  };
  if (result.size() == 0) return typed(torch.new_bytes(device_)(block_multiple));
  if (result.is_writable() && result.is_contiguous()) {
    if (!allocator_) return torch.from_dlpack(torch.to_capsule(Tensor(result), false, false));
    // An address may have been used before, by scratch that is now gone.
    for (const auto& [data, bytes] : blocks_ | std::views::reverse) {
      if (data == result.data()) return typed(bytes);
    }
  }
  return give(without_gil([&] { return result.copy(); }));
}

void TorchCall::use_torch_allocator_on_cpu(bool is_on) { allocates_on_cpu = is_on; }

}  // namespace pumice::python
