#pragma once

// Compile-time checks that a declaration is still as it was released. They accept new overloads,
// and new fields or enumerators at the end. A removal or a change fails to compile.

#include <cstddef>
#include <initializer_list>
#include <tuple>
#include <type_traits>
#include <utility>

namespace pumice::testing::release {

template <class Signature>
struct Parameters;

template <class Result, class... Types>
struct Parameters<Result(Types...)> {
  /// Whether `Call` accepts these parameters without the last `Defaults` of them.
  template <std::size_t Defaults, class Call>
  static constexpr bool fit = []<std::size_t... I>(std::index_sequence<I...>) {
    return std::is_invocable_v<Call, std::tuple_element_t<I, std::tuple<Types...>>...>;
  }(std::make_index_sequence<sizeof...(Types) - Defaults>());
};

template <class Result, class... Types>
struct Parameters<Result(Types...) const> : Parameters<Result(Types...)> {};

template <class Signature>
constexpr bool is_function(Signature* /*function*/) {
  return true;
}

template <class Class, class Type>
constexpr bool is_member(Type Class::* /*member*/) {
  return true;
}

template <class Type>
struct FieldAt {
  std::size_t offset;
};

/// Whether the struct's first fields are these, in order and with none in between. Its designated
/// initialisers, and those that go by position, then keep their meaning.
template <class Struct, class... Types>
constexpr bool begins_with(FieldAt<Types>... fields) {
  std::size_t end = 0;
  const auto comes_next = [&end]<class Type>(FieldAt<Type> field) {
    const bool is_next = field.offset >= end && field.offset < end + alignof(Type);
    end = field.offset + sizeof(Type);
    return is_next;
  };
  return std::is_aggregate_v<Struct> && requires { Struct{std::declval<Types>()...}; } &&
         (comes_next(fields) && ...);
}

template <class Struct, class Type>
constexpr FieldAt<Type> field_at(Type Struct::* /*field*/, std::size_t offset) {
  return {offset};
}

template <class Underlying, class Enum>
constexpr bool count_from_zero(std::initializer_list<Enum> values) {
  int expected = 0;
  for (const Enum value : values) {
    if (static_cast<int>(value) != expected++) return false;
  }
  return std::is_same_v<std::underlying_type_t<Enum>, Underlying>;
}

}  // namespace pumice::testing::release

#define CALLER(callee) decltype([](auto&&... given) -> decltype(void(callee(given...))) {})

/// A function with exactly this signature, whose last `defaults` arguments may be left out.
#define FUNCTION(name, defaults, ...)             \
  static_assert(is_function<__VA_ARGS__>(&name)); \
  static_assert(Parameters<__VA_ARGS__>::fit<defaults, CALLER(name)>)

#define METHOD(Class, name, defaults, ...)                    \
  static_assert(is_member<Class, __VA_ARGS__>(&Class::name)); \
  static_assert(Parameters<__VA_ARGS__>::fit<defaults, CALLER(std::declval<Class&>().name)>)

#define STRUCT(Name, ...)                    \
  static_assert([] {                         \
    using Struct = Name;                     \
    return begins_with<Struct>(__VA_ARGS__); \
  }())

#define FIELD(name, ...) field_at<Struct, __VA_ARGS__>(&Struct::name, offsetof(Struct, name))

#define ENUM(Name, Underlying, ...)                    \
  static_assert([] {                                   \
    using enum Name;                                   \
    return count_from_zero<Underlying>({__VA_ARGS__}); \
  }())
