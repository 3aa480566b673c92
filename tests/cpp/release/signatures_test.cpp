// The public declarations of every release so far. Add to this file, and never change a line of it.
// defaults_test.cpp holds the default values, which the compiler cannot check.

#include <concepts>
#include <ostream>

#include <pumice/kernel.hpp>
#include <pumice/pumice.hpp>

#include "declarations.hpp"

// GCC and Clang give the right offsets in any struct without a virtual base.
#pragma GCC diagnostic ignored "-Winvalid-offsetof"

namespace pumice::testing::release {
namespace {

using namespace linalg;
using namespace sparse;
using std::int64_t;
using Path = std::filesystem::path;

using Unary = Tensor(const Tensor&, const Out&);
using Binary = Tensor(const Operand&, const Operand&, const Out&);
using Reduction = Tensor(const Tensor&, const Axes&, bool);

// Devices, dtypes, streams and memory.

ENUM(DeviceKind, std::uint8_t, cpu, cuda, sycl);
METHOD(Device, kind, 0, DeviceKind() const);
METHOD(Device, index, 0, int() const);
METHOD(Device, is_host, 0, bool() const);
METHOD(Device, name, 0, std::string() const);
STRUCT(DeviceInfo, FIELD(device, Device), FIELD(description, std::string),
       FIELD(memory_bytes, int64_t), FIELD(compute_units, int), FIELD(is_gpu, bool),
       FIELD(has_float64, bool));
STRUCT(BackendInfo, FIELD(name, std::string), FIELD(devices, std::vector<DeviceInfo>),
       FIELD(problem, std::string));
FUNCTION(pumice::backends, 0, std::vector<BackendInfo>());
FUNCTION(pumice::device_info, 0, const DeviceInfo&(Device));
FUNCTION(pumice::best_device, 0, Device());
FUNCTION(pumice::num_threads, 0, int());
FUNCTION(pumice::set_num_threads, 0, void(int));

ENUM(DType, std::uint8_t, bool_, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float16,
     bfloat16, float32, float64);
FUNCTION(pumice::is_floating, 0, bool(DType));
FUNCTION(pumice::is_integer, 0, bool(DType));
FUNCTION(pumice::is_unsigned, 0, bool(DType));
FUNCTION(pumice::itemsize, 0, int(DType));
FUNCTION(pumice::dtype_name, 0, std::string_view(DType));

ENUM(ErrorKind, int, value, type, index, file, device, out_of_memory);
static_assert(is_member<Error, ErrorKind() const noexcept>(&Error::kind));

STRUCT(MemoryStats, FIELD(in_use, int64_t), FIELD(peak_in_use, int64_t), FIELD(reserved, int64_t));
FUNCTION(pumice::memory_stats, 0, MemoryStats(Device));
FUNCTION(pumice::release_cached_memory, 0, void(Device));

METHOD(Event, is_complete, 0, bool() const);
METHOD(Event, synchronize, 0, void() const);
FUNCTION(Stream::adopt, 0, Stream(Device, void*));
METHOD(Stream, device, 0, Device() const);
METHOD(Stream, native, 0, void*() const);
METHOD(Stream, record, 0, Event() const);
METHOD(Stream, wait, 0, void(const Event&) const);
METHOD(Stream, synchronize, 0, void() const);
FUNCTION(pumice::current_stream, 0, const Stream&(Device));
FUNCTION(pumice::synchronize, 0, void(Device));

FUNCTION(pumice::version, 0, std::string_view());

// Tensors.

METHOD(Shape, size, 0, int() const);
METHOD(Shape, empty, 0, bool() const);
METHOD(Shape, back, 0, int64_t() const);
METHOD(Shape, begin, 0, int64_t*());
METHOD(Shape, end, 0, int64_t*());
METHOD(Shape, begin, 0, const int64_t*() const);
METHOD(Shape, end, 0, const int64_t*() const);
METHOD(Shape, push_back, 0, void(int64_t));
METHOD(Shape, insert, 0, void(int, int64_t));
METHOD(Shape, erase, 0, void(int));

FUNCTION(Tensor::wrap, 3,
         Tensor(void*, const Shape&, const Strides&, DType, Device, std::shared_ptr<void>, bool));
FUNCTION(Tensor::from_host, 1, Tensor(const void*, const Shape&, DType, Device));
METHOD(Tensor, shape, 0, const Shape&() const);
METHOD(Tensor, shape, 0, int64_t(int) const);
METHOD(Tensor, strides, 0, const Strides&() const);
METHOD(Tensor, ndim, 0, int() const);
METHOD(Tensor, size, 0, int64_t() const);
METHOD(Tensor, dtype, 0, DType() const);
METHOD(Tensor, device, 0, Device() const);
METHOD(Tensor, is_contiguous, 0, bool() const);
METHOD(Tensor, is_writable, 0, bool() const);
METHOD(Tensor, data, 0, void*() const);
METHOD(Tensor, record_use, 0, void(const Stream&) const);
METHOD(Tensor, to, 0, Tensor(Device) const);
METHOD(Tensor, astype, 0, Tensor(DType) const);
METHOD(Tensor, contiguous, 0, Tensor() const);
METHOD(Tensor, copy, 0, Tensor() const);
METHOD(Tensor, assign, 0, void(const Tensor&) const);
FUNCTION(pumice::empty, 2, Tensor(const Shape&, DType, Device));
FUNCTION(pumice::zeros, 2, Tensor(const Shape&, DType, Device));

FUNCTION(pumice::reshape, 0, Tensor(const Tensor&, const Shape&));
FUNCTION(pumice::transpose, 0, Tensor(const Tensor&));
FUNCTION(pumice::transpose, 0, Tensor(const Tensor&, const Shape&));
FUNCTION(pumice::broadcast_to, 0, Tensor(const Tensor&, const Shape&));
FUNCTION(pumice::slice, 1,
         Tensor(const Tensor&, int, std::optional<int64_t>, std::optional<int64_t>, int64_t));
FUNCTION(pumice::select, 0, Tensor(const Tensor&, int, int64_t));

METHOD(Scalar, dtype, 0, DType() const);
METHOD(Scalar, real, 0, double() const);
METHOD(Scalar, bits, 0, std::uint64_t() const);
METHOD(Operand, tensor, 0, const Tensor*() const);
METHOD(Operand, scalar, 0, const Scalar&() const);
FUNCTION(pumice::promote_types, 0, DType(DType, DType));
FUNCTION(pumice::result_type, 0, DType(const Operand&, const Operand&));

FUNCTION(pumice::full, 2, Tensor(const Shape&, Scalar, DType, Device));
FUNCTION(pumice::ones, 2, Tensor(const Shape&, DType, Device));
FUNCTION(pumice::eye, 3, Tensor(int64_t, int64_t, int64_t, DType, Device));
FUNCTION(pumice::arange, 3, Tensor(Scalar, Scalar, Scalar, std::optional<DType>, Device));
FUNCTION(pumice::linspace, 2, Tensor(double, double, int64_t, DType, Device));
FUNCTION(pumice::concatenate, 1, Tensor(const std::vector<Tensor>&, int));
FUNCTION(pumice::stack, 1, Tensor(const std::vector<Tensor>&, int));
FUNCTION(pumice::triu, 1, Tensor(const Tensor&, int64_t));
FUNCTION(pumice::tril, 1, Tensor(const Tensor&, int64_t));
FUNCTION(pumice::triul, 1, std::pair<Tensor, Tensor>(const Tensor&, int64_t));

STRUCT(Slice, FIELD(start, std::optional<int64_t>), FIELD(stop, std::optional<int64_t>),
       FIELD(step, int64_t));
FUNCTION(pumice::at, 0, Tensor(const Tensor&, const std::vector<Index>&));
FUNCTION(pumice::assign_at, 0, void(const Tensor&, const std::vector<Index>&, const Operand&));
FUNCTION(pumice::take, 0, Tensor(const Tensor&, const Tensor&, int));
FUNCTION(pumice::nonzero, 0, std::vector<Tensor>(const Tensor&));

METHOD(Axes, list, 0, const std::optional<Shape>&() const);
FUNCTION(pumice::sum, 2, Reduction);
FUNCTION(pumice::prod, 2, Reduction);
FUNCTION(pumice::mean, 2, Reduction);
FUNCTION(pumice::min, 2, Reduction);
FUNCTION(pumice::max, 2, Reduction);
FUNCTION(pumice::any, 2, Reduction);
FUNCTION(pumice::all, 2, Reduction);
FUNCTION(pumice::argmin, 2, Tensor(const Tensor&, std::optional<int>, bool));
FUNCTION(pumice::argmax, 2, Tensor(const Tensor&, std::optional<int>, bool));
FUNCTION(pumice::cumsum, 1, Tensor(const Tensor&, std::optional<int>));

FUNCTION(pumice::sort, 1, Tensor(const Tensor&, int));
FUNCTION(pumice::argsort, 1, Tensor(const Tensor&, int));
FUNCTION(pumice::unique, 1, Tensor(const Tensor&, std::optional<int>));
STRUCT(UniqueResult, FIELD(values, Tensor), FIELD(indices, Tensor), FIELD(inverse_indices, Tensor),
       FIELD(counts, Tensor));
FUNCTION(pumice::unique_all, 1, UniqueResult(const Tensor&, std::optional<int>));

STRUCT(MatmulOptions, FIELD(allow_tf32, bool));
FUNCTION(pumice::matmul, 2, Tensor(const Tensor&, const Tensor&, const Out&, const MatmulOptions&));
FUNCTION(pumice::addmm, 4,
         Tensor(const Tensor&, const Tensor&, const Tensor&, Scalar, Scalar, const Out&,
                const MatmulOptions&));

FUNCTION(pumice::add, 1, Binary);
FUNCTION(pumice::subtract, 1, Binary);
FUNCTION(pumice::multiply, 1, Binary);
FUNCTION(pumice::divide, 1, Binary);
FUNCTION(pumice::floor_divide, 1, Binary);
FUNCTION(pumice::trunc_divide, 1, Binary);
FUNCTION(pumice::remainder, 1, Binary);
FUNCTION(pumice::power, 1, Binary);
FUNCTION(pumice::maximum, 1, Binary);
FUNCTION(pumice::minimum, 1, Binary);
FUNCTION(pumice::arctan2, 1, Binary);
FUNCTION(pumice::bitwise_and, 1, Binary);
FUNCTION(pumice::bitwise_or, 1, Binary);
FUNCTION(pumice::bitwise_xor, 1, Binary);
FUNCTION(pumice::left_shift, 1, Binary);
FUNCTION(pumice::right_shift, 1, Binary);
FUNCTION(pumice::equal, 1, Binary);
FUNCTION(pumice::not_equal, 1, Binary);
FUNCTION(pumice::less, 1, Binary);
FUNCTION(pumice::less_equal, 1, Binary);
FUNCTION(pumice::greater, 1, Binary);
FUNCTION(pumice::greater_equal, 1, Binary);
FUNCTION(pumice::logical_and, 1, Binary);
FUNCTION(pumice::logical_or, 1, Binary);
FUNCTION(pumice::logical_xor, 1, Binary);
FUNCTION(pumice::logical_not, 1, Unary);
FUNCTION(pumice::isnan, 1, Unary);
FUNCTION(pumice::isinf, 1, Unary);
FUNCTION(pumice::isfinite, 1, Unary);
FUNCTION(pumice::invert, 1, Unary);
FUNCTION(pumice::negative, 1, Unary);
FUNCTION(pumice::abs, 1, Unary);
FUNCTION(pumice::sign, 1, Unary);
FUNCTION(pumice::square, 1, Unary);
FUNCTION(pumice::floor, 1, Unary);
FUNCTION(pumice::ceil, 1, Unary);
FUNCTION(pumice::trunc, 1, Unary);
FUNCTION(pumice::round, 1, Unary);
FUNCTION(pumice::sqrt, 1, Unary);
FUNCTION(pumice::exp, 1, Unary);
FUNCTION(pumice::expm1, 1, Unary);
FUNCTION(pumice::log, 1, Unary);
FUNCTION(pumice::log2, 1, Unary);
FUNCTION(pumice::log10, 1, Unary);
FUNCTION(pumice::log1p, 1, Unary);
FUNCTION(pumice::sin, 1, Unary);
FUNCTION(pumice::cos, 1, Unary);
FUNCTION(pumice::tan, 1, Unary);
FUNCTION(pumice::arcsin, 1, Unary);
FUNCTION(pumice::arccos, 1, Unary);
FUNCTION(pumice::arctan, 1, Unary);
FUNCTION(pumice::sinh, 1, Unary);
FUNCTION(pumice::cosh, 1, Unary);
FUNCTION(pumice::tanh, 1, Unary);
FUNCTION(pumice::where, 0, Tensor(const Tensor&, const Operand&, const Operand&));
FUNCTION(pumice::clip, 1, Tensor(const Tensor&, const Operand&, const Operand&, const Out&));
FUNCTION(pumice::isclose, 3, Tensor(const Operand&, const Operand&, double, double, bool));
FUNCTION(pumice::allclose, 3, bool(const Operand&, const Operand&, double, double, bool));

STRUCT(Lu, FIELD(p, Tensor), FIELD(l, Tensor), FIELD(u, Tensor));
STRUCT(Svd, FIELD(u, Tensor), FIELD(s, Tensor), FIELD(vh, Tensor));
STRUCT(LeastSquares, FIELD(solution, Tensor), FIELD(residuals, Tensor), FIELD(rank, Tensor),
       FIELD(singular_values, Tensor));
FUNCTION(linalg::lu, 0, Lu(const Tensor&));
FUNCTION(linalg::det, 0, Tensor(const Tensor&));
FUNCTION(linalg::solve, 0, Tensor(const Tensor&, const Tensor&));
FUNCTION(linalg::inv, 0, Tensor(const Tensor&));
FUNCTION(linalg::svd, 1, Svd(const Tensor&, bool));
FUNCTION(linalg::svdvals, 0, Tensor(const Tensor&));
FUNCTION(linalg::lstsq, 1, LeastSquares(const Tensor&, const Tensor&, std::optional<double>));

STRUCT(HashMap::Inserted, FIELD(rows, Tensor), FIELD(is_new, Tensor));
STRUCT(HashMap::Items, FIELD(keys, Tensor), FIELD(rows, Tensor), FIELD(free_rows, Tensor));
METHOD(HashMap, columns, 0, int() const);
METHOD(HashMap, dtype, 0, DType() const);
METHOD(HashMap, device, 0, Device() const);
METHOD(HashMap, size, 0, int64_t() const);
METHOD(HashMap, row_limit, 0, int64_t() const);
METHOD(HashMap, insert, 0, HashMap::Inserted(const Tensor&));
METHOD(HashMap, find, 0, Tensor(const Tensor&) const);
METHOD(HashMap, erase, 0, Tensor(const Tensor&));
METHOD(HashMap, items, 0, HashMap::Items() const);

// Sparse convolution.

METHOD(Coordinates, indices, 0, const Tensor&() const);
METHOD(Coordinates, rows, 0, int64_t() const);
METHOD(Coordinates, dims, 0, int() const);
METHOD(Coordinates, device, 0, Device() const);
METHOD(Coordinates, extent, 0, const std::vector<int>&() const);
METHOD(Coordinates, find, 0, Tensor(const Tensor&) const);

STRUCT(Window, FIELD(size, std::vector<int>), FIELD(stride, std::vector<int>),
       FIELD(padding, std::vector<int>), FIELD(dilation, std::vector<int>));
ENUM(OutputRule, int, reached, cells);
METHOD(KernelMap, inputs, 0, const Coordinates&() const);
METHOD(KernelMap, outputs, 0, const Coordinates&() const);
METHOD(KernelMap, taps, 0, int() const);
METHOD(KernelMap, table, 0, Tensor() const);
METHOD(KernelMap, inverse, 0, KernelMap() const);
FUNCTION(sparse::submanifold_map, 2,
         KernelMap(const Coordinates&, const std::vector<int>&, const std::vector<int>&));
FUNCTION(sparse::strided_map, 1, KernelMap(const Coordinates&, const Window&, OutputRule));
FUNCTION(sparse::transposed_map, 0, KernelMap(const Coordinates&, const Window&));
FUNCTION(sparse::map_between, 0, KernelMap(const Coordinates&, const Coordinates&, const Window&));

METHOD(Filter, weights, 0, const Tensor&() const);
METHOD(Filter, groups, 0, int() const);
METHOD(Filter, dtype, 0, DType() const);
STRUCT(ConvOptions, FIELD(scale, std::optional<Tensor>), FIELD(bias, std::optional<Tensor>),
       FIELD(residual, std::optional<Tensor>), FIELD(relu, bool), FIELD(out, std::optional<Tensor>),
       FIELD(allow_tf32, bool));
FUNCTION(sparse::conv, 1,
         Tensor(const Tensor&, const Filter&, const KernelMap&, const ConvOptions&));
FUNCTION(sparse::linear, 1, Tensor(const Tensor&, const Filter&, const ConvOptions&));
STRUCT(GradientOptions, FIELD(residual, std::optional<Tensor>), FIELD(out, std::optional<Tensor>),
       FIELD(allow_tf32, bool));
FUNCTION(sparse::conv_feature_gradient, 1,
         Tensor(const Tensor&, const Filter&, const KernelMap&, const GradientOptions&));
FUNCTION(sparse::conv_filter_gradient, 1,
         Tensor(const Tensor&, const Tensor&, const Filter&, const KernelMap&,
                const GradientOptions&));
FUNCTION(sparse::linear_feature_gradient, 1,
         Tensor(const Tensor&, const Filter&, const GradientOptions&));
FUNCTION(sparse::linear_filter_gradient, 1,
         Tensor(const Tensor&, const Tensor&, const Filter&, const GradientOptions&));
FUNCTION(sparse::bias_gradient, 0, Tensor(const Tensor&));

ENUM(Pooling, std::uint8_t, max, average, sum);
FUNCTION(sparse::pool, 0, Tensor(const Tensor&, const KernelMap&, Pooling));
FUNCTION(sparse::pool_gradient, 0, Tensor(const Tensor&, const Tensor&, const KernelMap&, Pooling));
FUNCTION(sparse::global_pool, 1,
         Tensor(const Tensor&, const Coordinates&, Pooling, std::optional<int64_t>));
FUNCTION(sparse::global_pool_gradient, 0,
         Tensor(const Tensor&, const Tensor&, const Coordinates&, Pooling));

STRUCT(Pruned, FIELD(features, Tensor), FIELD(map, KernelMap));
FUNCTION(sparse::prune, 0, Pruned(const Tensor&, const Coordinates&, const Tensor&));
STRUCT(Added, FIELD(features, Tensor), FIELD(from_first, KernelMap), FIELD(from_second, KernelMap));
FUNCTION(sparse::add, 0,
         Added(const Tensor&, const Coordinates&, const Tensor&, const Coordinates&));
FUNCTION(sparse::moved_gradient, 0, Tensor(const Tensor&, const KernelMap&));
FUNCTION(sparse::to_dense, 1, Tensor(const Tensor&, const Coordinates&, std::optional<int64_t>));
FUNCTION(sparse::to_dense_gradient, 0, Tensor(const Tensor&, const Coordinates&));
STRUCT(Occupied, FIELD(features, Tensor), FIELD(coordinates, Coordinates));
FUNCTION(sparse::from_dense, 0, Occupied(const Tensor&));

STRUCT(Voxels, FIELD(coordinates, Coordinates), FIELD(features, Tensor), FIELD(point_rows, Tensor));
STRUCT(VoxelizeOptions, FIELD(batch, std::optional<Tensor>), FIELD(prepend_offsets, bool));
FUNCTION(sparse::voxelize, 1, Voxels(const Tensor&, const Tensor&, double, const VoxelizeOptions&));
FUNCTION(sparse::devoxelize, 0, Tensor(const Tensor&, const Tensor&));

STRUCT(Neighbors, FIELD(index, Tensor), FIELD(kernel_index, Tensor), FIELD(row_splits, Tensor),
       FIELD(importance, Tensor));
STRUCT(Gathering, FIELD(inp_importance, Tensor), FIELD(normalize, bool));
STRUCT(Scattering, FIELD(out_importance, Tensor), FIELD(normalize, bool),
       FIELD(inp_importance_sum, Tensor), FIELD(inp_row_splits, Tensor));
ENUM(ListMethod, std::uint8_t, fused, im2col);
STRUCT(ListOptions, FIELD(method, ListMethod), FIELD(max_temp_mem_mb, int64_t),
       FIELD(allow_tf32, bool));
FUNCTION(sparse::sparse_conv, 2,
         Tensor(const Tensor&, const Tensor&, const Neighbors&, const Gathering&,
                const ListOptions&));
FUNCTION(sparse::sparse_conv_backprop_filter, 2,
         Tensor(const Tensor&, const Tensor&, const Tensor&, const Neighbors&, const Gathering&,
                const ListOptions&));
FUNCTION(sparse::sparse_conv_backprop_features, 2,
         Tensor(const Tensor&, const Tensor&, const Tensor&, const Neighbors&, const Gathering&,
                const ListOptions&));
FUNCTION(sparse::sparse_conv_transpose, 2,
         Tensor(const Tensor&, const Tensor&, const Neighbors&, const Scattering&,
                const ListOptions&));
FUNCTION(sparse::sparse_conv_transpose_backprop_filter, 2,
         Tensor(const Tensor&, const Tensor&, const Tensor&, const Neighbors&, const Scattering&,
                const ListOptions&));
FUNCTION(sparse::sparse_conv_transpose_backprop_features, 2,
         Tensor(const Tensor&, const Tensor&, const Tensor&, const Neighbors&, const Scattering&,
                const ListOptions&));
FUNCTION(sparse::fill_column, 1,
         Event(const Tensor&, const Tensor&, const Neighbors&, int64_t, int64_t, int64_t,
               const Gathering&, const Stream&, std::span<const Event>));
FUNCTION(sparse::fill_column_transpose, 1,
         Event(const Tensor&, const Tensor&, const Neighbors&, int64_t, int64_t, int64_t,
               const Scattering&, const Stream&, std::span<const Event>));
STRUCT(InvertedNeighbors, FIELD(index, Tensor), FIELD(row_splits, Tensor),
       FIELD(attributes, Tensor));
FUNCTION(sparse::invert_neighbors_list, 1,
         InvertedNeighbors(int64_t, const Tensor&, const Tensor&, const Tensor&));

ENUM(Metric, std::uint8_t, l1, l2, maximum);
STRUCT(SearchOptions, FIELD(metric, Metric), FIELD(ignore_query_point, bool),
       FIELD(return_distances, bool), FIELD(points_row_splits, Tensor),
       FIELD(queries_row_splits, Tensor), FIELD(kernel_size, int), FIELD(voxel_size, double));
STRUCT(FoundNeighbors, FIELD(neighbors, Neighbors), FIELD(distances, Tensor));
FUNCTION(sparse::fixed_radius_search, 1,
         FoundNeighbors(const Tensor&, const Tensor&, double, const SearchOptions&));

// Files.

STRUCT(Field, FIELD(name, std::string), FIELD(values, Tensor));
ENUM(CoordinateUnit, std::uint8_t, unknown, metre, foot, degree);
STRUCT(CloudMetadata, FIELD(format, std::string), FIELD(comments, std::vector<std::string>),
       FIELD(omitted, std::vector<std::string>), FIELD(warnings, std::vector<std::string>),
       FIELD(coordinate_system, std::string), FIELD(horizontal_unit, CoordinateUnit),
       FIELD(vertical_unit, CoordinateUnit));
FUNCTION(PointCloud::from_array, 0, PointCloud(const Tensor&));
METHOD(PointCloud, size, 0, int64_t() const);
METHOD(PointCloud, fields, 0, const std::vector<Field>&() const);
METHOD(PointCloud, add, 0, void(std::string, const Tensor&));
METHOD(PointCloud, find, 0, const Field*(std::string_view) const);
METHOD(PointCloud, at, 0, const Tensor&(std::string_view) const);
METHOD(PointCloud, positions, 0, Tensor() const);
METHOD(PointCloud, metadata, 0, const CloudMetadata&() const);
METHOD(PointCloud, metadata, 0, CloudMetadata&());

METHOD(OutputFile, path, 0, const Path&() const);
METHOD(OutputFile, write, 0, void(std::string_view));
METHOD(OutputFile, sync, 0, void());
METHOD(OutputFile, commit, 0, void());

ENUM(CloudFormat, std::uint8_t, ply, npy, kitti, nuscenes, pcd, las, laz, csv, xyz, pts);
ENUM(Encoding, std::uint8_t, binary, ascii, big_endian, compressed);
STRUCT(ReadOptions, FIELD(columns, std::vector<std::string>), FIELD(delimiter, char),
       FIELD(decimal, char));
FUNCTION(pumice::output_format, 0, CloudFormat(const Path&));
FUNCTION(pumice::read_cloud, 1, PointCloud(const Path&, const ReadOptions&));
FUNCTION(pumice::write_cloud, 1,
         std::vector<std::string>(const Path&, const PointCloud&, Encoding));
FUNCTION(pumice::write_cloud, 1,
         std::vector<std::string>(OutputFile&, const PointCloud&, CloudFormat, Encoding));
FUNCTION(pumice::read_npy, 0, Tensor(const Path&));
FUNCTION(pumice::write_npy, 0, void(const Path&, const Tensor&));
FUNCTION(pumice::write_npy, 0, void(OutputFile&, const Tensor&));

FUNCTION(pumice::unit_warnings, 0, std::vector<std::string>(const PointCloud&));
FUNCTION(pumice::with_classes, 0,
         PointCloud(const PointCloud&, const Tensor&, const std::vector<std::string>&,
                    CloudFormat));

FUNCTION(pumice::write_png, 0, void(const Path&, const PointCloud&, const Tensor&));
FUNCTION(pumice::write_png, 0, void(OutputFile&, const PointCloud&, const Tensor&));

// Models.

FUNCTION(Model::load, 0, Model(const Path&));
FUNCTION(Model::from_bytes, 0, Model(std::span<const std::byte>));
FUNCTION(Model::minkunet, 1, Model(std::uint64_t));
METHOD(Model, save, 0, void(const Path&) const);
METHOD(Model, bytes, 0, std::span<const std::byte>() const);
METHOD(Model, format_version, 0, int() const);
METHOD(Model, dims, 0, int() const);
METHOD(Model, voxel_size, 0, double() const);
METHOD(Model, input_channels, 0, const std::vector<std::string>&() const);
METHOD(Model, required_fields, 0, const std::vector<std::string>&() const);
METHOD(Model, output_channels, 0, int64_t() const);
METHOD(Model, output_names, 0, const std::vector<std::string>&() const);
METHOD(Model, class_names, 0, const std::vector<std::string>&() const);
METHOD(Model, parameter_count, 0, int64_t() const);
METHOD(Model, is_trained, 0, bool() const);
ENUM(Precision, std::uint8_t, float32, tf32, float16, bfloat16);
STRUCT(RunOptions, FIELD(time_stages, bool), FIELD(batches, std::optional<int64_t>));
STRUCT(StageTime, FIELD(name, std::string), FIELD(seconds, double));
STRUCT(ModelOutput, FIELD(name, std::string), FIELD(values, Tensor),
       FIELD(coordinates, std::optional<sparse::Coordinates>));
STRUCT(Prediction, FIELD(scores, Tensor), FIELD(class_channels, int64_t),
       FIELD(outputs, std::vector<ModelOutput>), FIELD(voxels, int64_t),
       FIELD(skipped_points, int64_t), FIELD(stages, std::vector<StageTime>));
METHOD(Prediction, classes, 0, Tensor() const);
METHOD(Runner, model, 0, const Model&() const);
METHOD(Runner, device, 0, Device() const);
METHOD(Runner, precision, 0, Precision() const);
METHOD(Runner, run, 1, Prediction(const PointCloud&, const RunOptions&) const);
METHOD(Runner, run, 1, Prediction(const Tensor&, const RunOptions&) const);
METHOD(Runner, run, 1,
       Prediction(const sparse::Coordinates&, const Tensor&, const RunOptions&) const);

STRUCT(FileOptions, FIELD(read, ReadOptions), FIELD(encoding, Encoding),
       FIELD(max_memory, std::optional<int64_t>), FIELD(png, Path),
       FIELD(on_progress, std::function<void(std::string_view stage, double done)>));
STRUCT(FileReport, FIELD(points, int64_t), FIELD(skipped_points, int64_t), FIELD(voxels, int64_t),
       FIELD(tiles, int64_t), FIELD(class_counts, std::vector<int64_t>),
       FIELD(class_field, std::string), FIELD(stages, std::vector<StageTime>),
       FIELD(warnings, std::vector<std::string>));
FUNCTION(pumice::run_file, 1,
         FileReport(const Runner&, const Path&, const Path&, const FileOptions&));
STRUCT(FileOutcome, FIELD(input, Path), FIELD(output, Path),
       FIELD(report, std::optional<FileReport>), FIELD(error, std::string));
STRUCT(FolderOptions, FIELD(file, FileOptions), FIELD(format, std::string), FIELD(margins, bool),
       FIELD(resume, bool),
       FIELD(on_file,
             std::function<void(const FileOutcome& outcome, int64_t finished, int64_t files)>));
FUNCTION(pumice::run_folder, 1,
         std::vector<FileOutcome>(const Runner&, const Path&, const Path&, const FolderOptions&));

// Constructors and conversions.

template <class Class, class... Arguments>
constexpr bool takes = std::is_constructible_v<Class, Arguments...>;
template <class Class, class... Sources>
constexpr bool converts_from = (std::is_convertible_v<Sources, Class> && ...);
template <class... Classes>
constexpr bool are_copyable = (std::copyable<Classes> && ...);

static_assert(takes<Device> && takes<Device, DeviceKind> && takes<Device, DeviceKind, int>);
static_assert(converts_from<Device, std::string_view, const char*, std::string>);
static_assert(takes<Error, ErrorKind, std::string> && std::derived_from<Error, std::runtime_error>);
static_assert(takes<Event> && takes<Stream, Device> && takes<StreamScope, Stream>);
static_assert(takes<AllocatorScope, Device, Allocator>);
static_assert(takes<Float16> && takes<Float16, double> && converts_from<float, Float16>);
static_assert(takes<BFloat16> && takes<BFloat16, double> && converts_from<float, BFloat16>);
static_assert(is_member<Float16, std::uint16_t>(&Float16::bits) && sizeof(Float16) == 2);
static_assert(is_member<BFloat16, std::uint16_t>(&BFloat16::bits) && sizeof(BFloat16) == 2);
static_assert(takes<Shape> && takes<Shape, const int*, const int*>);
static_assert(converts_from<Shape, std::initializer_list<int64_t>>);
static_assert(takes<Tensor> && takes<PointCloud> && takes<Axes>);
static_assert(converts_from<Axes, int, std::initializer_list<int64_t>, Shape>);
static_assert(converts_from<Scalar, bool, int, std::uint64_t, float, double>);
static_assert(converts_from<Operand, Tensor, Scalar, bool, int, double>);
static_assert(converts_from<Index, int64_t, Slice, Ellipsis, NewAxis, Tensor>);
static_assert(takes<HashMap, int> && takes<HashMap, int, DType, Device> && std::movable<HashMap>);
static_assert(takes<Coordinates, Tensor> && takes<Coordinates, Tensor, std::vector<int>>);
static_assert(converts_from<Filter, Tensor> && takes<Filter, Tensor, int, std::optional<DType>>);
static_assert(takes<OutputFile, Path>);
static_assert(takes<Runner, Model> && takes<Runner, Model, Device, Precision>);
static_assert(are_copyable<Device, Event, Stream, Shape, Tensor, Coordinates, KernelMap, Filter,
                           PointCloud, Model, Runner, Prediction>);

// Aliases, operators and templates.

static_assert(max_dims >= 8);
static_assert(std::same_as<Strides, Shape> && std::same_as<Out, std::optional<Tensor>>);
static_assert(
    std::same_as<Allocator, std::function<std::shared_ptr<void>(const Stream&, std::size_t)>>);
static_assert(dtype_of<const float>() == DType::float32 && dtype_of<int64_t>() == DType::int64);

static_assert(std::equality_comparable<Device> && std::equality_comparable<Stream> &&
              std::equality_comparable<Shape> && std::equality_comparable<Coordinates>);
static_assert(is_member<Shape, int64_t&(int)>(&Shape::operator[]));
static_assert(is_member<Shape, int64_t(int) const>(&Shape::operator[]));
static_assert(is_function<std::ostream&(std::ostream&, Device)>(&pumice::operator<<));
static_assert(is_function<std::ostream&(std::ostream&, DType)>(&pumice::operator<<));
static_assert(is_function<std::ostream&(std::ostream&, const Shape&)>(&pumice::operator<<));
static_assert(is_function<std::ostream&(std::ostream&, const Tensor&)>(&pumice::operator<<));

template <std::same_as<Tensor>... Results>
void only_tensors(Results... /*results*/) {}

template <class Other>
concept CombinesWithTensors = requires(const Tensor a, Other b) {
  only_tensors(-a, ~a, a + b, a - b, a * b, a / b, a % b, a & b, a | b, a ^ b);
  only_tensors(b + a, b - a, b * a, b / a, b % a, b & a, b | a, b ^ a);
  only_tensors(a == b, a != b, (a < b), a <= b, (a > b), a >= b);
  only_tensors(a += b, a -= b, a *= b, a /= b, a %= b, a &= b, a |= b, a ^= b);
};
static_assert(CombinesWithTensors<Tensor> && CombinesWithTensors<int>);

FUNCTION(Tensor::from_vector<float>, 1, Tensor(const std::vector<float>&, const Shape&, Device));
METHOD(Tensor, data<float>, 0, float*() const);
METHOD(Tensor, to_vector<float>, 0, std::vector<float>() const);
METHOD(Tensor, item<float>, 0, float() const);
static_assert(std::same_as<decltype(visit_dtype(DType::int8, []<class T>() { return sizeof(T); })),
                           std::size_t>);

// The kit for kernels.

struct Scale {
  float factor;
  PUMICE_HD void operator()(int64_t index) const;
  PUMICE_HD void operator()(const float& in, float& out) const;
};
using Pair = kernel::Indexer<const float, float>;

static_assert(takes<Pair, Tensor, Tensor>);
METHOD(Pair, shape, 0, const Shape&() const);
METHOD(Pair, device, 0, Device() const);
static_assert(
    std::same_as<decltype(kernel::parallel_for<Scale>(Device(), 1, {Event()}, 2.0F)), Event>);
static_assert(std::same_as<
              decltype(kernel::parallel_for<Scale>(std::declval<Pair>(), {Event()}, 2.0F)), Event>);
static_assert(kernel::AtomicInteger<int> && kernel::AtomicInteger<std::uint64_t>);
FUNCTION(kernel::atomic_load<int>, 0, int(const int*));
FUNCTION(kernel::atomic_compare_exchange<int>, 0, int(int*, int, int));
FUNCTION(kernel::atomic_add<int>, 0, int(int*, int));
FUNCTION(kernel::atomic_or<int>, 0, int(int*, int));
FUNCTION(kernel::atomic_min<int>, 0, int(int*, int));
FUNCTION(kernel::atomic_max<int>, 0, int(int*, int));

}  // namespace
}  // namespace pumice::testing::release
