// Finds what each file of a survey needs from the others.

#include <map>
#include <memory>
#include <set>

#include "io/file.hpp"
#include "survey/footprint.hpp"
#include "survey/resume.hpp"

namespace pumice::detail {
namespace {

namespace fs = std::filesystem;

/// A number for each file's system. A file that states none gets the others', if they agree.
std::vector<std::size_t> number_systems(const std::vector<Footprint>& footprints,
                                        std::string Footprint::* system) {
  std::map<std::string_view, std::size_t> known{{"", 0}};
  std::vector<std::size_t> numbers;
  numbers.reserve(footprints.size());
  for (const Footprint& footprint : footprints) {
    numbers.push_back(known.try_emplace(footprint.*system, known.size()).first->second);
  }
  if (known.size() <= 2) std::ranges::fill(numbers, 0);
  return numbers;
}

class MarginPlan {
 public:
  MarginPlan(const Model& model, std::vector<fs::path> inputs, std::vector<Footprint> footprints)
      : field_(file_of(model).graph),
        inputs_(std::move(inputs)),
        footprints_(std::move(footprints)),
        horizontal_(number_systems(footprints_, &Footprint::horizontal_system)),
        vertical_(number_systems(footprints_, &Footprint::vertical_system)) {
    for (std::size_t file = 0; file < footprints_.size(); ++file) {
      const std::vector<CellExtent>& boxes = footprints_[file].boxes;
      for (std::size_t i = 0; i < boxes.size(); ++i)
        clusters_.push_back({box_of(boxes[i]), file, i});
    }
    std::ranges::stable_sort(clusters_, {}, start_of);
    std::int64_t reach = -Box::far;
    for (Cluster& cluster : clusters_) cluster.reach = reach = std::max(reach, cluster.box.high[0]);
  }

  Margin margin_of(std::size_t file) const {
    Margin margin{.input_identity = footprints_.at(file).identity};
    std::optional<std::size_t> foreign;
    std::optional<std::size_t> stating;
    std::string identities;
    for (const auto& [other, need] : find_needs(file)) {
      if (horizontal_[other] != horizontal_[file] || vertical_[other] != vertical_[file]) {
        foreign = other;
        continue;
      }
      const Footprint& footprint = footprints_[other];
      if (!footprint.horizontal_system.empty()) stating = other;
      identities += footprint.identity + ',';
      // Reading a file also gives the stray points that are needed from it.
      if (need.must_read) {
        margin.files.push_back(inputs_[other]);
        margin.boxes.push_back(extent_of(need.box));
        continue;
      }
      for (const std::size_t cluster : need.clusters) {
        const std::vector<double>& points = footprint.points[cluster];
        margin.points.insert(margin.points.end(), points.begin(), points.end());
      }
    }
    margin.checksum = checksum_of(identities);
    if (foreign) {
      margin.warnings.push_back("took no margin from " + quoted_path(inputs_[*foreign]) +
                                ", which does not state the same coordinate system");
    }
    if (stating && footprints_[file].horizontal_system.empty()) {
      margin.warnings.push_back("it states no coordinate system, and is taken to have that of " +
                                quoted_path(inputs_[*stating]));
    }
    return margin;
  }

 private:
  struct Cluster {
    Box box;
    std::size_t file = 0;
    /// Its place in that file's footprint.
    std::size_t index = 0;
    /// The highest voxel on the first axis, of this cluster and all that come before it.
    std::int64_t reach = 0;
  };

  /// What one file needs from another.
  struct Need {
    Box box;
    std::set<std::size_t> clusters;
    bool must_read = false;
  };

  static std::int64_t start_of(const Cluster& cluster) { return cluster.box.low[0]; }

  std::map<std::size_t, Need> find_needs(std::size_t file) const {
    std::map<std::size_t, Need> needs;
    for (const CellExtent& own : footprints_[file].boxes) {
      const Box wide = field_.with_margin(box_of(own));
      const std::span candidates(
          std::ranges::lower_bound(clusters_, wide.low[0], {}, &Cluster::reach), clusters_.end());
      for (const Cluster& cluster : candidates) {
        if (start_of(cluster) > wide.high[0]) break;
        if (cluster.file == file || !wide.overlaps(cluster.box)) continue;
        Need& need = needs[cluster.file];
        need.box.include(wide.intersection(cluster.box));
        need.clusters.insert(cluster.index);
        need.must_read |= footprints_[cluster.file].points[cluster.index].empty();
      }
    }
    return needs;
  }

  ReceptiveField field_;
  std::vector<fs::path> inputs_;
  std::vector<Footprint> footprints_;
  std::vector<std::size_t> horizontal_;
  std::vector<std::size_t> vertical_;
  /// Those of all files, sorted along the first axis.
  std::vector<Cluster> clusters_;
};

}  // namespace

MarginOf plan_margins(const Model& model, std::vector<fs::path> inputs,
                      std::vector<Footprint> footprints) {
  const auto plan = std::make_shared<MarginPlan>(model, std::move(inputs), std::move(footprints));
  return [plan](std::size_t file) { return plan->margin_of(file); };
}

}  // namespace pumice::detail
