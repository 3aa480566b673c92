// pumice._core.search: the neighbour searches of pumice.ops. An absent tensor is an empty one.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include <pumice/sparse/neighbor_search.hpp>

#include "binding.hpp"

namespace pumice::python {
namespace {

using namespace sparse;

/// The index, the row splits, the distances and the taps.
std::tuple<Tensor, Tensor, Tensor, Tensor> parts(const FoundNeighbors& found) {
  const Neighbors& list = found.neighbors;
  return {list.index, list.row_splits, found.distances, list.kernel_index};
}

template <class... Arguments>
auto giving_parts(FoundNeighbors (*search)(Arguments...)) {
  return [search](Arguments... arguments) { return parts(search(arguments...)); };
}

template <class Radius>
auto within(const NeighborIndex& index, const Tensor& queries, const Radius& radius,
            const QueryOptions& options, const RadiusResults& results) {
  return parts(index.within(queries, radius, options, results));
}

std::tuple<Tensor, Tensor, Tensor> knn(const NeighborIndex& index, const Tensor& queries,
                                       std::int64_t k, const QueryOptions& options,
                                       std::optional<double> radius) {
  const NearestNeighbors found = index.knn(queries, k, options, radius);
  return {found.index, found.distances, found.counts};
}

void bind(nb::module_& module) {
  nb::enum_<Metric>(module, "Metric")
      .value("L1", Metric::l1)
      .value("L2", Metric::l2)
      .value("Linf", Metric::maximum);
  nb::class_<SearchOptions>(module, "SearchOptions")
      .def(nb::init<Metric, bool, bool, Tensor, Tensor, int, double>());
  nb::class_<QueryOptions>(module, "QueryOptions").def(nb::init<Metric, bool, Tensor>());
  nb::class_<RadiusResults>(module, "RadiusResults").def(nb::init<bool, bool, bool>());
  nb::class_<NeighborIndex>(module, "Index")
      .def(nb::init<const Tensor&, const Tensor&>(), ReleaseGil())
      .def("knn", knn, "queries"_a, "k"_a, "options"_a, "radius"_a.none(), ReleaseGil())
      .def("within_radius", within<double>, ReleaseGil())
      .def("within_radii", within<Tensor>, ReleaseGil());

  module.def("fixed_radius_search", giving_parts(fixed_radius_search), ReleaseGil());
  module.def("radius_search", giving_parts(radius_search), ReleaseGil());
  module.def("knn_search", giving_parts(knn_search), ReleaseGil());
  module.def("ball_query", ball_query, ReleaseGil());
  module.def("three_nn", three_nn, ReleaseGil());
}

const Submodule submodule("search", bind);

}  // namespace
}  // namespace pumice::python
