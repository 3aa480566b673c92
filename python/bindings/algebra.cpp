// matmul, linalg and HashMap as C++ has them. The package's Python modules convert the arguments.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <pumice/hash_map.hpp>
#include <pumice/io/archives.hpp>
#include <pumice/linalg.hpp>
#include <pumice/ops/matmul.hpp>

#include "operands.hpp"

namespace pumice::python {
namespace {

Tensor matmul_from_python(const Tensor& a, const Tensor& b, const Out& out, bool allow_tf32) {
  return matmul(a, b, out, {.allow_tf32 = allow_tf32});
}

Tensor addmm_from_python(const Tensor& input, const Tensor& a, const Tensor& b, Number beta,
                         Number alpha, const Out& out, bool allow_tf32) {
  const Scalar input_factor = scalar_from_python(beta, HugeInt::to_float);
  const Scalar product_factor = scalar_from_python(alpha, HugeInt::to_float);
  const nb::gil_scoped_release released;
  return addmm(input, a, b, input_factor, product_factor, out, {.allow_tf32 = allow_tf32});
}

auto lu_parts(const Tensor& a) {
  const linalg::Lu result = linalg::lu(a);
  return std::tuple(result.p, result.l, result.u);
}

auto lu_ipiv_parts(const Tensor& a) {
  const linalg::PackedLu result = linalg::lu_ipiv(a);
  return std::tuple(result.ipiv, result.lu);
}

auto svd_parts(const Tensor& a, bool full_matrices) {
  const linalg::Svd result = linalg::svd(a, full_matrices);
  return std::tuple(result.u, result.s, result.vh);
}

auto lstsq_parts(const Tensor& a, const Tensor& b, std::optional<double> rcond) {
  const linalg::LeastSquares result = linalg::lstsq(a, b, rcond);
  return std::tuple(result.solution, result.residuals, result.rank, result.singular_values);
}

auto slogdet_parts(const Tensor& a) {
  const linalg::Slogdet result = linalg::slogdet(a);
  return std::tuple(result.sign, result.logabsdet);
}

auto qr_parts(const Tensor& a, bool complete) {
  const linalg::Qr result = linalg::qr(a, complete);
  return std::tuple(result.q, result.r);
}

auto eigh_parts(const Tensor& a) {
  const linalg::Eigh result = linalg::eigh(a);
  return std::tuple(result.eigenvalues, result.eigenvectors);
}

template <auto op>
Tensor with_rtol(const Tensor& a, const std::optional<std::variant<Tensor, double>>& rtol) {
  if (!rtol) return op(a, {});
  return std::visit([&](const auto& given) { return op(a, Operand(given)); }, *rtol);
}

Tensor vector_norm_from_python(const Tensor& a, const std::optional<Shape>& axes, bool keepdims,
                               double ord) {
  return linalg::vector_norm(a, axes ? Axes(*axes) : Axes(), keepdims, ord);
}

HashMap make_map(int columns, DType dtype, Device device,
                 const std::vector<std::pair<DType, Shape>>& values) {
  std::vector<HashMap::ValueType> types;
  types.reserve(values.size());
  for (const auto& [value_dtype, shape] : values) types.push_back({value_dtype, shape});
  return {columns, dtype, device, types};
}

HashMap map_from_items(const Tensor& keys, const Tensor& rows, const Tensor& free_rows,
                       const std::vector<Tensor>& values) {
  return HashMap::from_items({keys, rows, free_rows}, values);
}

auto insert_parts(HashMap& map, const Tensor& keys,
                  const std::optional<std::vector<Tensor>>& values) {
  const HashMap::Inserted result =
      values ? map.insert_with_values(keys, *values) : map.insert(keys);
  return std::tuple(result.rows, result.is_new);
}

auto item_parts(const HashMap& map) {
  const HashMap::Items result = map.items();
  return std::tuple(result.keys, result.rows, result.free_rows);
}

void bind(nb::module_& module) {
  using linalg::MatrixNorm;
  nb::enum_<MatrixNorm>(module, "MatrixNorm")
      .value("frobenius", MatrixNorm::frobenius)
      .value("nuclear", MatrixNorm::nuclear)
      .value("max_column_sum", MatrixNorm::max_column_sum)
      .value("min_column_sum", MatrixNorm::min_column_sum)
      .value("max_singular_value", MatrixNorm::max_singular_value)
      .value("min_singular_value", MatrixNorm::min_singular_value)
      .value("max_row_sum", MatrixNorm::max_row_sum)
      .value("min_row_sum", MatrixNorm::min_row_sum);
  module.def("matmul", matmul_from_python, ReleaseGil())
      .def("addmm", addmm_from_python)
      .def("lu", lu_parts, ReleaseGil())
      .def("lu_ipiv", lu_ipiv_parts, ReleaseGil())
      .def("det", linalg::det, ReleaseGil())
      .def("solve", linalg::solve, ReleaseGil())
      .def("inv", linalg::inv, ReleaseGil())
      .def("svd", svd_parts, ReleaseGil())
      .def("svdvals", linalg::svdvals, ReleaseGil())
      .def("lstsq", lstsq_parts, ReleaseGil())
      .def("slogdet", slogdet_parts, ReleaseGil())
      .def("pinv", with_rtol<linalg::pinv>, ReleaseGil())
      .def("matrix_rank", with_rtol<linalg::matrix_rank>, ReleaseGil())
      .def("cholesky", linalg::cholesky, ReleaseGil())
      .def("qr", qr_parts, ReleaseGil())
      .def("eigh", eigh_parts, ReleaseGil())
      .def("eigvalsh", linalg::eigvalsh, ReleaseGil())
      .def("matrix_transpose", linalg::matrix_transpose)
      .def("diagonal", linalg::diagonal)
      .def("trace", linalg::trace, ReleaseGil())
      .def("outer", linalg::outer, ReleaseGil())
      .def("vecdot", linalg::vecdot, ReleaseGil())
      .def("cross", linalg::cross, ReleaseGil())
      .def("tensordot", nb::overload_cast<const Tensor&, const Tensor&, int>(linalg::tensordot),
           ReleaseGil())
      .def("tensordot",
           nb::overload_cast<const Tensor&, const Tensor&, const Shape&, const Shape&>(
               linalg::tensordot),
           ReleaseGil())
      .def("matrix_power", linalg::matrix_power, ReleaseGil())
      .def("vector_norm", vector_norm_from_python, ReleaseGil())
      .def("matrix_norm", linalg::matrix_norm, ReleaseGil());
  nb::class_<HashMap>(module, "HashMap")
      .def_static("make", make_map)
      .def_static("from_items", map_from_items, ReleaseGil())
      .def_static("read", read_hash_map, ReleaseGil())
      .def(
          "write",
          [](const HashMap& map, const std::filesystem::path& path) { write_hash_map(path, map); },
          ReleaseGil())
      .def("capacity", &HashMap::capacity, ReleaseGil())
      .def("reserve", &HashMap::reserve, ReleaseGil())
      .def("to", &HashMap::to, ReleaseGil())
      .def("values", &HashMap::values, ReleaseGil())
      .def_prop_ro("columns", &HashMap::columns)
      .def_prop_ro("dtype", &HashMap::dtype)
      .def_prop_ro("device", &HashMap::device)
      .def("size", &HashMap::size, ReleaseGil())
      .def("row_limit", &HashMap::row_limit, ReleaseGil())
      .def("insert", insert_parts, ReleaseGil())
      .def("find", &HashMap::find, ReleaseGil())
      .def("erase", &HashMap::erase, ReleaseGil())
      .def("items", item_parts, ReleaseGil());
}

const Submodule algebra("algebra", bind);

}  // namespace
}  // namespace pumice::python
