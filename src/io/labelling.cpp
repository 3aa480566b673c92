#include <pumice/io/labelling.hpp>

#include "core/fail.hpp"
#include "io/asprs.hpp"
#include "io/codecs.hpp"

namespace pumice {

PointCloud with_classes(const PointCloud& cloud, const Tensor& classes,
                        const std::vector<std::string>& class_names, CloudFormat format) {
  if (const detail::Codec& codec = detail::codec_of(format);
      !codec.holds(detail::Holds::any_field)) {
    detail::fail(ErrorKind::value, "with_classes: ", codec.name, " has no place for a class");
  }
  if (classes.shape() != Shape{cloud.size()} || !is_integer(classes.dtype())) {
    detail::fail(ErrorKind::value, "with_classes: expected integers of shape [", cloud.size(),
                 "], but got ", classes.dtype(), " ", classes.shape());
  }
  const std::vector<std::int64_t> indices = classes.to_vector<std::int64_t>();
  for (const std::int64_t index : indices) {
    if (index < -1 || index >= std::ssize(class_names)) {
      detail::fail(ErrorKind::index, "with_classes: found class ", index, ", but there are ",
                   class_names.size(), " names");
    }
  }
  const Tensor labels = classes.to(Device()).astype(DType::int32).contiguous();
  const detail::ClassCodes codes = detail::codes_of_names(class_names);
  if (!detail::codec_of(format).holds(detail::Holds::las_header) || !detail::has_all_codes(codes)) {
    return detail::with_field(cloud, "predicted_class", labels);
  }
  std::vector<int> written;
  for (const std::vector<int>& own : codes) written.push_back(own[0]);
  return detail::with_field(cloud, "classification",
                            detail::codes_of_labels(cloud, labels, written));
}

}  // namespace pumice
