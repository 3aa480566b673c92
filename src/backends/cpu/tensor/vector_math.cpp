// glibc's libmvec has vector forms of exp, sin and the rest. Which ones depends on its version, so
// they are looked up when first needed.

#include "backends/cpu/tensor/vector_math.hpp"

#include <dlfcn.h>

#include <array>
#include <cstring>
#include <string>

#include "backends/cpu/vector_loops.hpp"
#include "core/formulas.hpp"

namespace pumice::detail::cpu_target {

#ifdef PUMICE_AVX2
namespace {

constexpr int vector_function_cost = 16;

// Vectors are passed in registers, so each width needs a caller built for its instruction set.
template <int bytes>
struct Register;

template <>
struct Register<32> {
  using Vector [[gnu::vector_size(32), gnu::aligned(1), gnu::may_alias]] = float;

  template <int inputs>
  [[PUMICE_AVX2]] static void call(void* function, char* out, const char* a, const char* b,
                                   std::int64_t bytes) {
    for (std::int64_t at = 0; at < bytes; at += sizeof(Vector)) {
      const Vector x = *reinterpret_cast<const Vector*>(a + at);
      Vector& result = *reinterpret_cast<Vector*>(out + at);
      if constexpr (inputs == 1) {
        result = reinterpret_cast<Vector (*)(Vector)>(function)(x);
      } else {
        const Vector y = *reinterpret_cast<const Vector*>(b + at);
        result = reinterpret_cast<Vector (*)(Vector, Vector)>(function)(x, y);
      }
    }
  }
};

template <>
struct Register<64> {
  using Vector [[gnu::vector_size(64), gnu::aligned(1), gnu::may_alias]] = float;

  template <int inputs>
  [[gnu::target("avx512f")]] static void call(void* function, char* out, const char* a,
                                              const char* b, std::int64_t bytes) {
    for (std::int64_t at = 0; at < bytes; at += sizeof(Vector)) {
      const Vector x = *reinterpret_cast<const Vector*>(a + at);
      Vector& result = *reinterpret_cast<Vector*>(out + at);
      if constexpr (inputs == 1) {
        result = reinterpret_cast<Vector (*)(Vector)>(function)(x);
      } else {
        const Vector y = *reinterpret_cast<const Vector*>(b + at);
        result = reinterpret_cast<Vector (*)(Vector, Vector)>(function)(x, y);
      }
    }
  }
};

/// The last elements are padded to a vector, so that a value does not depend on its position.
template <int width, int inputs, class T>
void call_on_arrays(char* const* data, std::int64_t count, const void* context) {
  constexpr auto call = Register<width>::template call<inputs>;
  void* function = const_cast<void*>(context);
  const std::int64_t bytes = count * static_cast<std::int64_t>(sizeof(T));
  const std::int64_t whole = bytes / width * width;
  call(function, data[0], data[1], data[inputs], whole);
  if (whole == bytes) return;
  alignas(width) char last[2][width] = {};
  for (int k = 0; k < inputs; ++k) std::memcpy(last[k], data[k + 1] + whole, bytes - whole);
  call(function, last[0], last[0], last[1], width);
  std::memcpy(data[0] + whole, last[0], bytes - whole);
}

/// Finds a function by its name in the x86-64 vector ABI, such as `_ZGVdN8v_expf`.
template <int width, class T>
std::optional<TiledLoop> find(void* library, const OpTraits& traits) {
  std::string name = traits.name;
  if (name.starts_with("arc")) name.erase(1, 2);
  if (name == "power") name = "pow";
  const std::string symbol = (width == 64 ? "_ZGVeN" : "_ZGVdN") +
                             std::to_string(width / sizeof(T)) + std::string(traits.inputs, 'v') +
                             '_' + name + (sizeof(T) == 4 ? "f" : "");
  const void* function = dlsym(library, symbol.c_str());
  if (function == nullptr) return std::nullopt;
  return TiledLoop{traits.inputs == 1 ? call_on_arrays<width, 1, T> : call_on_arrays<width, 2, T>,
                   function, vector_function_cost};
}

template <class T>
std::optional<TiledLoop> loop_for(Op op) {
  static const auto loops = [] {
    std::array<std::optional<TiledLoop>, op_count> found;
    void* library = use_avx2() ? dlopen("libmvec.so.1", RTLD_NOW) : nullptr;
    for (int i = 0; library != nullptr && i < op_count; ++i) {
      const OpTraits& traits = traits_of(static_cast<Op>(i));
      found[i] =
          simd() == Simd::avx512 ? find<64, T>(library, traits) : find<32, T>(library, traits);
    }
    return found;
  }();
  return loops[static_cast<int>(op)];
}

}  // namespace

std::optional<TiledLoop> vector_math_loop(Op op, bool doubles) {
  return doubles ? loop_for<double>(op) : loop_for<float>(op);
}
#else
std::optional<TiledLoop> vector_math_loop(Op /*op*/, bool /*doubles*/) { return std::nullopt; }
#endif

}  // namespace pumice::detail::cpu_target
