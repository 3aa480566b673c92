#include <gtest/gtest.h>

#include <type_traits>

#include <pumice/dtype.hpp>

namespace pumice::testing {
namespace {

static_assert(itemsize(DType::bfloat16) == 2 && is_floating(DType::bfloat16));
static_assert(!is_integer(DType::bool_) && !is_unsigned(DType::bool_));

TEST(DTypes, EachRowOfTheTableDescribesItsElementType) {
  ASSERT_GT(detail::dtype_count, static_cast<int>(DType::float64));
  for (int i = 0; i < detail::dtype_count; ++i) {
    const auto dtype = static_cast<DType>(i);
    SCOPED_TRACE(dtype);
    EXPECT_EQ(detail::parse_dtype(dtype_name(dtype)), dtype);
    visit_dtype(dtype, [&]<class T>() {
      constexpr bool is_whole = std::is_integral_v<T> && !std::is_same_v<T, bool>;
      EXPECT_EQ(dtype_of<T>(), dtype);
      EXPECT_EQ(itemsize(dtype), int{sizeof(T)});
      EXPECT_EQ(is_floating(dtype), !std::is_integral_v<T>);
      EXPECT_EQ(is_integer(dtype), is_whole);
      EXPECT_EQ(is_unsigned(dtype), is_whole && std::is_unsigned_v<T>);
    });
  }
}

TEST(DTypes, AValuePastTheTableIsNotTakenForADouble) {
  const auto unknown = static_cast<DType>(detail::dtype_count);
  EXPECT_FALSE(is_floating(unknown) || is_integer(unknown));
  EXPECT_EQ(itemsize(unknown), 0);
}

}  // namespace
}  // namespace pumice::testing
