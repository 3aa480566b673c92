// A .npz file is a ZIP archive of .npy files, stored or deflated. One array holds the points; the
// others with as many rows add fields.

#include <zlib.h>

#include <algorithm>
#include <memory>

#include <pumice/interrupt.hpp>
#include <pumice/views.hpp>

#include "core/fail.hpp"
#include "io/fields.hpp"
#include "io/format_table.hpp"
#include "io/numpy/npy_header.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

using std::uint16_t;
using std::uint32_t;
using std::uint64_t;

[[noreturn]] void fail_damaged() {
  fail(ErrorKind::file, "it is a truncated or damaged ZIP archive");
}

std::string_view part(std::string_view bytes, uint64_t start, uint64_t size,
                      std::string_view signature = {}) {
  if (start > bytes.size() || size > bytes.size() - start) fail_damaged();
  if (!bytes.substr(start).starts_with(signature)) fail_damaged();
  return bytes.substr(start, size);
}

struct Directory {
  uint64_t members;
  uint64_t start;
};

Directory find_directory(std::string_view bytes) {
  const std::size_t at = bytes.rfind("PK\x05\x06");
  const std::string_view end = part(bytes, at, 22);
  if (at < 20 || !bytes.substr(at - 20).starts_with("PK\x06\x07")) {
    return {load<uint16_t>(end, 10), load<uint32_t>(end, 16)};
  }
  const std::string_view wide = part(bytes, load<uint64_t>(bytes, at - 12), 56, "PK\x06\x06");
  return {load<uint64_t>(wide, 32), load<uint64_t>(wide, 48)};
}

/// Each value that is too large for 32 bits is in the extra block with number 1.
void widen(std::string_view extra, std::initializer_list<uint64_t*> values) {
  while (extra.size() >= 4) {
    const std::string_view block = part(extra, 4, load<uint16_t>(extra, 2));
    std::size_t at = 0;
    for (uint64_t* value : values) {
      if (load<uint16_t>(extra, 0) != 1 || *value != UINT32_MAX) continue;
      *value = load<uint64_t>(part(block, at, 8), 0);
      at += 8;
    }
    extra.remove_prefix(4 + block.size());
  }
}

/// `size` is only a claim, so the buffer grows as the data bears it out.
bool inflate_up_to(std::string_view packed, uint64_t size, bool must_end, std::string& plain) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) return false;
  const std::unique_ptr<z_stream, int (*)(z_stream*)> cleanup(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
  int status = Z_OK;
  while (status == Z_OK) {
    check_interrupt();
    if (stream.total_out == plain.size()) {
      plain.resize(std::min<uint64_t>(size, 4 * std::max(plain.size(), packed.size())));
    }
    stream.next_out = reinterpret_cast<Bytef*>(plain.data()) + stream.total_out;
    stream.avail_in = std::min<uint64_t>(packed.size() - stream.total_in, UINT32_MAX);
    stream.avail_out = std::min<uint64_t>(plain.size() - stream.total_out, 1 << 24);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  return (status == Z_STREAM_END || !must_end) && stream.total_out == size;
}

struct ZipMember {
  std::string name;
  std::string_view packed;
  std::uint64_t size = 0;
  std::uint32_t checksum = 0;
  std::uint16_t method = 0;
};

std::vector<ZipMember> list_zip(std::string_view bytes) {
  auto [count, at] = find_directory(bytes);
  if (count > max_fields) {
    fail(ErrorKind::file, "it holds ", count, " files; the limit is ", max_fields);
  }
  std::vector<ZipMember> members;
  uint64_t all_packed = 0;
  for (; count > 0; --count) {
    const std::string_view entry = part(bytes, at, 46, "PK\x01\x02");
    const std::string_view name = part(bytes, at + entry.size(), load<uint16_t>(entry, 28));
    at += entry.size() + name.size();
    const std::string_view extra = part(bytes, at, load<uint16_t>(entry, 30));
    at += extra.size() + load<uint16_t>(entry, 32);

    uint64_t packed = load<uint32_t>(entry, 20);
    uint64_t size = load<uint32_t>(entry, 24);
    uint64_t start = load<uint32_t>(entry, 42);
    widen(extra, {&size, &packed, &start});
    const std::string_view local = part(bytes, start, 30, "PK\x03\x04");
    start += local.size() + load<uint16_t>(local, 26) + load<uint16_t>(local, 28);
    members.push_back({as_utf8(name), part(bytes, start, packed), size, load<uint32_t>(entry, 16),
                       load<uint16_t>(entry, 10)});
    // Members that share their bytes could unpack to any size.
    all_packed += packed;
    if (all_packed > bytes.size()) fail_damaged();
  }
  return members;
}

/// The first `bytes` of a member, or all if it has fewer. The checksum is not checked.
std::string unzip_start(const ZipMember& member, uint64_t bytes) {
  if (member.method != 0 && member.method != Z_DEFLATED) {
    fail(ErrorKind::file, in_quotes(member.name), " is compressed by method ", member.method,
         "; expected deflate, as numpy.savez_compressed uses");
  }
  if (member.method == 0) return std::string(member.packed.substr(0, bytes));
  std::string plain;
  if (!inflate_up_to(member.packed, std::min(bytes, member.size), bytes >= member.size, plain)) {
    fail_damaged();
  }
  return plain;
}

std::string unzip(const ZipMember& member) {
  std::string plain = unzip_start(member, UINT64_MAX);
  if (crc32_z(0, reinterpret_cast<const Bytef*>(plain.data()), plain.size()) != member.checksum) {
    fail_damaged();
  }
  return plain;
}

struct Array {
  std::string name;
  ZipMember member;
  /// Empty unless it is a plain array of numbers.
  Shape shape{};
  bool is_structured = false;
};

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, lower_case(name)) > 0;
}

/// Unpacks only their headers, since an archive may hold far more than the cloud.
std::vector<Array> list_arrays(std::string_view bytes, CloudMetadata& metadata) {
  std::vector<Array> arrays;
  for (const ZipMember& member : list_zip(bytes)) {
    if (!member.name.ends_with(".npy") || member.name == ".npy") {
      metadata.omitted.push_back("member " + in_quotes(member.name));
      continue;
    }
    Array array{member.name.substr(0, member.name.size() - 4), member};
    const std::string front = unzip_start(member, npy_front_bytes(unzip_start(member, 12)));
    // Archives often carry pickled settings beside the numbers.
    if (front.substr(0, 64).find("'descr': '|O'") == std::string::npos) {
      const NpyLayout layout = parse_npy_front(front);
      array.is_structured = layout.is_structured;
      if (!layout.is_structured && layout.members[0].type) array.shape = layout.shape;
    }
    arrays.push_back(std::move(array));
  }
  if (arrays.empty()) {
    fail(ErrorKind::file, "it is a ZIP archive without NumPy arrays; unpack it, or if it is a ",
         "spreadsheet, save it as CSV");
  }
  return arrays;
}

/// Null if x, y and z are arrays of their own.
const Array* find_points(const std::vector<Array>& arrays) {
  std::vector<const Array*> candidates;
  std::vector<Field> names;
  for (const Array& array : arrays) {
    names.push_back({array.name, {}});
    if (!array.is_structured && (array.shape.size() != 2 || array.shape[1] < 3)) continue;
    if (is_one_of(array.name,
                  {"points", "xyz", "positions", "pos", "coord", "coords", "vertices"})) {
      return &array;
    }
    candidates.push_back(&array);
  }
  const auto is_x = [](const Array& a) { return is_one_of(a.name, {"x"}) && a.shape.size() == 1; };
  if (std::ranges::any_of(arrays, is_x)) return nullptr;
  if (candidates.size() == 1) return candidates[0];
  fail(ErrorKind::file, "cannot tell which of its arrays holds the points: ", list_names(names),
       "; save one of shape [N, 3] under the name 'points'");
}

std::vector<std::string> field_names(const Array& array) {
  const std::int64_t columns = array.shape.size() == 2 ? array.shape[1] : 1;
  if (columns == 1) return {array.name};
  if (columns == 3 && is_one_of(array.name, {"rgb", "color", "colors", "colour", "colours"})) {
    return {"red", "green", "blue"};
  }
  if (columns == 3 && is_one_of(array.name, {"normal", "normals"})) return {"nx", "ny", "nz"};
  check_field_count(columns);
  std::vector<std::string> names;
  names.reserve(columns);
  for (std::int64_t i = 0; i < columns; ++i) names.push_back(join_text(array.name, '_', i));
  return names;
}

}  // namespace

bool is_zip(std::string_view bytes) {
  return bytes.starts_with("PK\x03\x04") || bytes.starts_with("PK\x05\x06");
}

PointCloud parse_npz(std::string_view bytes, const ReadOptions& options, Pieces* pieces) {
  auto unpacked_bytes = static_cast<double>(bytes.size());
  for (const ZipMember& member : list_zip(bytes)) unpacked_bytes += member.size;
  if (pieces != nullptr) pieces->require(unpacked_bytes, "an .npz archive");
  CloudMetadata metadata{.format = "NumPy archive"};
  const std::vector<Array> arrays = list_arrays(bytes, metadata);
  const Array* points = find_points(arrays);
  if (points == nullptr && !options.columns.empty()) {
    fail(ErrorKind::file, "it names its own fields; leave out the option 'columns'");
  }
  PointCloud cloud =
      points != nullptr ? parse_npy_cloud(unzip(points->member), options, nullptr) : PointCloud();
  std::int64_t rows = cloud.size();
  for (const Array& array : arrays) {
    if (points == nullptr && is_one_of(array.name, {"x"}) && !array.shape.empty()) {
      rows = array.shape[0];
    }
  }
  for (const Array& array : arrays) {
    if (&array == points) continue;
    if (array.shape.empty() || array.shape.size() > 2 || array.shape[0] != rows) {
      metadata.omitted.push_back("array " + in_quotes(array.name));
      continue;
    }
    const std::vector<std::string> names = field_names(array);
    const Tensor table = reshape(parse_npy_array(unzip(array.member)), {rows, std::ssize(names)});
    for (std::int64_t i = 0; i < std::ssize(names); ++i) {
      const bool is_taken = std::ranges::count(cloud.fields(), names[i], &Field::name) > 0;
      cloud.add(is_taken ? names[i] + "_array" : names[i], select(table, 1, i));
    }
  }
  const std::vector<std::string>& inner = cloud.metadata().omitted;
  metadata.omitted.insert(metadata.omitted.end(), inner.begin(), inner.end());
  cloud.metadata() = metadata;
  return cloud;
}

}  // namespace pumice::detail
