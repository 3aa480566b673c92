#include <algorithm>

#include <liblzf/lzf.h>

#include "io/file.hpp"
#include "io/format_table.hpp"
#include "io/header_text.hpp"
#include "io/records.hpp"
#include "io/source_details.hpp"

namespace pumice::detail {
namespace {

/// A PCD field, with a column for each of its COUNT values.
struct Group {
  std::string name;
  std::vector<Tensor> columns;
};

/// The name "_" would mark padding.
std::string pcd_word(std::string_view name) { return name == "_" ? "unnamed" : header_word(name); }

/// Replaces 8-bit red, green, blue and alpha with the one field that other readers show.
void pack_colors(std::vector<Group>& groups, Encoding encoding) {
  const auto find = [&](std::string_view name) {
    return std::ranges::find(groups, name, &Group::name);
  };
  const auto is_byte = [&](std::string_view name) {
    return find(name) != groups.end() && find(name)->columns[0].dtype() == DType::uint8;
  };
  if (!is_byte("red") || !is_byte("green") || !is_byte("blue")) return;
  if (find("rgb") != groups.end() || find("rgba") != groups.end()) return;
  const bool has_alpha = is_byte("alpha");
  const Tensor red = find("red")->columns[0];
  std::string bytes;
  pack_records({find("blue")->columns[0], find("green")->columns[0], red,
                has_alpha ? find("alpha")->columns[0] : zeros(red.shape(), DType::uint8)},
               0, red.size(), bytes);
  // PCL declares `rgb` as a float, except in text, where some colours would be NaN.
  const DType dtype = has_alpha || encoding == Encoding::ascii ? DType::uint32 : DType::float32;
  *find("red") = {has_alpha ? "rgba" : "rgb",
                  {unpack_column(bytes.data(), red.size(), 4, {dtype})}};
  groups.erase(find("green"));
  groups.erase(find("blue"));
  if (has_alpha) groups.erase(find("alpha"));
}

/// Joins the columns that were one field in the input, if they are all still in a row.
std::vector<Group> group_fields(const PointCloud& cloud, const PcdDetails& details,
                                WriteWarnings& warnings) {
  const std::vector<std::string> names = header_names(cloud, pcd_word, "PCD", warnings);
  const std::vector<Field>& fields = cloud.fields();
  std::vector<Group> groups;
  for (std::size_t first = 0; first < fields.size(); first += groups.back().columns.size()) {
    groups.push_back({names[first], {in_portable_dtype(fields[first].values)}});
    const auto array = details.arrays.find(names[first]);
    if (array == details.arrays.end()) continue;
    const auto& [name, count] = array->second;
    Group whole{name, {}};
    for (std::size_t i = first; i < fields.size() && std::ssize(whole.columns) < count; ++i) {
      if (names[i] != join_text(name, '_', i - first)) break;
      if (fields[i].values.dtype() != fields[first].values.dtype()) break;
      whole.columns.push_back(in_portable_dtype(fields[i].values));
    }
    if (std::ssize(whole.columns) == count && std::ranges::count(names, name) == 0) {
      groups.back() = std::move(whole);
    }
  }
  return groups;
}

std::string field_lines(const std::vector<Group>& groups) {
  std::string names = "FIELDS";
  std::string sizes = "SIZE";
  std::string types = "TYPE";
  std::string counts = "COUNT";
  for (const auto& [name, columns] : groups) {
    const DType dtype = columns[0].dtype();
    names += " " + name;
    sizes += join_text(' ', itemsize(dtype));
    types += is_floating(dtype) ? " F" : is_unsigned(dtype) ? " U" : " I";
    counts += ' ' + std::to_string(columns.size());
  }
  return join_text(names, '\n', sizes, '\n', types, '\n', counts, '\n');
}

void write_compressed(OutputFile& file, const std::vector<Group>& groups, std::int64_t points) {
  constexpr std::size_t most_bytes = 4'000'000'000;
  std::string plain;
  std::string field;
  for (const Group& group : groups) {
    pack_records(group.columns, 0, points, field);
    plain += field;
    if (plain.size() > most_bytes) {
      fail_to_write(file.path(), "compressed PCD holds 4 GB at most; choose another encoding");
    }
  }
  // LZF adds a byte to each 32 that it cannot compress.
  std::string packed(8 + plain.size() + plain.size() / 16 + 64, '\0');
  const std::uint32_t size =
      lzf_compress(plain.data(), plain.size(), packed.data() + 8, packed.size() - 8);
  if (size == 0 && !plain.empty()) fail_to_write(file.path(), "LZF cannot compress the points");
  store(packed, 0, size);
  store<std::uint32_t>(packed, 4, plain.size());
  file.write({packed.data(), 8 + std::size_t{size}});
}

}  // namespace

void write_pcd(const PointCloud& cloud, CloudOutput& output) {
  auto& [file, codec, encoding, total_points, written_points, warnings] = output;
  const SourceDetails* source = cloud.metadata().details.get();
  const bool is_from_pcd = source != nullptr && source->pcd;
  PcdDetails details = is_from_pcd ? *source->pcd : PcdDetails();
  if (!is_from_pcd || details_in_step(cloud, total_points) == nullptr) {
    details.width = total_points;
    details.height = 1;
  }
  std::vector<Group> groups = group_fields(cloud, details, warnings);
  pack_colors(groups, encoding);

  const char* data = encoding == Encoding::ascii        ? "ascii"
                     : encoding == Encoding::compressed ? "binary_compressed"
                                                        : "binary";
  const std::string header = join_text(
      "# .PCD v0.7 - Point Cloud Data file format\n", comment_lines(cloud, "# ", warnings),
      "VERSION 0.7\n", field_lines(groups), "WIDTH ", std::to_string(details.width), "\nHEIGHT ",
      std::to_string(details.height), "\nVIEWPOINT ", details.viewpoint, "\nPOINTS ",
      std::to_string(total_points), "\nDATA ", data, "\n");
  if (written_points == 0) file.write(header);
  if (encoding == Encoding::compressed) {
    write_compressed(file, groups, cloud.size());
    return;
  }
  std::vector<Tensor> columns;
  for (const Group& group : groups) {
    columns.insert(columns.end(), group.columns.begin(), group.columns.end());
  }
  if (encoding == Encoding::ascii) {
    write_text_rows(file, columns, ' ');
  } else {
    write_records(file, columns);
  }
}

}  // namespace pumice::detail
