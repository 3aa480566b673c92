// NumPy files, as arrays and as clouds.

#include <algorithm>

#include <pumice/views.hpp>

#include "io/fields.hpp"
#include "io/file.hpp"
#include "io/format_table.hpp"
#include "io/numpy/npy_header.hpp"
#include "io/text.hpp"

namespace pumice {
namespace detail {
namespace {

/// One member of every record, in the array's shape.
Tensor load_member(const NpyLayout& layout, const NpyMember& member) {
  const Tensor values = unpack_column(layout.data.data() + (layout.records > 0 ? member.offset : 0),
                                      layout.records, layout.record_bytes, *member.type);
  if (!layout.is_fortran_order) return reshape(values, layout.shape);
  Shape reversed = layout.shape;
  std::ranges::reverse(reversed);
  return transpose(reshape(values, reversed));
}

Tensor load_plain(const NpyLayout& layout) {
  if (layout.is_structured) {
    fail(ErrorKind::file, "it is a structured array; read_cloud reads those");
  }
  const NpyMember& member = layout.members[0];
  if (!member.type) {
    fail(ErrorKind::file, "its dtype is ", in_quotes(member.code),
         "; expected booleans, integers, or floats of up to 64 bits");
  }
  return load_member(layout, member);
}

/// Three or four very long rows are surely x, y and z, not that many points.
bool looks_transposed(std::int64_t rows, std::int64_t columns) {
  return (rows == 3 || rows == 4) && columns > 16;
}

PointCloud plain_cloud(const NpyLayout& layout) {
  const Shape& shape = layout.shape;
  const Tensor array = load_plain(layout);
  // An empty list is saved with shape [0].
  return PointCloud::from_array(shape == Shape{0} ? empty({0, 3}, array.dtype()) : array);
}

PointCloud structured_cloud(const NpyLayout& layout) {
  PointCloud cloud;
  for (const NpyMember& member : layout.members) {
    const bool is_padding = member.name.empty();
    if (is_padding) continue;
    if (member.type) {
      cloud.add(member.name, reshape(load_member(layout, member), {layout.records}));
    } else {
      cloud.metadata().omitted.push_back(
          join_text("field ", in_quotes(member.name), " of dtype ", in_quotes(member.code)));
    }
  }
  return cloud;
}

/// A run of rows of an array with one or two axes. Rows in Fortran order are copied to `storage`.
NpyLayout rows_of(const NpyLayout& whole, std::int64_t first, std::int64_t count, Pieces& pieces,
                  std::string& storage) {
  const std::int64_t rows = whole.shape[0];
  const std::int64_t columns = whole.records / rows;
  const std::int64_t size = whole.record_bytes;
  NpyLayout part = whole;
  part.shape[0] = count;
  part.records = count * columns;
  part.data = whole.data.substr(first * columns * size);
  if (!whole.is_fortran_order) return part;
  storage.clear();
  for (std::int64_t column = 0; column < columns; ++column) {
    const std::string_view rest = whole.data.substr((column * rows + first) * size);
    storage += rest.substr(0, count * size);
    pieces.passed(rest);
  }
  part.data = storage;
  return part;
}

PointCloud named_cloud(const NpyLayout& layout, const ReadOptions& options) {
  return rename_columns(layout.is_structured ? structured_cloud(layout) : plain_cloud(layout),
                        options.columns);
}

PointCloud read_rows(const NpyLayout& layout, const ReadOptions& options, Pieces* pieces) {
  if (pieces == nullptr || layout.records == 0) return named_cloud(layout, options);
  const bool has_rows =
      layout.shape.size() == 2 || (layout.is_structured && layout.shape.size() == 1);
  const std::int64_t bytes = layout.records * layout.record_bytes;
  if (!has_rows) {
    pieces->require(static_cast<double>(bytes), join_text("an array of shape ", layout.shape));
    return named_cloud(layout, options);
  }
  std::string storage;
  const std::int64_t rows = layout.shape[0];
  return read_runs(pieces, rows, bytes / rows, [&](std::int64_t first, std::int64_t count) {
    return named_cloud(rows_of(layout, first, count, *pieces, storage), options);
  });
}

/// Whether reading a plain array back would give the same names and dtypes.
bool fits_plain_array(const PointCloud& cloud) {
  const std::vector<Field>& fields = cloud.fields();
  for (std::int64_t i = 0; i < std::ssize(fields); ++i) {
    if (fields[i].name != column_name(i)) return false;
    if (fields[i].values.dtype() != fields[0].values.dtype()) return false;
  }
  return !looks_transposed(cloud.size(), std::ssize(fields));
}

}  // namespace

PointCloud parse_npy_cloud(std::string_view bytes, const ReadOptions& options, Pieces* pieces) {
  const NpyLayout layout = parse_npy_header(bytes);
  const Shape& shape = layout.shape;
  if (!layout.is_structured && shape.size() == 2 && looks_transposed(shape[0], shape[1])) {
    fail(ErrorKind::file, "its shape is ", shape, "; expected a row for each point: transpose it");
  }
  PointCloud cloud = read_rows(layout, options, pieces);
  cloud.metadata().format = layout.is_structured ? "NumPy, structured" : "NumPy";
  const std::int64_t extra = std::ssize(layout.data) - layout.records * layout.record_bytes;
  if (extra > 0) {
    cloud.metadata().omitted.push_back(join_text("last ", extra, " bytes, after the first array"));
  }
  return cloud;
}

Tensor parse_npy_array(std::string_view bytes) { return load_plain(parse_npy_header(bytes)); }

void write_npy_cloud(const PointCloud& cloud, CloudOutput& output) {
  std::vector<Tensor> columns;
  std::string members;
  for (const Field& field : cloud.fields()) {
    if (as_utf8(field.name).size() > longest_npy_name) {
      fail_to_write(output.file.path(), "the name ", in_quotes(field.name), " has more than ",
                    longest_npy_name, " bytes; shorten it, or write .ply");
    }
    columns.push_back(in_numpy_dtype(field.values));
    members += join_text("(", python_string(field.name), ", ",
                         npy_description(columns.back().dtype()), "), ");
  }
  output.file.write(fits_plain_array(cloud) ? npy_header(npy_description(columns[0].dtype()),
                                                         {cloud.size(), std::ssize(columns)})
                                            : npy_header("[" + members + "]", {cloud.size()}));
  write_records(output.file, columns);
}

}  // namespace detail

Tensor read_npy(const std::filesystem::path& path) {
  const detail::FileBytes bytes = detail::read_file(path);
  return detail::while_reading(path,
                               [&] { return detail::parse_npy_array(bytes.view()).contiguous(); });
}

void write_npy(OutputFile& file, const Tensor& array) {
  const Tensor host = detail::in_numpy_dtype(array.to(Device())).contiguous();
  file.write(detail::npy_header(detail::npy_description(host.dtype()), host.shape()));
  file.write({static_cast<const char*>(host.data()),
              static_cast<std::size_t>(host.size()) * itemsize(host.dtype())});
}

void write_npy(const std::filesystem::path& path, const Tensor& array) {
  OutputFile file(path);
  write_npy(file, array);
  file.commit();
}

}  // namespace pumice
