#include "model/safetensors.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>

#include <pumice/views.hpp>

#include "core/integer_math.hpp"
#include "core/layout.hpp"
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

struct ElementType {
  std::string_view name;
  DType dtype;
};

constexpr auto element_types = std::to_array<ElementType>(
    {{"F32", DType::float32}, {"F16", DType::float16}, {"BF16", DType::bfloat16}});

template <class Key>
const ElementType& element_type(const Key& key, Key ElementType::* member) {
  const auto* found = std::ranges::find(element_types, key, member);
  if (found != element_types.end()) return *found;
  fail(ErrorKind::file, "the dtype is ", in_quotes(join_text(key)), "; expected F32, F16 or BF16");
}

Entry parse_entry(std::string_view name, const Json& json) {
  Attributes members(json, "its entry");
  Entry entry;
  entry.name = name;
  const std::string_view type = as_text(members.at("dtype"), "'dtype'");
  entry.dtype = element_type(type, &ElementType::name).dtype;
  const std::vector<Json>& offsets = as_list(members.at("data_offsets"), "'data_offsets'");
  if (offsets.size() != 2) fail(ErrorKind::file, "'data_offsets' must be a start and an end");
  entry.begin = as_integer(offsets[0], "the start", 0, max_int64);
  entry.end = as_integer(offsets[1], "the end", entry.begin, max_int64);

  std::int64_t bytes = itemsize(entry.dtype);
  bool overflows = false;
  for (const Json& size : as_list(members.at("shape"), "'shape'")) {
    entry.shape.push_back(as_integer(size, "a size", 1, max_int64));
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
  static const Json none = Json::object();
  const Json* metadata = Attributes(header_, "the header").find(metadata_key);
  return metadata != nullptr ? *metadata : none;
}

graph::Parameters SafetensorsReader::tensors() const {
  std::vector<Entry> entries;
  for (const auto& member : header_.items()) {
    if (member.key() == metadata_key) continue;
    entries.push_back(within("tensor " + in_quotes(member.key()),
                             [&] { return parse_entry(member.key(), member.value()); }));
  }
  check_coverage(entries, static_cast<std::int64_t>(file_.size - data_start_));

  graph::Parameters tensors;
  for (const Entry& entry : entries) {
    const std::size_t start = data_start_ + entry.begin;
    const int element_bytes = itemsize(entry.dtype);
    const Shape flat{(entry.end - entry.begin) / element_bytes};
    char* data = file_.data.get() + start;
    // The container does not promise alignment.
    const Tensor values = start % element_bytes == 0
                              ? Tensor::wrap(data, flat, {1}, entry.dtype, {}, file_.data, false)
                              : Tensor::from_host(data, flat, entry.dtype);
    tensors.emplace(entry.name,
                    graph::Parameter{.shape = entry.shape, .stored = reshape(values, entry.shape)});
  }
  return tensors;
}

FileBytes write_safetensors(const NamedTexts& metadata, NamedTensors tensors) {
  using OrderedJson = nlohmann::ordered_json;
  // The widest elements go first, so that every tensor is aligned.
  std::ranges::stable_sort(tensors, std::greater(),
                           [](const auto& named) { return itemsize(named.second.dtype()); });
  // Appending skips the search that adding by key would make.
  OrderedJson::object_t entries;
  entries.emplace_back(metadata_key, OrderedJson::object_t(metadata.begin(), metadata.end()));
  std::int64_t end = 0;
  for (const auto& [name, tensor] : tensors) {
    const std::int64_t start = std::exchange(end, end + tensor.size() * itemsize(tensor.dtype()));
    entries.emplace_back(
        name, OrderedJson{{"dtype", element_type(tensor.dtype(), &ElementType::dtype).name},
                          {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
                          {"data_offsets", {start, end}}});
  }
  std::string header = OrderedJson(std::move(entries)).dump();
  header.resize(round_up(header.size(), length_bytes), ' ');

  const std::uint64_t header_bytes = header.size();
  const std::size_t size = length_bytes + header_bytes + end;
  FileBytes file{std::shared_ptr<char[]>(new char[size]), size};
  std::memcpy(file.data.get(), &header_bytes, length_bytes);
  char* cursor = std::ranges::copy(header, file.data.get() + length_bytes).out;
  for (const auto& [name, tensor] : tensors) {
    Tensor::wrap(cursor, tensor.shape(), row_major_strides(tensor.shape()), tensor.dtype())
        .assign(tensor);
    cursor += tensor.size() * itemsize(tensor.dtype());
  }
  return file;
}

}  // namespace pumice::detail
