#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

namespace assay {

template <typename Signature>
class FunctionRef;

// A borrowed callable. Unlike std::function, it never allocates.
template <typename Result, typename... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <std::invocable<Args...> Callable>
    requires(!std::same_as<Callable, FunctionRef> && !std::is_function_v<Callable>)
  FunctionRef(const Callable& callable)
      : callable_(&callable), call_([](const void* target, Args... args) -> Result {
          return (*static_cast<const Callable*>(target))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Args...);
};

}  // namespace assay
