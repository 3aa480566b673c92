// The released default values of fields and arguments. A default that is `{}` is left out here,
// unless its type has no obvious empty state.

#include <gtest/gtest.h>

#include <cmath>

#include <pumice/pumice.hpp>

namespace pumice {
namespace {

using Ints = std::vector<int>;

Tensor matrix() { return Tensor::from_vector<float>({4, 3, 2, 1, 6, 5}, {3, 2}); }

bool are_equal(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && a.dtype() == b.dtype() &&
         a.to_vector<double>() == b.to_vector<double>();
}

TEST(Release, CoreFieldsKeepTheirDefaults) {
  EXPECT_EQ(Device().name(), "cpu");
  EXPECT_EQ(Device(DeviceKind::cuda).index(), 0);
  const DeviceInfo info;
  EXPECT_TRUE(info.memory_bytes == 0 && info.compute_units == 0 && !info.is_gpu &&
              info.has_float64);
  EXPECT_TRUE(Tensor().shape() == Shape{0} && Tensor().dtype() == DType::float32);
  const Slice slice;
  EXPECT_TRUE(!slice.start && !slice.stop && slice.step == 1);
  EXPECT_FALSE(MatmulOptions().allow_tf32);
}

TEST(Release, SparseFieldsKeepTheirDefaults) {
  using namespace sparse;
  const Window window;
  EXPECT_TRUE(window.size == Ints{3} && window.stride == Ints{1});
  EXPECT_TRUE(window.padding == Ints{0} && window.dilation == Ints{1});
  EXPECT_FALSE(ConvOptions().relu || ConvOptions().allow_tf32 || GradientOptions().allow_tf32);
  EXPECT_FALSE(Gathering().normalize || Scattering().normalize);
  EXPECT_FALSE(VoxelizeOptions().prepend_offsets);
  const ListOptions list;
  EXPECT_TRUE(list.method == ListMethod::fused && list.max_temp_mem_mb == 64 && !list.allow_tf32);
  const SearchOptions search;
  EXPECT_TRUE(search.metric == Metric::l2 && search.kernel_size == 0 && search.voxel_size == 1);
  EXPECT_FALSE(search.ignore_query_point || search.return_distances);
}

TEST(Release, FileAndModelFieldsKeepTheirDefaults) {
  EXPECT_TRUE(ReadOptions().delimiter == 0 && ReadOptions().decimal == 0);
  EXPECT_EQ(CloudMetadata().horizontal_unit, CoordinateUnit::unknown);
  EXPECT_EQ(CloudMetadata().vertical_unit, CoordinateUnit::unknown);
  EXPECT_FALSE(RunOptions().time_stages || RunOptions().batches);
  EXPECT_TRUE(FileOptions().encoding == Encoding::binary && !FileOptions().max_memory);
  EXPECT_FALSE(FolderOptions().margins || FolderOptions().resume);
  EXPECT_EQ(FileReport().tiles, 1);
}

TEST(Release, CreationKeepsItsDefaultArguments) {
  float value = 0;
  const Tensor wrapped = Tensor::wrap(&value, {1}, {1}, DType::float32);
  EXPECT_TRUE(wrapped.is_writable() && wrapped.device().is_host());
  for (const Tensor& made : {empty({1}), zeros({1}), ones({1}), full({1}, 2), eye(1, 1)}) {
    EXPECT_TRUE(made.dtype() == DType::float32 && made.device().is_host());
  }
  EXPECT_TRUE(are_equal(eye(2, 3), eye(2, 3, 0)));
  EXPECT_TRUE(are_equal(arange(0, 3), arange(0, 3, 1, DType::int64)));
  EXPECT_EQ(linspace(0, 1, 2).dtype(), DType::float64);
  EXPECT_EQ(HashMap(1).dtype(), DType::int64);
}

TEST(Release, TensorOpsKeepTheirDefaultArguments) {
  const Tensor a = matrix();
  EXPECT_TRUE(are_equal(concatenate({a, a}), concatenate({a, a}, 0)));
  EXPECT_TRUE(are_equal(stack({a, a}), stack({a, a}, 0)));
  EXPECT_TRUE(are_equal(triu(a), triu(a, 0)) && are_equal(tril(a), tril(a, 0)));
  EXPECT_TRUE(are_equal(triul(a).first, triul(a, 0).first));
  EXPECT_TRUE(are_equal(slice(a, 0, {}, {}), a));
  EXPECT_TRUE(are_equal(sort(a), sort(a, -1)) && are_equal(argsort(a), argsort(a, -1)));
  for (const Tensor& reduced :
       {sum(a), prod(a), mean(a), min(a), max(a), any(a), all(a), argmin(a), argmax(a)}) {
    EXPECT_EQ(reduced.ndim(), 0);
  }
  EXPECT_TRUE(are_equal(addmm(a, a, eye(2, 2)), a + a));
  EXPECT_EQ(linalg::svd(a).u.shape(), (Shape{3, 3}));

  const Tensor near = Tensor::from_vector<double>({0.9e-8, 1 + 0.9e-5}, {2});
  const Tensor exact = Tensor::from_vector<double>({0, 1}, {2});
  EXPECT_TRUE(allclose(near, exact) && all(isclose(near, exact)).item<bool>());
  for (const auto& [x, y] : {std::pair{1.1e-8, 0.0}, {1 + 1.1e-5, 1.0}, {NAN, NAN}}) {
    const Tensor far = full({}, x, DType::float64);
    EXPECT_FALSE(allclose(far, y) || isclose(far, y).item<bool>()) << x;
  }
}

TEST(Release, SparseOpsKeepTheirDefaultArguments) {
  using namespace sparse;
  const Coordinates line(Tensor::from_vector<std::int32_t>({0, 3, 0, 4, 0, 7}, {3, 2}));
  EXPECT_TRUE(are_equal(submanifold_map(line).table(), submanifold_map(line, {3}, {1}).table()));
  const Window window{.stride = {2}};
  EXPECT_TRUE(are_equal(strided_map(line, window).table(),
                        strided_map(line, window, OutputRule::reached).table()));
  EXPECT_EQ(Filter(ones({3, 2, 2})).groups(), 1);
}

}  // namespace
}  // namespace pumice
