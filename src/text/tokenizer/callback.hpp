#pragma once

#include <type_traits>

namespace assay::tokenization {

// A reference to a callable, for parameters only: it neither copies nor allocates.
template <typename... Args>
class Callback {
 public:
  template <typename Callable>
    requires std::is_invocable_v<const Callable&, Args...>
  Callback(const Callable& callable)
      : callable_(&callable),
        call_([](const void* target, Args... args) { (*static_cast<const Callable*>(target))(args...); }) {}

  void operator()(Args... args) const { call_(callable_, args...); }

 private:
  const void* callable_;
  void (*call_)(const void*, Args...);
};

}  // namespace assay::tokenization
