// Frames are compared with `Runner::run` on the same points.

#include <malloc.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <random>
#include <thread>

#include <pumice/pumice.hpp>

#include "support/devices.hpp"

namespace pumice::testing {
namespace {

using Floats = std::vector<float>;
using Ints = std::vector<int>;

/// Its scores are the means of its voxels' features.
Model feature_model(const std::string& features, const std::string& recipe = "{}") {
  return detail::make_model({{"pumice.version", "1"},
                             {"pumice.voxel_size", "0.5"},
                             {"pumice.features", features},
                             {"pumice.recipe", recipe},
                             {"pumice.graph", R"({"nodes": [], "outputs": ["input"]})"}},
                            {});
}

/// Rows of x, y, z and intensity, on rough ground.
Floats scan(int points, unsigned seed) {
  std::minstd_rand random(seed);
  Floats rows;
  for (int i = 0; i < points; ++i) {
    for (const float span : {40.0F, 30.0F, 2.0F, 1.0F}) {
      rows.push_back(span * static_cast<float>(random()) * 0x1p-31F);
    }
  }
  return rows;
}

Tensor as_tensor(const Floats& rows) {
  return Tensor::from_vector(rows, {std::ssize(rows) / 4, 4});
}

constexpr std::array<FrameField, 4> xyzi{{{"x", 0}, {"y", 4}, {"z", 8}, {"intensity", 12}}};

Frame as_frame(const Floats& rows) {
  return {std::as_bytes(std::span(rows)), xyzi, 16, std::ssize(rows) / 4};
}

Ints classes_of(const LiveRunner& runner, const Frame& frame) {
  Ints classes(frame.width * frame.height);
  runner.run(frame, {.classes = classes});
  return classes;
}

/// As bits, so that NaN equals itself.
Ints bits_of(const Floats& values) {
  Ints bits(values.size());
  std::ranges::transform(values, bits.begin(), [](float x) { return std::bit_cast<int>(x); });
  return bits;
}

PUMICE_DEVICE_SUITE(LiveFrames);

TEST_P(LiveFrames, AnyLayoutGivesTheResultOfTheSameCloud) {
  const Model model = feature_model(R"([{"kind": "position"}, {"kind": "intensity"},
                                        {"kind": "color"}, {"kind": "field", "name": "height"}])");
  const LiveRunner live(model, 60, {.device = device()});
  const Runner runner(model, device());
  const std::array integers{DType::int8,   DType::uint8, DType::int16,  DType::uint16,
                            DType::uint32, DType::int32, DType::uint64, DType::int64};
  std::minstd_rand random;
  for (int round = 0; round < 16; ++round) {
    const DType real = round % 3 == 0 ? DType::float64 : DType::float32;
    std::vector<FrameField> fields{{"x", 0, real},
                                   {"y", 0, real},
                                   {"z", 0, real},
                                   {"Intensity", 0, round % 2 == 0 ? DType::uint8 : DType::uint16},
                                   {"height", 0, integers[round % 8]},
                                   {"rgb", 0, DType::uint32},
                                   {"_", 0, DType::uint8},
                                   {"_", 0, DType::uint8}};
    std::ranges::shuffle(fields, random);
    Frame frame{.data = {}, .fields = fields, .width = 15, .height = 4, .is_bigendian = round >= 8};
    for (FrameField& field : fields) {
      field.offset = frame.point_step + random() % 2;
      frame.point_step = field.offset + itemsize(field.dtype);
    }
    frame.row_step = frame.width * frame.point_step + round % 4;
    // One byte in, so that nothing is aligned. The last row has no padding.
    std::vector<std::uint8_t> bytes(1 + 3 * frame.row_step + frame.width * frame.point_step);

    PointCloud cloud;
    for (const FrameField& field : fields) {
      std::vector<std::int64_t> numbers(60);
      const bool is_color = field.name == "rgb";
      const int least = is_unsigned(field.dtype) ? 0 : -100;
      for (auto& number : numbers) number = is_color ? random() : least + random() % 200;
      const Tensor values = Tensor::from_vector(numbers, {60}).astype(field.dtype);
      const std::int64_t size = itemsize(field.dtype);
      for (std::int64_t i = 0; i < 60; ++i) {
        auto* at = &bytes[1 + i / 15 * frame.row_step + i % 15 * frame.point_step + field.offset];
        std::memcpy(at, static_cast<char*>(values.data()) + i * size, size);
        if (frame.is_bigendian) std::reverse(at, at + size);
      }
      if (!is_color && field.name != "_") cloud.add(std::string(field.name), values);
      for (int shift = 0; is_color && shift < 24; shift += 8) {
        cloud.add(std::array{"blue", "green", "red"}[shift / 8],
                  right_shift(values, shift).astype(DType::uint8));
      }
    }

    frame.is_on_device = round / 2 % 2 == 1;
    const Tensor held =
        Tensor::from_vector(bytes, {std::ssize(bytes)}, frame.is_on_device ? device() : Device());
    synchronize(device());
    frame.data = {static_cast<std::byte*>(held.data()) + 1, bytes.size() - 1};
    Floats scores(60 * 8);
    EXPECT_EQ(live.run(frame, {.scores = scores}).skipped_points, 0);
    EXPECT_EQ(scores, runner.run(cloud).scores.to_vector<float>()) << "round " << round;
  }
}

TEST_P(LiveFrames, WritesToTheDeviceOnTheCallersStream) {
  const Model model = Model::load("aerial");
  const Stream stream(device());
  const LiveRunner live(model, 1000, {.device = device(), .stream = stream});
  Floats rows = scan(900, 1);
  rows[8] = NAN;
  const Prediction expected = Runner(model, device()).run(as_tensor(rows));

  const StreamScope scope(stream);
  const Tensor classes = empty({900}, DType::int32, device());
  const Tensor confidence = empty({900}, DType::float32, device());
  const Tensor scores = empty({900, 3}, DType::float32, device());
  const FrameReport report =
      live.run(as_frame(rows), {.classes = {classes.data<int>(), 900},
                                .confidence = {confidence.data<float>(), 900},
                                .scores = {scores.data<float>(), 2700},
                                .is_on_device = true});
  EXPECT_EQ(report.skipped_points, 1);
  EXPECT_EQ(report.voxels, expected.voxels);
  EXPECT_EQ(classes.to_vector<int>(), expected.classes().to_vector<int>());
  EXPECT_EQ(bits_of(scores.to_vector<float>()), bits_of(expected.scores.to_vector<float>()));
  EXPECT_NEAR(confidence.to_vector<float>()[5], expected.confidence().to_vector<float>()[5], 1e-6);
}

TEST_P(LiveFrames, AWildPointCostsOnlyItself) {
  const std::string features = R"([{"kind": "position"}, {"kind": "intensity"}])";
  for (const char* recipe : {"{}", R"({"shift": true})", R"({"range": [0, 0, 0, 40, 30, 2]})"}) {
    for (const Precision precision : {Precision::float32, Precision::float16}) {
      const LiveRunner live(feature_model(features, recipe), 500,
                            {.device = device(), .precision = precision});
      Floats rows = scan(500, 2);
      rows[0] = NAN;
      Floats expected(2000);
      live.run(as_frame(rows), {.scores = expected});
      rows[0] = 1;
      for (const auto& [column, wild] :
           {std::pair{0, INFINITY}, {1, 1e30F}, {2, -3e9F}, {3, 1e20F}, {3, NAN}}) {
        const float usual = std::exchange(rows[column], wild);
        Floats scores(2000);
        EXPECT_EQ(live.run(as_frame(rows), {.scores = scores}).skipped_points, 1);
        EXPECT_EQ(bits_of(scores), bits_of(expected)) << recipe << ", " << wild;
        rows[column] = usual;
      }
    }
  }
}

TEST_P(LiveFrames, AGridThatFollowsTheCloudIgnoresAPointFarFromIt) {
  const LiveRunner live(feature_model(R"([{"kind": "offset"}])", R"({"shift": true})"), 3,
                        {.device = device()});
  const Floats rows{5e5F, 0, 0, 0, 0, 0, 0, 0, 5e5F, 9, 0, 0};
  EXPECT_EQ(classes_of(live, as_frame(rows)), (Ints{0, -1, 0}));
}

TEST_P(LiveFrames, CropsByRange) {
  const LiveRunner live(feature_model(R"([{"kind": "position"}])"), 4,
                        {.device = device(), .min_range = 1, .max_range = 5});
  const Floats rows{0, 0, 0, 0, 0, 0, 1, 0, 3, 4, 0, 0, 3, 4, 0.1F, 0};
  EXPECT_EQ(classes_of(live, as_frame(rows)), (Ints{-1, 2, 1, -1}));
  EXPECT_EQ(classes_of(live, as_frame({0, 0, 0, 0})), Ints{-1});
  EXPECT_EQ(live.run(as_frame({}), {}).voxels, 0);
}

TEST_P(LiveFrames, TakeNoNewMemoryAfterTheWarmUp) {
  const LiveRunner live(Model::load("aerial"), 3000, {.device = device(), .threads = 1});
  const auto reserved = [&] {
    return std::array{live.memory_stats().reserved, memory_stats(device()).reserved,
                      memory_stats(Device()).reserved,
                      static_cast<std::int64_t>(mallinfo2().hblkhd)};
  };
  release_cached_memory(device());
  release_cached_memory(Device());
  const auto before = reserved();
  for (const int points : {3000, 1, 700, 2999}) {
    Floats rows = scan(points, points);
    if (points == 2999) std::ranges::for_each(rows, [](float& x) { x *= 1e4F; });
    EXPECT_EQ(std::ranges::count(classes_of(live, as_frame(rows)), -1), 0);
    // The SYCL runtime compiles a kernel at its first use.
    if (device().kind() != DeviceKind::sycl) {
      EXPECT_EQ(reserved()[3], before[3]);
    }
    for (int i = 0; i < 3; ++i) EXPECT_EQ(reserved()[i], before[i]);
  }
}

TEST_P(LiveFrames, AFrameThatDoesNotFitLeavesTheRunnerUsable) {
  const Model model = feature_model(R"([{"kind": "position"}])");
  const LiveRunner live(model, 50'000, {.device = device(), .memory = 100'000});
  EXPECT_EQ(live.memory_stats().reserved, 100'000);
  if (device_info(device()).has_float64) {
    EXPECT_TRUE(fails_with("raise the option 'memory'",
                           [&] { classes_of(live, as_frame(scan(50'000, 1))); }));
  }
  EXPECT_EQ(classes_of(live, as_frame({1, 3, 2, 0})), Ints{1});
  EXPECT_TRUE(fails_with("does not fit",
                         [&] { LiveRunner(model, 100, {.device = device(), .memory = 100}); }));
}

TEST_P(LiveFrames, ThreadsShareARunnerOrHaveTheirOwn) {
  const Model model = Model::load("aerial");
  const Floats rows = scan(400, 3);
  const Ints expected = Runner(model, device()).run(as_tensor(rows)).classes().to_vector<int>();
  const LiveRunner shared(model, 400, {.device = device()});
  const auto work = [&](int threads) {
    const LiveRunner own(model, 400, {.device = device(), .threads = threads});
    EXPECT_EQ(classes_of(own, as_frame(rows)), expected);
    EXPECT_EQ(classes_of(shared, as_frame(rows)), expected);
  };
  const std::jthread other(work, 1);
  work(3);
}

TEST(LiveFrame, StartsNoMoreThreadsThanItIsGiven) {
  const auto running = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  const int usual = num_threads();
  std::jthread([&] {
    const auto before = running();
    const LiveRunner live(feature_model(R"([{"kind": "position"}])"), 20'000, {.threads = 1});
    classes_of(live, as_frame(scan(20'000, 1)));
    EXPECT_LE(running(), before);
    EXPECT_EQ(num_threads(), usual);
  }).join();
}

TEST(LiveFrame, ErrorsNameTheirCause) {
  const Model model = feature_model(R"([{"kind": "intensity"}])");
  const LiveRunner live(model, 10);
  const Floats rows = scan(10, 1);
  const auto refuses = [&](const char* cause, auto change, FrameOutputs outputs = {}) {
    Frame frame = as_frame(rows);
    change(frame);
    return fails_with(cause, [&] { live.run(frame, outputs); });
  };
  EXPECT_TRUE(refuses("too few for 1 rows of 11", [](Frame& f) { f.width = 11; }));
  EXPECT_TRUE(refuses("too few for 2 rows", [](Frame& f) { f.height = 2; }));
  EXPECT_TRUE(refuses("0 to", [](Frame& f) { f.width = f.height = std::int64_t{1} << 40; }));
  EXPECT_TRUE(refuses("row step is 8", [](Frame& f) { f.height = 2, f.row_step = 8; }));
  EXPECT_TRUE(refuses("point step is 0", [](Frame& f) { f.point_step = 0; }));
  EXPECT_TRUE(refuses("'intensity' is at the offset 12", [](Frame& f) { f.point_step = 15; }));
  EXPECT_TRUE(
      refuses("needs the field 'intensity'", [](Frame& f) { f.fields = f.fields.first(3); }));
  EXPECT_TRUE(refuses("no field 'x'", [](Frame& f) { f.fields = f.fields.last(3); }));
  Ints few(9);
  Box box;
  EXPECT_TRUE(refuses("room for 9", [](Frame&) {}, {.classes = few}));
  EXPECT_TRUE(refuses("gives no boxes", [](Frame&) {}, {.boxes = {&box, 1}}));
  EXPECT_TRUE(fails_with("max_points is 10", [&] { live.run(as_frame(scan(11, 1)), {}); }));
  EXPECT_TRUE(fails_with("max_points is 0", [&] { LiveRunner(model, 0); }));
  EXPECT_TRUE(fails_with("thread count", [&] { LiveRunner(model, 1, {.threads = -1}); }));
  EXPECT_TRUE(fails_with("range is from 2",
                         [&] { LiveRunner(model, 1, {.min_range = 2, .max_range = 1}); }));
}

}  // namespace
}  // namespace pumice::testing
