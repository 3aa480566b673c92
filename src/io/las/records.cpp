// A cloud that came from LAS keeps its version, point format, scaling and records. Any other gets
// LAS 1.4. A field that no standard dimension holds goes into extra bytes.

#include "io/las/records.hpp"

#include <algorithm>
#include <limits>
#include <tuple>

#include "io/fields.hpp"
#include "io/parallel.hpp"
#include "io/records.hpp"
#include "io/source_details.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

bool is_brightness(std::string_view name) {
  return name == "intensity" || name == "red" || name == "green" || name == "blue" || name == "nir";
}

std::string without_underscores(std::string_view name) {
  std::string plain = lower_case(name);
  std::erase(plain, '_');
  return plain;
}

/// The least and the greatest value that is not NaN. If there is none, the first is the greater.
template <class T>
std::pair<T, T> value_range(const Tensor& column) {
  using Limits = std::numeric_limits<T>;
  constexpr auto none = Limits::has_infinity
                            ? std::pair<T, T>(Limits::infinity(), -Limits::infinity())
                            : std::pair<T, T>(Limits::max(), Limits::min());
  const auto range_of_block = [none, values = column.data<T>(), stride = column.strides()[0]](
                                  std::int64_t begin, std::int64_t end) {
    auto [low, high] = none;
    for (std::int64_t row = begin; row < end; ++row) {
      low = std::min(low, values[row * stride]);
      high = std::max(high, values[row * stride]);
    }
    return std::pair(low, high);
  };
  std::pair<T, T> range = none;
  for (const auto& [low, high] : map_blocks(column.size(), range_of_block)) {
    range = {std::min(range.first, low), std::max(range.second, high)};
  }
  return range;
}

/// `numbers` are below 16.
void count_returns(std::span<const std::uint8_t> numbers, LasSummary& summary) {
  const auto count_block = [&](std::int64_t begin, std::int64_t end) {
    std::array<std::uint32_t, 16> counts{};
    for (std::int64_t row = begin; row < end; ++row) ++counts[numbers[row]];
    return counts;
  };
  for (const auto& counts : map_blocks(std::ssize(numbers), count_block)) {
    for (std::size_t i = 1; i < counts.size(); ++i) summary.points_by_return[i - 1] += counts[i];
  }
}

/// Gives each field a place in the record.
class RecordPlan {
 public:
  RecordPlan(const PointCloud& cloud, bool is_from_las, LasChoices& choices, LasRecords& records)
      : cloud_(cloud),
        choices_(choices),
        records_(records),
        header_(records.header),
        unplaced_rows_(rows_without_position(cloud)) {
    records.points_without_position = std::ssize(unplaced_rows_);
    const std::vector<LasExtra> extras =
        is_from_las ? extra_dimensions(header_) : std::vector<LasExtra>();
    add_positions(is_from_las);
    const std::vector<LasDimension> standard = standard_dimensions(header_);
    for (const LasDimension& dimension : standard) {
      standard_names_.insert(without_underscores(dimension.name));
    }
    for (const LasDimension& dimension : std::span(standard).subspan(3)) add_standard(dimension);
    for (const LasExtra& extra : extras) keep_extra(extra);
    for (const Field& field : cloud.fields()) {
      if (!placed_.contains(&field)) add_extra(field);
    }
    finish();
  }

 private:
  void add_positions(bool keeps_scaling) {
    for (int axis = 0; axis < 3; ++axis) {
      const Field* field = cloud_.find(std::array{"x", "y", "z"}[axis]);
      const LasDimension::Scaling given{header_.scale[axis], header_.offset[axis]};
      if (std::ssize(choices_.axes) == axis) {
        choices_.axes.emplace_back(keeps_scaling ? std::optional(given) : std::nullopt);
      }
      AxisCoder& coder = choices_.axes[axis];
      const Tensor stored = coder.encode(field->values);
      coder.add_warnings(field->name, records_.warnings);
      header_.scale[axis] = coder.scaling().scale;
      header_.offset[axis] = coder.scaling().offset;
      records_.columns.push_back(stored);
      placed_.insert(field);
      if (cloud_.size() == 0) continue;
      const auto [low, high] = value_range<std::int32_t>(stored);
      const auto ends = std::minmax({low * header_.scale[axis], high * header_.scale[axis]});
      records_.summary.low[axis] = ends.first + header_.offset[axis];
      records_.summary.high[axis] = ends.second + header_.offset[axis];
    }
  }

  const Field* find_for(const std::string& name) const {
    const Field* found = cloud_.find(name);
    for (const Field& field : cloud_.fields()) {
      if (found == nullptr && without_underscores(field.name) == without_underscores(name)) {
        found = &field;
      }
    }
    // A model's or a data set's labels are not ASPRS codes.
    if (found != nullptr && lower_case(found->name).ends_with("label")) return nullptr;
    return found;
  }

  /// Records a dimension that cannot hold one piece's values, and then refuses every piece's.
  static std::optional<Tensor> unless_misfit(std::set<std::string>& misfits,
                                             const std::string& name,
                                             std::optional<Tensor> values) {
    if (!values) misfits.insert(name);
    return misfits.contains(name) ? std::nullopt : std::move(values);
  }

  std::optional<Tensor> exact_values(const Field& field, const LasDimension& dimension) {
    return unless_misfit(choices_.inexact, dimension.name, stored_values(field.values, dimension));
  }

  Tensor standard_values(const LasDimension& dimension) {
    const Field* field = find_for(dimension.name);
    if (field == nullptr) {
      const bool is_count =
          dimension.name == "return_number" || dimension.name == "number_of_returns";
      const Tensor values = empty({cloud_.size()}, dimension.dtype);
      values.assign(Tensor::from_vector<int>({is_count ? 1 : 0}, {1}));
      return values;
    }
    const std::optional<Tensor> exact = exact_values(*field, dimension);
    if (exact) placed_.insert(field);
    if (is_brightness(dimension.name) && field->values.dtype() != DType::uint16) {
      if (const auto stretched = stretch(*field, dimension.name, exact.has_value()))
        return *stretched;
    }
    return exact ? *exact : zeros({cloud_.size()}, dimension.dtype);
  }

  /// Models divide uint16 by 65535 and uint8 by 255, and take other types as they are. This gives
  /// the uint16 values that they see alike, or warns if there are none.
  std::optional<Tensor> stretch(const Field& field, const std::string& name, bool fits) {
    auto stretched = unless_misfit(choices_.unstretched, name, stretched_values(field.values));
    if (!choices_.lit.contains(name) && has_nonzero(field.values)) choices_.lit.insert(name);
    if (!choices_.lit.contains(name)) return stretched;
    if (stretched) {
      stretched_.push_back(field);
    } else if (name != "nir") {
      records_.warnings.push_back(
          join_text(fits ? "stored " : "could not store ", in_quotes(field.name), ", which is ",
                    field.values.dtype(), ", as LAS's uint16 ", name,
                    fits ? ", so models will divide it by 65535" : ", so models will see zeros",
                    "; .ply keeps it as it is"));
    }
    return stretched;
  }

  void add_standard(const LasDimension& dimension) {
    const Tensor values = standard_values(dimension);
    if (dimension.name == "gps_time") {
      std::tie(records_.summary.first_time, records_.summary.last_time) =
          value_range<double>(values);
    }
    if (dimension.bits == 0) {
      records_.columns.push_back(values);
      return;
    }
    if (next_bit_ == 0) records_.columns.push_back(zeros({cloud_.size()}, DType::uint8));
    const std::span<const std::uint8_t> parts(values.data<std::uint8_t>(), cloud_.size());
    auto* bytes = records_.columns.back().data<std::uint8_t>();
    const int shift = next_bit_;
    launch_on_cpu(cloud_.size(), [=](std::int64_t row) { bytes[row] |= parts[row] << shift; }, 1);
    if (dimension.name == "withheld") {
      for (const std::int64_t row : unplaced_rows_) bytes[row] |= 1 << shift;
    }
    next_bit_ = (shift + dimension.bits) % 8;
    if (dimension.name == "return_number") count_returns(parts, records_.summary);
  }

  /// Keeps the input's own description, if its fields are all still there and still fit it.
  void keep_extra(const LasExtra& extra) {
    if (extra.descriptor.empty() || is_full()) return;
    std::vector<const Field*> fields;
    std::vector<Tensor> columns;
    for (const LasDimension& dimension : extra.dimensions) {
      const Field* field = unplaced_field(dimension.name);
      if (field == nullptr) return;
      const Field* stored = unplaced_field(dimension.stored_name);
      const bool has_stored = stored != nullptr && stored->values.dtype() == dimension.dtype;
      const std::optional<Tensor> values =
          has_stored ? unless_misfit(choices_.inexact, dimension.name,
                                     stored_values(field->values, dimension, stored->values))
                     : exact_values(*field, dimension);
      if (!values) return;
      fields.push_back(field);
      if (has_stored) fields.push_back(stored);
      columns.push_back(*values);
    }
    for (const Field* field : fields) {
      placed_.insert(field);
      taken_names_.insert(field->name);
    }
    records_.columns.insert(records_.columns.end(), columns.begin(), columns.end());
    descriptors_ += descriptor_to_write(extra);
  }

  const Field* unplaced_field(const std::string& name) const {
    if (name.empty()) return nullptr;
    const auto field = std::ranges::find(cloud_.fields(), name, &Field::name);
    return field == cloud_.fields().end() || placed_.contains(&*field) ? nullptr : &*field;
  }

  bool is_full() const { return descriptors_.size() + las_descriptor_bytes > UINT16_MAX; }

  std::string extra_name(const std::string& wanted) {
    const auto cut = [](std::string name, std::size_t size) {
      while (name.size() > size && (name[size] & 0xc0) == 0x80 && size > 0) --size;
      name.resize(std::min(name.size(), size));
      std::ranges::replace(name, '\0', '_');
      return name;
    };
    // PDAL takes an extra field for the standard one of a like name, and opens no file in which a
    // name starts with anything but a letter.
    const char initial = lower_case(wanted.substr(0, 1))[0];
    std::string base = wanted;
    if (taken_names_.contains(wanted) || standard_names_.contains(without_underscores(wanted))) {
      base = "original_" + wanted;
    } else if (initial < 'a' || initial > 'z') {
      base = "extra_" + wanted;
    }
    std::string name = cut(base, las_name_bytes);
    for (int copy = 2; !taken_names_.insert(name).second; ++copy) {
      name = join_text(cut(base, las_name_bytes - 5), '_', copy);
    }
    return name;
  }

  void add_extra(const Field& field) {
    if (is_full()) {
      left_out_.push_back(field);
      return;
    }
    const std::string name = extra_name(field.name);
    if (name != field.name) {
      records_.warnings.push_back(join_text("moved ", in_quotes(field.name), " to the extra field ",
                                            in_quotes(name),
                                            ", since LAS cannot hold it under its own name"));
    }
    records_.columns.push_back(in_portable_dtype(field.values));
    descriptors_ += extra_descriptor(name, records_.columns.back().dtype());
  }

  void finish() {
    if (!stretched_.empty()) {
      records_.warnings.push_back("scaled " + list_names(stretched_) +
                                  " to LAS's range of 0 to 65535");
    }
    if (!left_out_.empty()) {
      records_.warnings.push_back("left out " + list_names(left_out_) +
                                  ": LAS holds 341 extra fields at most");
    }
    header_.points = cloud_.size();
    header_.record_bytes = 0;
    for (const Tensor& column : records_.columns) header_.record_bytes += itemsize(column.dtype());
    auto& records = header_.records;
    // Other readers look for the description only among the records that precede the points.
    std::erase_if(records, [](const LasRecord& r) { return r.is_extra_bytes() && r.is_extended; });
    const auto described = std::ranges::find_if(records, &LasRecord::is_extra_bytes);
    if (described == records.end()) {
      if (!descriptors_.empty()) records.push_back(LasRecord::make("LASF_Spec", 4, descriptors_));
    } else if (descriptors_.empty()) {
      records.erase(described);
    } else {
      described->payload = descriptors_;
    }
  }

  const PointCloud& cloud_;
  LasChoices& choices_;
  LasRecords& records_;
  LasHeader& header_;
  std::vector<std::int64_t> unplaced_rows_;
  int next_bit_ = 0;
  std::string descriptors_;
  std::set<const Field*> placed_;
  /// Starts with names that other readers give to parts of a record.
  std::set<std::string> taken_names_{"bit_fields", "classification_flags"};
  /// In lower case and without underscores. Starts with those that only PDAL uses.
  std::set<std::string> standard_names_{"scanchannel"};
  std::vector<Field> stretched_;
  std::vector<Field> left_out_;
};

int point_format_for(const PointCloud& cloud) {
  const auto has = [&](const char* name) { return cloud.find(name) != nullptr; };
  if (!has("red") || !has("green") || !has("blue")) return 6;
  return has("nir") ? 8 : 7;
}

}  // namespace

std::int64_t LasChoices::revision() const {
  std::int64_t revision = std::ssize(inexact) + std::ssize(unstretched);
  for (const AxisCoder& axis : axes) revision += axis.revision();
  return revision;
}

LasRecords make_las_records(const PointCloud& cloud, bool compress, LasChoices& choices) {
  const SourceDetails* details = cloud.metadata().details.get();
  const bool is_from_las = details != nullptr && details->las;
  LasRecords records{is_from_las ? *details->las : new_las_header()};
  if (!is_from_las) {
    records.header.point_format = point_format_for(cloud);
    set_creation_date(records.header);
  }
  std::erase_if(records.header.records, std::mem_fn(&LasRecord::is_copc));
  records.header.is_compressed = compress;
  const RecordPlan plan(cloud, is_from_las, choices, records);
  return records;
}

}  // namespace pumice::detail
