// What a device is, and what its pool holds.

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include <pumice/memory.hpp>

#include "binding.hpp"

namespace pumice::python {
namespace {

auto info_parts(Device device) {
  const DeviceInfo& info = device_info(device);
  return std::tuple(info.device, info.description, info.memory_bytes, info.compute_units,
                    info.is_gpu, info.has_float64);
}

auto memory_parts(Device device) {
  const MemoryStats stats = memory_stats(device);
  return std::tuple(stats.in_use, stats.peak_in_use, stats.reserved);
}

void bind(nb::module_& module) {
  module.def("info", info_parts)
      .def("memory", memory_parts)
      .def("release", release_cached_memory, ReleaseGil());
}

const Submodule submodule("hardware", bind);

}  // namespace
}  // namespace pumice::python
