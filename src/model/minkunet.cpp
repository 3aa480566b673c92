// Writes an untrained MinkUNet. Only integer arithmetic and correctly rounded float operations go
// into its weights, so a seed gives the same bytes everywhere.

#include <array>
#include <cmath>

#include <nlohmann/json.hpp>
#include <pumice/model.hpp>

namespace pumice {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::int64_t input_width = 4;
constexpr std::int64_t class_count = 19;
constexpr int levels = 4;
constexpr std::array<std::int64_t, 2 * levels + 1> widths{32, 32, 64, 128, 256, 256, 128, 96, 96};

// Each tap's share of an output's variance. Most taps of a sparse layer meet no voxel, and how many
// do depends on the scan, so the one that always does carries most: the scale then holds from a
// thin LiDAR sweep to a solid block.
constexpr float centre_share = 0.6F;
constexpr float neighbour_share = 0.05F;
constexpr float strided_share = 0.4F;
/// Keeps the sums of sixteen residual blocks from growing.
constexpr float residual_gain = 0.4F;

/// SplitMix64.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  /// From `centre - radius` up to `centre + radius`.
  float uniform(float centre, float radius) {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    const auto top = static_cast<std::int32_t>(bits >> 40);
    return centre + radius * (static_cast<float>(top) * 0x1p-23F - 1);
  }

 private:
  std::uint64_t state_;
};

struct Value {
  std::string name;
  std::int64_t channels;
};

class Builder {
 public:
  explicit Builder(std::uint64_t seed) : random_(seed) {}

  Value submanifold(const std::string& name, const Value& x, std::int64_t width, float gain = 1) {
    std::vector<float> shares(27, neighbour_share);
    shares[13] = centre_share;
    add_filter(name, {3, 3, 3, x.channels, width}, shares);
    return batch_norm(node(name, "submanifold_conv", {x}, width), gain);
  }

  Value down(const std::string& name, const Value& x) {
    add_filter(name, {2, 2, 2, x.channels, x.channels}, std::vector<float>(8, strided_share));
    return batch_norm(node(name, "strided_conv", {x}, x.channels, {{"stride", 2}}));
  }

  Value up(const std::string& name, const Value& x, std::int64_t width, const std::string& of) {
    add_filter(name, {2, 2, 2, x.channels, width}, std::vector<float>(8, 1));
    return batch_norm(node(name, "inverse_conv", {x}, width, {{"of", of}}));
  }

  Value block(const std::string& name, const Value& x, std::int64_t width) {
    Value shortcut = x;
    if (x.channels != width) {
      add_filter(name + ".shortcut", {x.channels, width}, {0.5F});
      shortcut = batch_norm(node(name + ".shortcut", "linear", {x}, width));
    }
    const Value hidden = relu(submanifold(name + ".conv1", x, width));
    const Value branch = submanifold(name + ".conv2", hidden, width, residual_gain);
    return relu(node(name + ".add", "add", {branch, shortcut}, width));
  }

  Value relu(const Value& x) { return node(x.name + ".relu", "relu", {x}, x.channels); }

  Value concatenate(const std::string& name, const Value& a, const Value& b) {
    return node(name, "concatenate", {a, b}, a.channels + b.channels);
  }

  Value head(const std::string& name, const Value& x) {
    add_filter(name, {x.channels, class_count}, {1});
    // Every input is positive, so a class whose weights had a positive sum would nearly always win.
    auto* weights = tensors_.back().second.data<float>();
    for (std::int64_t out = 0; out < class_count; ++out) {
      float sum = 0;
      for (std::int64_t in = 0; in < x.channels; ++in) sum += weights[in * class_count + out];
      for (std::int64_t in = 0; in < x.channels; ++in) {
        weights[in * class_count + out] -= sum / static_cast<float>(x.channels);
      }
    }
    add_vector(name + ".bias", class_count, 0, 0.05F);
    return node(name, "linear", {x}, class_count);
  }

  Model finish(const Value& output) const {
    Json classes;
    for (int i = 0; i < class_count; ++i) classes.push_back("class_" + std::to_string(i));
    const Json graph{{"nodes", nodes_}, {"outputs", Json::array({output.name})}};
    return detail::make_model({{"pumice.version", "1"},
                               {"pumice.trained", "false"},
                               {"pumice.voxel_size", "0.05"},
                               {"pumice.features", R"([{"kind":"offset"},{"kind":"intensity"}])"},
                               {"pumice.classes", classes.dump()},
                               {"pumice.graph", graph.dump()}},
                              tensors_);
  }

 private:
  Value node(const std::string& name, std::string_view op, const std::vector<Value>& inputs,
             std::int64_t channels, const Json& attributes = Json::object()) {
    Json& node = nodes_.emplace_back(Json{{"name", name}, {"op", op}});
    for (const Value& input : inputs) node["inputs"].push_back(input.name);
    node.update(attributes);
    return {name, channels};
  }

  Value batch_norm(const Value& x, float gain = 1) {
    const std::string name = x.name + ".norm";
    add_vector(name + ".weight", x.channels, gain, 0.25F * gain);
    add_vector(name + ".bias", x.channels, 0, 0.05F * gain);
    add_vector(name + ".running_mean", x.channels, 0, 0.05F);
    add_vector(name + ".running_var", x.channels, 1.1F, 0.5F);
    return node(name, "batch_norm", {x}, x.channels);
  }

  /// He's initialisation, with each tap's variance multiplied by its share.
  void add_filter(const std::string& name, const Shape& shape, const std::vector<float>& shares) {
    const std::int64_t in = shape[shape.size() - 2];
    const std::int64_t tap_size = in * shape.back();
    std::vector<float> values;
    values.reserve(shares.size() * tap_size);
    for (const float share : shares) {
      const float radius = std::sqrt(6 * share / static_cast<float>(in));
      for (std::int64_t i = 0; i < tap_size; ++i) values.push_back(random_.uniform(0, radius));
    }
    tensors_.emplace_back(name + ".weight", Tensor::from_vector(values, shape));
  }

  void add_vector(const std::string& name, std::int64_t size, float centre, float radius) {
    std::vector<float> values(size);
    for (float& value : values) value = random_.uniform(centre, radius);
    tensors_.emplace_back(name, Tensor::from_vector(values, {size}));
  }

  Random random_;
  Json nodes_;
  detail::NamedTensors tensors_;
};

}  // namespace

Model Model::minkunet(std::uint64_t seed) {
  Builder net(seed);
  Value x{"input", input_width};
  x = net.relu(net.submanifold("stem1", x, widths[0], 3));
  x = net.relu(net.submanifold("stem2", x, widths[0]));

  std::vector<Value> skips;
  for (int level = 1; level <= levels; ++level) {
    const std::string stage = "encoder" + std::to_string(level);
    skips.push_back(x);
    x = net.relu(net.down(stage + ".down", x));
    x = net.block(stage + ".block1", x, widths[level]);
    x = net.block(stage + ".block2", x, widths[level]);
  }
  for (int level = levels; level >= 1; --level) {
    const std::string stage = "decoder" + std::to_string(level);
    const std::int64_t width = widths[widths.size() - level];
    x = net.relu(net.up(stage + ".up", x, width, "encoder" + std::to_string(level) + ".down"));
    x = net.concatenate(stage + ".concatenate", x, skips[level - 1]);
    x = net.block(stage + ".block1", x, width);
    x = net.block(stage + ".block2", x, width);
  }
  return net.finish(net.head("head", x));
}

}  // namespace pumice
