#include "torch_call.hpp"

#include <array>
#include <map>
#include <ranges>
#include <string>

#include "dlpack_view.hpp"

namespace pumice::python {
namespace {

using detail::dtype_count;
/// Lets a block be viewed as any dtype.
constexpr std::size_t block_multiple = 16;

bool torch_allocates_on_cpu = false;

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

  /// Uninitialised. Sizes go one by one, since PyTorch raises and clears an error to find that a
  /// tuple is no integer.
  nb::object make_empty(const Shape& shape, DType element, Device device) {
    const std::pair key(device.is_host() ? -1 : device.index(), element);
    nb::object& like = prototypes_[key];
    if (!like.is_valid()) {
      like = module_.attr("empty")(0, "dtype"_a = dtype(element), "device"_a = device);
    }
    if (shape.empty()) return new_empty(like, shape);
    std::array<nb::object, max_dims> sizes;
    std::array<PyObject*, 1 + max_dims> arguments{like.ptr()};
    for (int axis = 0; axis < shape.size(); ++axis) {
      sizes[axis] = nb::int_(shape[axis]);
      arguments[1 + axis] = sizes[axis].ptr();
    }
    PyObject* made =
        PyObject_Vectorcall(new_empty.ptr(), arguments.data(), 1 + shape.size(), nullptr);
    if (made == nullptr) throw nb::python_error();
    return nb::steal(made);
  }

  struct Queue {
    Stream stream;
    std::unique_ptr<TorchScratch> scratch;
  };

  /// PyTorch never destroys its streams, so neither do we.
  Queue& current_queue(Device device) {
    const std::pair key = device.is_host() ? std::pair<int, void*>(-1, nullptr)
                                           : std::pair(device.index(), raw_stream(device.index()));
    if (const auto known = queues_.find(key); known != queues_.end()) return known->second;
    const Stream stream =
        device.is_host() ? current_stream(device) : Stream::adopt(device, key.second);
    const DLPackExchangeAPI* api = find_exchange_api();
    auto scratch = api != nullptr ? std::make_unique<TorchScratch>(*api, device) : nullptr;
    return queues_.emplace(key, Queue{stream, std::move(scratch)}).first->second;
  }

  /// DLPack's table of C functions, which skip the interpreter. Null if PyTorch has none. Where one
  /// of them fails, the slower way is taken too, for its better error.
  const DLPackExchangeAPI* find_exchange_api() const {
    const nb::object capsule = nb::getattr(tensor_type, "__dlpack_c_exchange_api__", nb::none());
    constexpr const char* name = "dlpack_exchange_api";
    if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return nullptr;
    const auto* api = static_cast<DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule.ptr(), name));
    const bool is_usable = api->header.version.major == DLPACK_MAJOR_VERSION &&
                           api->dltensor_from_py_object_no_sync != nullptr;
    return is_usable ? api : nullptr;
  }

  const nb::object to_dlpack = nb::module_::import_("torch.utils.dlpack").attr("to_dlpack");
  const nb::object from_dlpack = nb::module_::import_("torch.utils.dlpack").attr("from_dlpack");
  const nb::object to_capsule = nb::module_::import_("pumice._core.exchange").attr("to_capsule");
  const nb::object tensor_type = nb::module_::import_("torch").attr("Tensor");
  const nb::object is_tracing = nb::module_::import_("torch._C").attr("_is_tracing");
  const nb::object resolve_neg = tensor_type.attr("resolve_neg");
  const nb::object is_neg = tensor_type.attr("is_neg");
  const nb::object data_ptr = tensor_type.attr("data_ptr");
  const nb::object new_empty = tensor_type.attr("new_empty");
  /// Its parts are not views to autograd.
  const nb::object split = tensor_type.attr("unsafe_split_with_sizes");
  const nb::object view = tensor_type.attr("view");
  const nb::object resize = tensor_type.attr("resize_");
  const DLPackExchangeAPI* exchange_api = find_exchange_api();

 private:
  void* raw_stream(int index) {
    void* stream = nullptr;
    if (exchange_api != nullptr) {
      if (exchange_api->current_work_stream(kDLCUDA, index, &stream) == 0) return stream;
      PyErr_Clear();
    }
    if (!raw_stream_.is_valid()) raw_stream_ = module_.attr("_C").attr("_cuda_getCurrentRawStream");
    return PyLong_AsVoidPtr(raw_stream_(index).ptr());
  }

  nb::object module_ = nb::module_::import_("torch");
  nb::object raw_stream_;
  std::array<nb::object, dtype_count> dtypes_;
  std::map<std::pair<int, DType>, nb::object> prototypes_;
  std::map<std::pair<int, void*>, Queue> queues_;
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
  explicit Described(nb::handle tensor, bool is_new = false) : tensor_(tensor) {
    const Torch& torch = Torch::get();
    if (PyObject_TypeCheck(tensor.ptr(),
                           reinterpret_cast<PyTypeObject*>(torch.tensor_type.ptr())) == 0) {
      throw Error(ErrorKind::type, std::string("got a ") + nb::inst_name(tensor).c_str() +
                                       "; expected a torch.Tensor");
    }
    // DLPack cannot say that a view is negated.
    if (!is_new && torch.is_neg(tensor).is(Py_True)) resolved_ = torch.resolve_neg(tensor);
    const nb::handle plain = resolved_.is_valid() ? resolved_ : tensor;
    if (torch.exchange_api != nullptr) {
      if (torch.exchange_api->dltensor_from_py_object_no_sync(plain.ptr(), &given_) == 0) return;
      PyErr_Clear();
    }
    capsule_ = torch.to_dlpack(plain);
    auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule_.ptr(), "dltensor"));
    if (managed == nullptr) throw nb::python_error();
    given_ = managed->dl_tensor;
  }

  Device device() const {
    const DLDeviceType type = given_.device.device_type;
    if (type == kDLCUDA) return Device(DeviceKind::cuda, given_.device.device_id);
    if (type == kDLCPU || type == kDLCUDAHost) return {};
    throw Error(ErrorKind::value,
                "got a tensor on " + describe("device") + "; expected CPU or CUDA");
  }

  Tensor view(bool writable = false) const {
    return view_of(given_, dtype(), device(),
                   resolved_.is_valid() ? keep_alive(given_.data, resolved_) : nullptr, writable);
  }

 private:
  DType dtype() const {
    if (const std::optional<DType> dtype = find_dtype(given_.dtype)) return *dtype;
    throw Error(ErrorKind::type,
                "got a " + describe("dtype") + " tensor; expected bool, integers or real floats");
  }

  std::string describe(const char* attribute) const {
    return nb::str(nb::getattr(tensor_, attribute)).c_str();
  }

  nb::handle tensor_;
  nb::object resolved_;
  nb::object capsule_;
  DLTensor given_{};
};

}  // namespace

TorchCall::TorchCall(Device device) { enter(device); }

// It delegates, so that the destructor runs if the view throws.
TorchCall::TorchCall(nb::handle tensor) : TorchCall() {
  const Described described(tensor);
  enter(described.device());
  first_ = described.view();
}

TorchCall::~TorchCall() {
  if (scratch_ != nullptr) scratch_->end_call();
}

void TorchCall::enter(Device device) {
  device_ = device;
  Torch& torch = Torch::get();
  if (torch.is_tracing().is(Py_True)) {
    throw std::runtime_error(
        "torch.jit.trace cannot see inside Pumice's layers, and would keep their results "
        "as constants; use pumice.torch.export instead");
  }
  if (device.is_host() && !torch_allocates_on_cpu) return;
  const Torch::Queue& queue = torch.current_queue(device);
  if (!device.is_host()) stream_.emplace(queue.stream);
  if (torch.exchange_api != nullptr) scratch_ = queue.scratch.get();
  if (scratch_ != nullptr) scratch_->begin_call();
  allocator_.emplace(device, [this](const Stream& /*current*/, std::size_t bytes) {
    return allocate_bytes(bytes);
  });
}

std::shared_ptr<void> TorchCall::allocate_bytes(std::size_t bytes) {
  Torch& torch = Torch::get();
  if (is_scratch_ && scratch_ != nullptr) {
    if (auto block = scratch_->allocate(bytes)) return block;
  }
  const nb::gil_scoped_acquire gil;
  const std::size_t size = (bytes + block_multiple - 1) / block_multiple * block_multiple;
  nb::object block = torch.make_empty({static_cast<std::int64_t>(size)}, DType::uint8, device_);
  void* data = PyLong_AsVoidPtr(torch.data_ptr(block).ptr());
  blocks_.emplace_back(data, block);
  return keep_alive(data, std::move(block));
}

Tensor TorchCall::allocate(const Shape& shape, DType dtype) {
  if (!allocator_) return empty(shape, dtype);
  const nb::gil_scoped_acquire gil;
  return add_result(Torch::get().make_empty(shape, dtype, device_));
}

Tensor TorchCall::add_result(nb::object tensor) {
  Tensor view = Described(tensor, /*is_new=*/true).view(true);
  results_.emplace_back(view.data(), std::move(tensor));
  return view;
}

void TorchCall::replace_with_results(detail::OptionalTensors& tensors) {
  // Keeps each part aligned for vectors.
  constexpr int multiple = 8;
  std::vector<Tensor*> parts;
  nb::list sizes;
  std::int64_t total = 0;
  for (std::optional<Tensor>& like : tensors) {
    if (!like) continue;
    if (!allocator_) {
      like = without_gil([&] { return empty(like->shape(), like->dtype()); });
    } else if (like->ndim() == 1 && like->size() % multiple == 0 &&
               (parts.empty() || like->dtype() == parts[0]->dtype())) {
      parts.push_back(&*like);
      sizes.append(like->size());
      total += like->size();
    } else {
      like = allocate(like->shape(), like->dtype());
    }
  }
  if (parts.size() <= 2) {
    for (Tensor* part : parts) *part = allocate(part->shape(), part->dtype());
    return;
  }
  Torch& torch = Torch::get();
  const nb::object pieces =
      torch.split(torch.make_empty({total}, parts[0]->dtype(), device_), sizes);
  for (std::size_t i = 0; i < parts.size(); ++i) *parts[i] = add_result(pieces[i]);
}

Tensor TorchCall::view(nb::handle tensor) { return Described(tensor).view(); }

std::optional<Tensor> TorchCall::view_optional(nb::handle tensor_or_none) {
  if (tensor_or_none.is_none()) return std::nullopt;
  return view(tensor_or_none);
}

nb::object TorchCall::give(const Tensor& result) {
  Torch& torch = Torch::get();
  if (result.size() == 0) return torch.make_empty(result.shape(), result.dtype(), device_);
  if (result.is_writable() && result.is_contiguous()) {
    if (!allocator_) return torch.from_dlpack(torch.to_capsule(Tensor(result), false, false));
    for (const auto& [data, tensor] : results_) {
      if (data == result.data()) return tensor;
    }
    // An address may have been used before, by scratch that is now gone.
    for (const auto& [data, bytes] : blocks_ | std::views::reverse) {
      if (data != result.data()) continue;
      // Unlike a reshaped view, this is a tensor in its own right to autograd.
      return torch.resize(torch.view(bytes, torch.dtype(result.dtype())), result.shape());
    }
  }
  return give(without_gil([&] { return result.copy(); }));
}

void TorchCall::configure(bool allocates_on_cpu, bool uses_exchange_api) {
  torch_allocates_on_cpu = allocates_on_cpu;
  Torch::get().exchange_api = uses_exchange_api ? Torch::get().find_exchange_api() : nullptr;
}

}  // namespace pumice::python
