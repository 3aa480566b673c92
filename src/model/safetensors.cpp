#include "model/safetensors.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include <pumice/views.hpp>

#include "core/integer_math.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr std::size_t length_bytes = 8;
constexpr std::uint64_t max_header_bytes = 16 << 20;
constexpr std::int64_t max_int64 = std::numeric_limits<std::int64_t>::max();
constexpr std::string_view metadata_key = "__metadata__";

struct Entry {
  std::string_view name;
  DType dtype = DType::float32;
  Shape shape;
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

DType parse_element_type(const std::string& name) {
  if (name == "F32") return DType::float32;
  if (name == "F16") return DType::float16;
  if (name == "BF16") return DType::bfloat16;
  fail(ErrorKind::file, "the dtype is ", in_quotes(name), "; expected F32, F16 or BF16");
}

Entry parse_entry(std::string_view name, const Json& json) {
  Members members(json, "its entry");
  Entry entry;
  entry.name = name;
  entry.dtype = parse_element_type(members.at("dtype").text("'dtype'"));
  const Json::Array& offsets = members.at("data_offsets").array("'data_offsets'");
  if (offsets.size() != 2) fail(ErrorKind::file, "'data_offsets' must be a start and an end");
  entry.begin = offsets[0].integer("the start", 0, max_int64);
  entry.end = offsets[1].integer("the end", entry.begin, max_int64);

  std::int64_t bytes = itemsize(entry.dtype);
  bool overflows = false;
  for (const Json& size : members.at("shape").array("'shape'")) {
    entry.shape.push_back(size.integer("a size", 1, max_int64));
    overflows |= __builtin_mul_overflow(bytes, entry.shape.back(), &bytes);
  }
  if (overflows || bytes != entry.end - entry.begin) {
    fail(ErrorKind::file, "the shape ", entry.shape, " in ", entry.dtype, " does not fit its ",
         entry.end - entry.begin, " bytes");
  }
  members.refuse_unknown();
  return entry;
}

void check_coverage(std::vector<Entry>& entries, std::int64_t data_bytes) {
  std::ranges::sort(entries, {}, &Entry::begin);
  std::int64_t covered = 0;
  std::string_view previous;
  for (const Entry& entry : entries) {
    if (entry.begin < covered) {
      fail(ErrorKind::file, "tensors ", in_quotes(previous), " and ", in_quotes(entry.name),
           " overlap");
    }
    if (entry.begin > covered) {
      fail(ErrorKind::file, "there is a gap before tensor ", in_quotes(entry.name));
    }
    covered = entry.end;
    previous = entry.name;
  }
  if (covered > data_bytes) {
    fail(ErrorKind::file, "the file is truncated: its tensors need ", covered, " bytes, but only ",
         data_bytes, " follow the header");
  }
  if (covered < data_bytes) {
    fail(ErrorKind::file, "the file has ", data_bytes - covered, " bytes after its last tensor");
  }
}

}  // namespace

SafetensorsReader::SafetensorsReader(FileBytes file) : file_(std::move(file)) {
  if (file_.size == 0) fail(ErrorKind::file, "the file is empty");
  if (file_.size <= length_bytes) {
    fail(ErrorKind::file, "the file is truncated: it has only ", file_.size, " bytes");
  }
  std::uint64_t header_bytes = 0;
  std::memcpy(&header_bytes, file_.data.get(), length_bytes);
  // Other kinds of file have a brace here one time in 256, but then hardly ever so small a length.
  if (file_.data[length_bytes] != '{' || !std::in_range<std::uint32_t>(header_bytes)) {
    fail(ErrorKind::file, "not a model: expected a safetensors file, as `pumice init` writes");
  }
  if (header_bytes > max_header_bytes) {
    fail(ErrorKind::file, "the header claims ", header_bytes, " bytes; the limit is ",
         max_header_bytes);
  }
  data_start_ = length_bytes + header_bytes;
  if (data_start_ > file_.size) {
    fail(ErrorKind::file, "the file is truncated: its header needs ", data_start_,
         " bytes, but it has only ", file_.size);
  }
  header_ = parse_json(file_.view().substr(length_bytes, header_bytes), "the header");
}

const Json& SafetensorsReader::metadata() const {
  static const Json none = parse_json("{}", "the metadata");
  const Json* metadata = Members(header_, "the header").find(metadata_key);
  return metadata != nullptr ? *metadata : none;
}

NamedTensors SafetensorsReader::tensors() const {
  std::vector<Entry> entries;
  for (const auto& member : header_.object("the header")) {
    if (member.key == metadata_key) continue;
    entries.push_back(within("tensor " + in_quotes(member.key),
                             [&] { return parse_entry(member.key, member.json); }));
  }
  check_coverage(entries, static_cast<std::int64_t>(file_.size - data_start_));

  NamedTensors tensors;
  for (const Entry& entry : entries) {
    const std::size_t start = data_start_ + entry.begin;
    const int element_bytes = itemsize(entry.dtype);
    const Shape flat{(entry.end - entry.begin) / element_bytes};
    char* data = file_.data.get() + start;
    // The container does not promise alignment.
    const Tensor values = start % element_bytes == 0
                              ? Tensor::wrap(data, flat, {1}, entry.dtype, {}, file_.data, false)
                              : Tensor::from_host(data, flat, entry.dtype);
    tensors.emplace(entry.name, reshape(values, entry.shape));
  }
  return tensors;
}

FileBytes write_safetensors(const std::vector<std::pair<std::string, std::string>>& metadata,
                            const std::vector<FloatArray>& arrays) {
  std::string header = '{' + json_string(metadata_key) + ":{";
  for (const auto& [key, value] : metadata) {
    if (header.back() != '{') header += ',';
    header += json_string(key) + ':' + json_string(value);
  }
  header += '}';
  std::size_t data_bytes = 0;
  for (const FloatArray& array : arrays) {
    header += ',' + json_string(array.name) + R"(:{"dtype":"F32","shape":[)";
    for (const std::int64_t size : array.shape) {
      if (header.back() != '[') header += ',';
      header += std::to_string(size);
    }
    header += R"(],"data_offsets":[)" + std::to_string(data_bytes) + ',';
    data_bytes += array.values.size() * sizeof(float);
    header += std::to_string(data_bytes) + "]}";
  }
  header += '}';
  header.resize(round_up(header.size(), length_bytes), ' ');

  FileBytes file;
  file.size = length_bytes + header.size() + data_bytes;
  file.data.reset(new char[file.size]);
  char* cursor = file.data.get();
  const auto append = [&](const void* bytes, std::size_t count) {
    std::memcpy(cursor, bytes, count);
    cursor += count;
  };
  const std::uint64_t header_bytes = header.size();
  append(&header_bytes, length_bytes);
  append(header.data(), header.size());
  for (const FloatArray& array : arrays) {
    append(array.values.data(), array.values.size() * sizeof(float));
  }
  return file;
}

}  // namespace pumice::detail
