#include "survey/labeller.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "io/asprs.hpp"
#include "io/exclusions.hpp"
#include "io/source_details.hpp"
#include "io/text.hpp"
#include "model/model_file.hpp"

namespace pumice::detail {
namespace {

constexpr const char* code_field = "classification";
constexpr const char* confidence_field = "confidence";
constexpr Color uncertain_color = 0xc4c4c4;

void check_code(int code, std::string_view owner) {
  if (code >= 0 && code <= max_class_code) return;
  fail(ErrorKind::value, owner, " has the code ", code, "; expected one from 0 to ",
       max_class_code);
}

/// The field of this name in any letter case, or null.
const Field* find_in_any_case(const PointCloud& cloud, const std::string& name) {
  const Field* field = cloud.find(name);
  return field != nullptr && lower_case(field->name) == lower_case(name) ? field : nullptr;
}

PointCloud with_values(const PointCloud& cloud, const std::string& name, const Tensor& values) {
  const Field* earlier = find_in_any_case(cloud, name);
  return with_field(cloud, earlier != nullptr ? earlier->name : name, values);
}

}  // namespace

ClassCodes class_codes(const Model& model, const NamedCodes& given) {
  const std::vector<std::string>& names = model.class_names();
  const ClassCodes& stated = file_of(model).class_codes;
  ClassCodes codes = stated.empty() ? codes_of_names(names) : stated;
  // A code that is given to one class no longer counts for another.
  for (const auto& [name, own] : given) {
    for (std::vector<int>& other : codes) {
      if (other.empty()) continue;
      const auto is_taken = [&own = own](int code) { return std::ranges::count(own, code) > 0; };
      other.erase(std::remove_if(other.begin() + 1, other.end(), is_taken), other.end());
    }
  }
  for (const auto& [name, own] : given) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
      std::string known;
      for (const std::string& other : names) known += (known.empty() ? "" : ", ") + other;
      fail(ErrorKind::value, "the model has no class ", in_quotes(name), "; its classes are ",
           in_quotes(known, 400));
    }
    if (own.empty()) fail(ErrorKind::value, "the class ", in_quotes(name), " was given no code");
    codes[found - names.begin()] = own;
  }
  return codes;
}

std::vector<Color> class_colors(const ClassCodes& codes) {
  std::vector<Color> colors;
  if (has_all_codes(codes)) {
    for (const std::vector<int>& own : codes) colors.push_back(asprs_color(own[0]));
    if (std::set(colors.begin(), colors.end()).size() == colors.size()) return colors;
  }
  colors.resize(codes.size());
  for (std::int64_t i = 0; i < std::ssize(colors); ++i) colors[i] = class_color(i);
  return colors;
}

Labeller::Labeller(const Model& model, const ClassOptions& options, CloudFormat format)
    : options_(options), names_(model.class_names()) {
  if (std::isnan(options.min_confidence) || options.min_confidence < 0 ||
      options.min_confidence > 1) {
    fail(ErrorKind::value, "the least confidence is ", options.min_confidence,
         "; expected a probability from 0 to 1");
  }
  for (const int code : options.keep) check_code(code, "a class to keep");
  const ClassCodes codes = class_codes(model, options.codes);
  choose_field(codes, format);
  colors_ = class_colors(codes);
  for (int i = 0; i < std::ssize(names_); ++i) {
    values_.push_back(writes_codes_ ? codes[i][0] : i);
    if (writes_codes_) check_code(values_[i], "the class " + in_quotes(names_[i]));
  }
  values_.push_back(writes_codes_ ? unclassified_code : -1);
  colors_.push_back(uncertain_color);
  for (const int code : options.keep) {
    values_.push_back(writes_codes_ ? code : -1);
    colors_.push_back(asprs_color(code));
  }
  counts_.resize(values_.size() + 1);
}

void Labeller::choose_field(const ClassCodes& codes, CloudFormat format) {
  const Codec& codec = codec_of(format);
  if (codec.holds(Holds::scores)) return;
  is_las_ = codec.holds(Holds::las_header);
  writes_codes_ = has_all_codes(codes) && (is_las_ || !options_.field.empty());
  field_ = !options_.field.empty() ? options_.field
           : writes_codes_         ? code_field
                                   : "predicted_class";
  const std::string name = lower_case(field_);
  if (name == "x" || name == "y" || name == "z" ||
      (name == confidence_field && options_.confidence)) {
    fail(ErrorKind::value, "the field ", in_quotes(field_),
         " cannot take the classes, since it holds something else; choose another name");
  }
  if (writes_codes_ || (options_.codes.empty() && name != code_field)) return;
  for (std::size_t i = 0; i < codes.size(); ++i) {
    if (!codes[i].empty()) continue;
    fail(ErrorKind::value, "the class ", in_quotes(names_[i]),
         " has no code to write; give it one in the option 'classes'");
  }
  fail(ErrorKind::value, "the option 'classes' gives codes, but ", codec.name,
       " output gets indices; name a field for the codes in the option 'field'");
}

Wanted Labeller::wanted() const {
  return options_.confidence || options_.min_confidence > 0 ? Wanted::confidence : Wanted::classes;
}

void Labeller::inspect(const PointCloud& piece) {
  if (field_.empty()) return;
  constexpr int max_legacy_code = 31;
  const bool is_standard = lower_case(field_) == code_field;
  const SourceDetails* details = piece.metadata().details.get();
  if (is_las_ && is_standard && details != nullptr && details->las &&
      details->las->point_format < 6) {
    for (std::size_t i = 0; i < names_.size(); ++i) {
      if (values_[i] <= max_legacy_code) continue;
      fail(ErrorKind::value, "the class ", in_quotes(names_[i]), " has the code ", values_[i],
           ", but LAS point format ", details->las->point_format, " holds none above ",
           max_legacy_code, "; give it another in the option 'classes', or set the option 'field'");
    }
  }
  lacks_classes_ = !options_.keep.empty() && find_asprs_classes(piece) == nullptr;
  replaces_confidence_ =
      options_.confidence && find_in_any_case(piece, confidence_field) != nullptr;
  if (replaces_classes_ || find_in_any_case(piece, field_) == nullptr) return;
  replaces_classes_ = !is_standard || loses_classes(piece);
}

// The codes 0 and 1 both mean that a point has no class, and an excluded point keeps its own.
bool Labeller::loses_classes(const PointCloud& piece) const {
  const std::vector<float> codes = piece.at(code_field).to_vector<float>();
  const std::vector<Exclusion> exclusions = find_exclusions(piece);
  for (std::size_t point = 0; point < codes.size(); ++point) {
    if (codes[point] > unclassified_code && exclusions[point] == Exclusion::none &&
        std::ranges::count(options_.keep, codes[point]) == 0) {
      return true;
    }
  }
  return false;
}

Tensor Labeller::label(const ScoredPiece& piece) {
  if (piece.first_row == 0) std::ranges::fill(counts_, 0);
  Tensor labels = empty({piece.points.size()}, DType::int32);
  labels.assign(piece.classes);
  const std::span label(labels.data<std::int32_t>(), labels.size());
  if (options_.min_confidence > 0) {
    // Both are float32, as they are for whoever compares the written field with this limit.
    const auto least = static_cast<float>(options_.min_confidence);
    const auto* confidence = piece.confidence.data<float>();
    for (std::size_t point = 0; point < label.size(); ++point) {
      if (label[point] >= 0 && !(confidence[point] >= least)) label[point] = uncertain_label();
    }
  }
  if (const Field* field = find_asprs_classes(piece.points);
      field != nullptr && !options_.keep.empty()) {
    const std::vector<float> given = field->values.to_vector<float>();
    for (std::size_t point = 0; point < label.size(); ++point) {
      const auto kept = std::ranges::find(options_.keep, given[point]);
      if (kept == options_.keep.end()) continue;
      label[point] = uncertain_label() + 1 + static_cast<int>(kept - options_.keep.begin());
    }
  }
  count(labels);
  return labels;
}

void Labeller::count(const Tensor& labels) {
  for (const int label : std::span(labels.data<std::int32_t>(), labels.size()))
    ++counts_[label + 1];
}

PointCloud Labeller::with_labels(const ScoredPiece& piece, const Tensor& labels) const {
  const std::int64_t points = piece.points.size();
  Tensor values;
  if (writes_codes_) {
    values = codes_of_labels(piece.points, labels, values_);
  } else {
    values = empty({points}, DType::int32);
    std::ranges::transform(std::span(labels.data<std::int32_t>(), points),
                           values.data<std::int32_t>(),
                           [&](int label) { return label < 0 ? -1 : values_[label]; });
  }
  PointCloud result = with_values(piece.points, field_, values);
  if (!options_.confidence) return result;
  const Tensor confidence = empty({points});
  std::ranges::transform(std::span(piece.confidence.data<float>(), points),
                         confidence.data<float>(), [](float p) { return std::isnan(p) ? 0 : p; });
  return with_values(result, confidence_field, confidence);
}

Color Labeller::color_of(int label) const { return label < 0 ? no_class_color : colors_[label]; }

std::vector<LegendEntry> Labeller::legend() const {
  std::vector<LegendEntry> legend;
  for (int label = 0; label < std::ssize(values_); ++label) {
    std::string text = label < uncertain_label() ? names_[label] : "unclassified";
    if (label > uncertain_label()) {
      const int code = options_.keep[label - uncertain_label() - 1];
      const std::string_view name = asprs_name(code);
      text = join_text(name.empty() ? "class" : name, " (", code, ", kept)");
    } else if (writes_codes_) {
      text += join_text(" (", values_[label], ')');
    }
    legend.push_back({text, colors_[label], count_of(label)});
  }
  legend.push_back({"left out", no_class_color, count_of(-1)});
  add_shares(legend);
  return legend;
}

void Labeller::add_to(FileReport& report) const {
  report.class_field = field_;
  for (int label = 0; label < uncertain_label(); ++label) {
    report.class_counts.push_back(count_of(label));
    report.class_codes.push_back(values_[label]);
  }
  report.uncertain_points = count_of(uncertain_label());
  for (int label = uncertain_label() + 1; label < std::ssize(values_); ++label) {
    report.kept_points += count_of(label);
  }
  std::vector<std::string>& warnings = report.warnings;
  if (report.noise_points > 0 && writes_codes_ &&
      std::ranges::any_of(report.class_codes, is_noise)) {
    warnings.push_back(join_text(report.noise_points, " point(s) are marked as noise, and were ",
                                 "left out; if an earlier run marked them, run the model on the ",
                                 "original file"));
  }
  if (lacks_classes_) warnings.emplace_back("kept no class: the input has no 'classification'");
  if (replaces_classes_) {
    warnings.push_back("the predicted classes replace the input's " + in_quotes(field_));
  }
  if (replaces_confidence_) warnings.emplace_back("replaced the input's 'confidence'");
}

}  // namespace pumice::detail
