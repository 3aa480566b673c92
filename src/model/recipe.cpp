#include "model/recipe.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include <nlohmann/json.hpp>

#include "io/text.hpp"

namespace pumice::detail {
namespace {

using Kind = PositionStep::Kind;

constexpr int axes = 3;
constexpr std::size_t max_steps = 16;
constexpr std::int64_t most_cells = 1 << 30;
constexpr std::int64_t most_margin = 1 << 16;
constexpr double infinity = std::numeric_limits<double>::infinity();

const std::vector<Json>& as_list_of(const Json& json, std::string_view what, std::size_t count) {
  const std::vector<Json>& list = as_list(json, what);
  if (list.size() != count) {
    fail(ErrorKind::file, what, " has ", list.size(), " values; expected ", count);
  }
  return list;
}

/// One value for all axes, or a list with one for each.
std::vector<Json> per_axis(const Json& json, std::string_view what) {
  return json.is_array() ? as_list_of(json, what, axes) : std::vector<Json>(axes, json);
}

double as_coordinate(const Json& json, std::string_view what) {
  if (!json.is_number() || std::abs(json.get<double>()) > std::numeric_limits<float>::max()) {
    fail(ErrorKind::file, what, " must hold numbers that float32 can hold");
  }
  return json;
}

std::vector<int> parse_axes(const Json& json) {
  const std::string& order = as_text(json, "'pumice.axes'");
  if (!std::ranges::is_permutation(order, std::string_view("xyz"))) {
    fail(ErrorKind::file, "the axes are ", in_quotes(order), "; expected x, y and z in any order");
  }
  return {order[0] - 'x', order[1] - 'x', order[2] - 'x'};
}

void read_bounds(Attributes& members, PositionStep& step) {
  const std::vector<Json>& low = as_list_of(members.at("low"), "'low'", axes);
  const std::vector<Json>& high = as_list_of(members.at("high"), "'high'", axes);
  for (int axis = 0; axis < axes; ++axis) {
    step.low[axis] = low[axis].is_null() ? -infinity : as_coordinate(low[axis], "'low'");
    step.high[axis] = high[axis].is_null() ? infinity : as_coordinate(high[axis], "'high'");
    if (step.low[axis] <= step.high[axis]) continue;
    fail(ErrorKind::file, "it runs from ", step.low[axis], " to ", step.high[axis], " along ",
         "xyz"[axis], "; expected the lower bound first");
  }
}

PositionStep parse_step(const Json& json) {
  Attributes members(json, "it");
  members.at("kind");
  PositionStep step;
  step.kind = static_cast<Kind>(members.choice("kind", {"scale", "clip", "crop", "center"}));
  switch (step.kind) {
    case Kind::scale: {
      const std::vector<Json> factors = per_axis(members.at("factor"), "'factor'");
      for (int axis = 0; axis < axes; ++axis)
        step.factor[axis] = as_coordinate(factors[axis], "'factor'");
      break;
    }
    case Kind::clip:
    case Kind::crop: read_bounds(members, step); break;
    case Kind::center:
      for (int axis = 0; axis < axes; ++axis) {
        const int anchor =
            members.choice(std::string_view("xyz").substr(axis, 1), {"none", "middle", "least"});
        step.anchor[axis] = static_cast<PositionStep::Anchor>(anchor);
      }
      break;
  }
  members.refuse_unknown();
  return step;
}

std::vector<PositionStep> read_steps(Attributes& members, std::string_view key) {
  std::vector<PositionStep> steps;
  if (members.find(key) == nullptr) return steps;
  const std::vector<Json>& list = as_list(members.at(key), in_quotes(key));
  if (list.size() > max_steps) {
    fail(ErrorKind::file, in_quotes(key), " has ", list.size(), " steps; the limit is ", max_steps);
  }
  for (const Json& step : list) {
    const std::string place = join_text("step ", steps.size() + 1, " of ", in_quotes(key));
    steps.push_back(within(place, [&] { return parse_step(step); }));
  }
  return steps;
}

void read_range(const Json& json, VoxelRecipe& voxels) {
  const std::vector<Json>& range = as_list_of(json, "'range'", std::size_t{2} * axes);
  for (int axis = 0; axis < axes; ++axis) {
    const double low = as_coordinate(range[axis], "'range'");
    const double high = as_coordinate(range[axes + axis], "'range'");
    const double cells = std::round((high - low) / voxels.size[axis]);
    if (cells < 1 || cells > most_cells) {
      fail(ErrorKind::file, "the range from ", low, " to ", high, " along ", "xyz"[axis], " has ",
           cells, " cells of ", voxels.size[axis], "; expected 1 to ", most_cells);
    }
    voxels.origin.push_back(low);
    voxels.extent.push_back(static_cast<int>(cells));
  }
}

void read_grid(Attributes& members, VoxelRecipe& voxels) {
  voxels.shifts = members.flag("shift");
  const Json* origin = members.find("origin");
  if (const Json* range = members.find("range")) {
    if (origin != nullptr || voxels.shifts) {
      fail(ErrorKind::file,
           "a 'range' starts at its own lower bounds, so it goes with neither an 'origin' nor a "
           "'shift'");
    }
    read_range(*range, voxels);
  } else if (origin != nullptr) {
    for (const Json& value : per_axis(*origin, "'origin'"))
      voxels.origin.push_back(as_coordinate(value, "'origin'"));
  }
  if (const Json* margin = members.find("margin")) {
    if (!voxels.shifts && voxels.extent.empty()) {
      fail(ErrorKind::file,
           "a 'margin' needs a 'range' or a 'shift', without which the grid is unbounded");
    }
    for (const Json& value : per_axis(*margin, "'margin'")) {
      voxels.margin.push_back(
          static_cast<int>(as_integer(value, "'margin'", voxels.shifts ? 1 : 0, most_margin)));
    }
  }
  voxels.rounds_to_nearest = members.choice("rounding", {"floor", "nearest"}) == 1;
  if (members.choice("arithmetic", {"float64", "float32"}) == 0) return;
  voxels.arithmetic = VoxelRecipe::Arithmetic::float32;
  for (const double size : voxels.size) {
    if (size >= std::numeric_limits<float>::min() && size <= std::numeric_limits<float>::max())
      continue;
    fail(ErrorKind::file, "float32 cannot hold the voxel size ", size);
  }
}

bool has_step(const std::vector<PositionStep>& steps, Kind kind) {
  return std::ranges::count(steps, kind, &PositionStep::kind) > 0;
}

void read_details(const Json& json, const InputFeatures& features, Recipe& recipe) {
  Attributes members(json, "it");
  read_grid(members, recipe.voxels);
  if (members.find("max_points") != nullptr) {
    recipe.voxels.max_points = members.integer("max_points", 1, INT32_MAX);
  }
  if (members.find("max_voxels") != nullptr) {
    recipe.voxels.max_voxels = members.integer("max_voxels", 1, INT32_MAX);
    recipe.voxels.order = VoxelRecipe::Order::early_by_cell;
  }
  recipe.before = read_steps(members, "before");
  recipe.after = read_steps(members, "after");
  if (has_step(recipe.after, Kind::crop)) {
    fail(ErrorKind::file, "'after' cannot crop, since the voxels are made by then");
  }
  // Without that feature the steps would change nothing.
  if (features.first_position < 0) recipe.after.clear();
  members.refuse_unknown();
}

}  // namespace

Recipe parse_recipe(const Json& json, const InputFeatures& features) {
  Attributes keys(json, "the recipe");
  Recipe recipe;
  for (const Json& size : per_axis(keys.at("voxel_size"), "the voxel size")) {
    recipe.voxels.size.push_back(as_positive(size, "the voxel size"));
  }
  const Json* order = keys.find("axes");
  recipe.voxels.axes = order != nullptr ? parse_axes(*order) : std::vector{0, 1, 2};
  if (features.first_offset >= 0) recipe.voxels.first_offset = features.first_offset;
  if (const Json* details = keys.find("recipe")) {
    within("the recipe", [&] { read_details(*details, features, recipe); });
  }
  return recipe;
}

std::vector<int> Recipe::fixed_extent() const {
  std::vector<int> extent;
  if (voxels.extent.empty()) return extent;
  for (const int axis : voxels.axes) {
    extent.push_back(voxels.extent[axis] + (voxels.margin.empty() ? 0 : voxels.margin[axis]));
  }
  return extent;
}

bool Recipe::follows_bounds() const {
  return voxels.shifts || has_step(before, Kind::center) || has_step(after, Kind::center);
}

std::string Recipe::whole_cloud_reason() const {
  if (has_step(before, Kind::center) || has_step(after, Kind::center)) {
    return "it centres the points on the whole cloud's bounds";
  }
  if (voxels.shifts) return "it shifts its voxels by the whole cloud's least cell";
  if (voxels.max_voxels)
    return join_text("it keeps only the whole cloud's first ", *voxels.max_voxels, " voxels");
  if (!voxels.extent.empty() || has_step(before, Kind::crop)) {
    return "it takes only the points in a fixed range, as of one scan";
  }
  if (!before.empty() || !after.empty())
    return "it moves the points before it sees them, so they leave their tiles";
  if (voxels.arithmetic == VoxelRecipe::Arithmetic::float32) {
    return "it finds cells in float32, which is too coarse for a survey's coordinates";
  }
  return {};
}

}  // namespace pumice::detail
