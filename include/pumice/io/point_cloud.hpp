#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include <pumice/export.hpp>
#include <pumice/tensor.hpp>

namespace pumice {
namespace detail {
struct SourceDetails;
}

/// One value for each point of a cloud.
struct Field {
  std::string name;
  /// [points], in host memory, in any dtype and with any stride.
  Tensor values;
};

enum class CoordinateUnit : std::uint8_t {
  unknown,
  metre,
  foot,
  degree,
  millimetre,
  centimetre,
  other_length,
};

/// What a file says about a cloud, besides its points.
struct CloudMetadata {
  /// The format that it was read from, in words. Empty for a cloud made in memory.
  std::string format{};
  std::vector<std::string> comments{};
  /// Parts of that file that the cloud does not hold, in words, such as "text column 'name'".
  std::vector<std::string> omitted{};
  /// Doubts about that file, one line each: show them to the user.
  std::vector<std::string> warnings{};
  /// WKT or "EPSG:N", if the file gives one. Changing it changes no file.
  std::string coordinate_system{};
  CoordinateUnit horizontal_unit = CoordinateUnit::unknown;
  CoordinateUnit vertical_unit = CoordinateUnit::unknown;
  /// What only the file's own format can write again: a LAS header and its records, PLY faces, a
  /// PCD grid. Faces and grids refer to points by position, so reset this after reordering them.
  std::shared_ptr<const detail::SourceDetails> details{};
  /// The units' lengths, which tell one `foot` or `other_length` from another. For other units they
  /// are not used, and a foot of 0 is the international one.
  double horizontal_unit_metres = 0;
  double vertical_unit_metres = 0;
};

/// Points in host memory, as an ordered list of named fields of one length. Each field keeps its
/// own dtype. Copies share the values, as copies of a Tensor do.
class PUMICE_API PointCloud {
 public:
  /// No points and no fields.
  PointCloud() = default;

  /// Views the columns of `points`, [points, 3 or more], as x, y, z, intensity, column_4, column_5
  /// and so on. An array on another device is copied to the host.
  static PointCloud from_array(const Tensor& points);

  /// The number of points.
  std::int64_t size() const { return fields_.empty() ? 0 : fields_[0].values.size(); }
  const std::vector<Field>& fields() const { return fields_; }

  /// Appends a field, whose name must be new. `values` is [points]; the first field sets the count.
  void add(std::string name, const Tensor& values);

  /// The field of that name; else of that name in another letter case; else of a usual alias, such
  /// as `reflectance` or `scalar_Intensity` for `intensity`; else null. `add` invalidates it.
  const Field* find(std::string_view name) const;
  /// The values of the field that `find` gives, or an error that lists the fields.
  const Tensor& at(std::string_view name) const;

  /// A new [points, 3] array of x, y and z: float32 if that holds their dtypes exactly, else
  /// float64. An error if one is missing.
  Tensor positions() const;

  const CloudMetadata& metadata() const { return metadata_; }
  CloudMetadata& metadata() { return metadata_; }

 private:
  std::vector<Field> fields_;
  /// The fields' names, so that `add` need not search them.
  std::unordered_set<std::string> names_;
  CloudMetadata metadata_;
};

}  // namespace pumice
