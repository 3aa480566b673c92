// From the logits of a detector's heads to its boxes: top K, decoding and suppression. All heads
// share each launch, and the only wait is for the number of boxes.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include <nlohmann/json.hpp>

#include "core/op_stream.hpp"
#include "graph/call.hpp"
#include "graph/node_reader.hpp"
#include "graph/ops/channels.hpp"
#include "kernels/detection/job.hpp"
#include "ops/positions.hpp"
#include "sparse/coordinate_set.hpp"
#include "sparse/points/box_overlaps.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail::graph {
namespace {

constexpr int most_classes = 4096;
constexpr int most_sources = 4096;
constexpr float infinity = std::numeric_limits<float>::infinity();

/// Without a default, the number is required.
float read_float(Attributes& object, std::string_view key, std::optional<float> otherwise = {}) {
  if (!otherwise) object.at(key);
  return static_cast<float>(object.number(key, otherwise.value_or(0)));
}

float read_fraction(Attributes& object, std::string_view key, std::optional<float> otherwise = {}) {
  const float value = read_float(object, key, otherwise);
  if (value < 0 || value > 1) {
    fail(ErrorKind::file, in_quotes(key), " is ", value, "; expected a number from 0 to 1");
  }
  return value;
}

std::vector<float> read_floats(Attributes& object, std::string_view key, std::size_t count) {
  const std::vector<Json>& list = as_list(object.at(key), in_quotes(key));
  const auto is_float = [](const Json& json) {
    return json.is_number() && std::abs(json.get<double>()) <= std::numeric_limits<float>::max();
  };
  if (list.size() != count || !std::ranges::all_of(list, is_float)) {
    fail(ErrorKind::file, in_quotes(key), " is not a list of ", count, " float32 numbers");
  }
  return {list.begin(), list.end()};
}

/// One or more integers, from 0 up to `end`.
std::vector<int> read_indices(Attributes& object, std::string_view key, std::int64_t end) {
  std::vector<int> indices;
  for (const Json& json : as_list(object.at(key), in_quotes(key))) {
    indices.push_back(static_cast<int>(as_integer(json, "one of " + in_quotes(key), 0, end - 1)));
  }
  if (indices.empty()) fail(ErrorKind::file, in_quotes(key), " is empty");
  return indices;
}

/// Calls `read` with each object of a list, and its position.
template <class Read>
void read_objects(Attributes& parent, std::string_view key, const Read& read) {
  const std::vector<Json>& list = as_list(parent.at(key), in_quotes(key));
  if (list.empty()) fail(ErrorKind::file, in_quotes(key), " is empty");
  for (int position = 0; position < std::ssize(list); ++position) {
    within(join_text("entry ", position + 1, " of ", in_quotes(key)), [&] {
      Attributes entry(list[position], "it");
      read(entry, position);
      entry.refuse_unknown();
    });
  }
}

template <class T>
Tensor upload(const std::vector<T>& structs, Device device) {
  return Tensor::from_host(structs.data(), {std::ssize(structs), sizeof(T)}, DType::uint8, device);
}

/// What anchors and centres share: the groups of classes, the sources, and the ranking.
class BoxOp : public Op {
 public:
  Reach reach() const override { return Reach::cloud; }
  Placement placement() const override { return Placement::own; }

  std::any prepare(Device device, DType /*dtype*/) const override {
    return Tables{upload(sources_, device), upload(labels_, device), upload(groups_, device),
                  upload(classes_, device), upload(head_of_group_, device)};
  }

  void forward(ForwardCall& call) const override {
    const Tensor logits = with_dense_rows(as_rows(call.input()));
    const Stream& stream = op_stream(call.name(), logits);
    const auto tables = std::any_cast<Tables>(
        call.prepared().has_value() ? call.prepared() : prepare(stream.device(), logits.dtype()));
    const std::int64_t count = logits.shape(0) * std::ssize(sources_);
    if (count > max_rows) {
      fail(ErrorKind::value, call.name(), ": got ", count, " candidates; the limit is ", max_rows);
    }
    const HeadOutput sites = describe_sites(call, logits);
    const std::int64_t batches = is_dense_ ? call.input().shape(0) : call.run().geometry.batches();
    const Suppressor suppressor(call.name(), stream, tables.groups, batches,
                                static_cast<int>(std::clamp<std::int64_t>(count, 1, capacity_)));

    const std::uint32_t ranks = RankKeys::bits_of_one - to_bits(std::clamp(threshold_, 0.0F, 1.0F));
    const auto rank_bits = static_cast<int>(std::bit_width(ranks + 1));
    const auto last_list = static_cast<std::uint64_t>(std::max<std::int64_t>(batches * lists_, 1));
    const int bits = rank_bits + static_cast<int>(std::bit_width(last_list - 1));
    const Tensor keys = empty({count}, bits > 32 ? DType::uint64 : DType::uint32, stream.device());
    const Tensor order = empty({count}, DType::int32, stream.device());
    Candidates candidates{sites,
                          structs_in<BoxSource>(tables.sources),
                          static_cast<int>(sources_.size()),
                          lists_,
                          static_cast<std::int32_t>(count),
                          {keys.data(), bits > 32, rank_bits},
                          order.data<std::int32_t>(),
                          suppressor.has_nan()};
    run_detection_kernel(stream, count, RankCandidates{candidates, threshold_});
    const SortedPairs sorted = sort_pairs(keys, order, bits);
    candidates.keys.keys = sorted.keys.data();
    candidates.order = sorted.order.data<std::int32_t>();

    const Tensor rows = room_for<BoxRow>(suppressor.slots(), stream.device());
    decode(stream,
           {candidates, structs_in<std::int32_t>(tables.labels), has_yaw_vector(), has_velocity()},
           tables, suppressor, structs_in<BoxRow>(rows));
    call.set_output(
        suppressor.keep({structs_in<float>(rows), BoxRow::columns}, columns(), margin_));
  }

 protected:
  struct Tables {
    Tensor sources, labels, groups, classes, head_of_group;
  };

  explicit BoxOp(NodeReader& reader)
      : channels_(reader.input().type.channels),
        is_dense_(reader.input().type.rows == Rows::dense),
        margin_(read_fraction(reader.attributes(), "corner_margin", 0)) {
    if (!is_dense_) reader.input(0, Rows::voxels);
  }

  /// Fills the suppressor's lists, and a row for each of their slots.
  virtual void decode(const Stream& stream, const RankedCandidates& ranked, const Tables& tables,
                      const Suppressor& suppressor, BoxRow* rows) const = 0;

  /// Returns the group's classes.
  std::vector<int> add_group(Attributes& group) {
    const auto candidates = static_cast<int>(group.integer("candidates", 1, most_candidates));
    const auto boxes = static_cast<int>(group.integer("boxes", 1, most_candidates, candidates));
    std::vector<int> labels = read_indices(group, "classes", most_classes);
    for (const int label : labels) {
      if (label >= std::ssize(classes_)) classes_.resize(label + 1, {-1, 0, -infinity});
      if (classes_[label].group >= 0) fail(ErrorKind::file, "class ", label, " is in two groups");
      classes_[label].group = static_cast<int>(groups_.size());
    }
    groups_.push_back({read_fraction(group, "iou"), candidates, boxes});
    return labels;
  }

  /// A source for each class of an anchor or a head, with all that their entries have in common.
  std::vector<BoxSource> read_sources(Attributes& entry) {
    BoxSource source{};
    const std::vector<int> codes = read_indices(entry, "box", channels_);
    if (codes.size() < 7 || codes.size() > BoxSource::most_codes) {
      fail(ErrorKind::file, "'box' has ", codes.size(), " columns; expected 7 to 10");
    }
    if (codes_ != 0 && codes.size() != codes_) {
      fail(ErrorKind::file, "'box' has ", codes.size(), " columns, but the first had ", codes_);
    }
    codes_ = codes.size();
    std::ranges::copy(codes, source.codes);
    const std::vector<float> origin = read_floats(entry, "origin", 2);
    const std::vector<float> step = read_floats(entry, "step", 2);
    source.origin = {origin[0], origin[1]};
    source.step = {step[0], step[1]};
    const std::vector<int> labels = read_indices(entry, "classes", most_classes);
    if (labels_.size() + labels.size() > most_sources) {
      fail(ErrorKind::file, "there are over ", most_sources, " scores for each site");
    }
    source.scores = 1;
    source.first_score =
        static_cast<int>(entry.integer("scores", 0, channels_ - std::ssize(labels)));
    std::vector<BoxSource> sources;
    for (const int label : labels) {
      if (label >= std::ssize(classes_) || classes_[label].group < 0) {
        fail(ErrorKind::file, "class ", label, " is in no group");
      }
      source.list = classes_[label].group;
      source.first_label = static_cast<int>(labels_.size());
      labels_.push_back(label);
      sources.push_back(source);
      ++source.first_score;
    }
    return sources;
  }

  void add_output(NodeReader& reader) const {
    reader.add_output(
        {Rows::boxes, reader.on_new_grid(Rows::boxes).grid, columns(), DType::float32});
  }

  bool has_yaw_vector() const { return codes_ % 2 == 0; }
  bool has_velocity() const { return codes_ >= 9; }

  std::int64_t channels_;
  std::vector<BoxSource> sources_;
  std::vector<std::int32_t> labels_;
  std::vector<BoxGroup> groups_;
  std::vector<ClassRule> classes_;
  std::vector<std::int32_t> head_of_group_;
  /// For each batch: how many lists are ranked, and how many candidates of each are decoded.
  int lists_ = 0;
  int capacity_ = 0;
  /// The least score that passes.
  float threshold_ = 0;

 private:
  int columns() const {
    return has_velocity() ? BoxRow::columns : BoxRow::columns_without_velocity;
  }

  HeadOutput describe_sites(ForwardCall& call, const Tensor& logits) const {
    HeadOutput sites{logits.dtype(), logits.data(), logits.strides()[0], {}, 1, 1};
    const int axes = is_dense_ ? call.input().ndim() - 2 : call.input_voxels().dims();
    if (is_dense_ ? axes != 2 : axes < 2) {
      fail(ErrorKind::value, call.name(), ": got a grid of ", axes, " axes; expected y and x");
    }
    if (is_dense_) {
      sites.height = static_cast<int>(call.input().shape(1));
      sites.width = static_cast<int>(call.input().shape(2));
    } else {
      const CoordinateSet& voxels = CoordinateSet::of(call.input_voxels());
      voxels.batch_count(call.name(), call.run().geometry.batches());
      sites.cells = cell_array(call.input_voxels().indices());
    }
    return sites;
  }

  bool is_dense_;
  float margin_;
  /// The columns that describe one box.
  std::size_t codes_ = 0;
};

/// Each group of classes ranks its own anchors.
class AnchorBoxes final : public BoxOp {
 public:
  explicit AnchorBoxes(NodeReader& reader)
      : BoxOp(reader), gives_logits_(reader.attributes().flag("raw_scores")) {
    Attributes& attributes = reader.attributes();
    // Adding zero makes a negative zero positive, whose bits rank as they should.
    threshold_ = read_fraction(attributes, "threshold", 0) + 0.0F;
    bins_.count = static_cast<int>(attributes.integer("direction_bins", 1, channels_, 2));
    bins_.period = static_cast<float>(2 * std::numbers::pi / bins_.count);
    bins_.offset = read_float(attributes, "direction_offset", 0);
    bins_.limit_offset = read_float(attributes, "direction_limit_offset", 0);
    read_objects(attributes, "groups", [&](Attributes& group, int) { add_group(group); });
    read_objects(attributes, "anchors", [&](Attributes& anchor, int) { add_anchor(anchor); });
    lists_ = static_cast<int>(groups_.size());
    capacity_ = std::ranges::max(groups_, {}, &BoxGroup::most_candidates).most_candidates;
    add_output(reader);
  }

 private:
  void add_anchor(Attributes& anchor) {
    const std::size_t first = sources_.size();
    const std::vector<float> size = read_floats(anchor, "size", 3);
    const float z = read_float(anchor, "z");
    const float yaw = read_float(anchor, "yaw");
    const auto direction =
        static_cast<int>(anchor.integer("direction", 0, channels_ - bins_.count, -1));
    for (BoxSource& source : read_sources(anchor)) {
      // Of successive classes in one group, the anchor offers only the best.
      if (sources_.size() > first && sources_.back().list == source.list) {
        ++sources_.back().scores;
        continue;
      }
      std::ranges::copy(size, source.size);
      source.z = z;
      source.yaw = yaw;
      source.direction = direction;
      sources_.push_back(source);
    }
  }

  void decode(const Stream& stream, const RankedCandidates& ranked, const Tables& /*tables*/,
              const Suppressor& suppressor, BoxRow* rows) const override {
    run_detection_kernel(stream, suppressor.slots(),
                         DecodeAnchors{ranked, bins_, gives_logits_, suppressor.lists(), rows});
  }

  bool gives_logits_;
  DirectionBins bins_{};
};

/// Each head ranks its own centres. The best are filtered, perhaps scored again, and then dealt to
/// the groups of that head's classes.
class CentreBoxes final : public BoxOp {
 public:
  explicit CentreBoxes(NodeReader& reader) : BoxOp(reader) {
    Attributes& attributes = reader.attributes();
    if (attributes.find("threshold") != nullptr) {
      threshold_ = std::nextafter(read_fraction(attributes, "threshold"), infinity);
    }
    capacity_ = static_cast<int>(attributes.integer("top_k", 1, most_candidates));
    range_ = read_floats(attributes, "range", 6);
    read_objects(attributes, "groups", [&](Attributes& group, int) {
      const float threshold = read_float(group, "threshold", -infinity);
      for (const int label : add_group(group)) classes_[label].threshold = threshold;
    });
    head_of_group_.resize(groups_.size(), -1);
    read_objects(attributes, "heads", [&](Attributes& head, int) { add_head(head); });
    if (std::ranges::min(head_of_group_) < 0) fail(ErrorKind::file, "a group has no head");
    if (!has_yaw_vector()) fail(ErrorKind::file, "a head's 'box' must have 8 or 10 columns");
    add_output(reader);
  }

 private:
  void add_head(Attributes& head) {
    std::vector<BoxSource> sources = read_sources(head);
    const auto iou = static_cast<int>(head.integer("iou", 0, channels_ - 1, -1));
    const std::vector<float> weights = iou >= 0 ? read_floats(head, "iou_weights", sources.size())
                                                : std::vector<float>(sources.size());
    for (std::size_t i = 0; i < sources.size(); ++i) {
      ClassRule& rule = classes_[labels_[sources[i].first_label]];
      if (std::int32_t& owner = head_of_group_[rule.group]; owner < 0) {
        owner = lists_;
      } else if (owner != lists_) {
        fail(ErrorKind::file, "group ", rule.group + 1, " has classes of two heads; expected one");
      }
      rule.iou_weight = weights[i];
      sources[i].list = lists_;
      sources[i].iou = iou;
      sources_.push_back(sources[i]);
    }
    ++lists_;
  }

  void decode(const Stream& stream, const RankedCandidates& ranked, const Tables& tables,
              const Suppressor& suppressor, BoxRow* rows) const override {
    const BoxLists& lists = suppressor.lists();
    const std::int64_t count = suppressor.slots() / lists.group_count * lists_;
    const Tensor centres = room_for<BoxRow>(count, stream.device());
    const Tensor tickets = room_for<CentreTicket>(count, stream.device());
    run_detection_kernel(stream, count,
                         DecodeCentres{ranked,
                                       structs_in<ClassRule>(tables.classes),
                                       {range_[0], range_[1], range_[2]},
                                       {range_[3], range_[4], range_[5]},
                                       lists.capacity,
                                       structs_in<BoxRow>(centres),
                                       structs_in<CentreTicket>(tickets)});
    run_detection_kernel(
        stream, suppressor.slots(),
        GroupCentres{structs_in<BoxRow>(centres), structs_in<CentreTicket>(tickets),
                     structs_in<std::int32_t>(tables.head_of_group), lists_, lists, rows});
  }

  std::vector<float> range_;
};

const OpFamily detection_family{
    {"anchor_boxes", 1, make_op<AnchorBoxes>()},
    {"center_boxes", 1, make_op<CentreBoxes>()},
};

}  // namespace
}  // namespace pumice::detail::graph
