#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <initializer_list>
#include <string>
#include <string_view>

#include "base/environment.hpp"
#include "base/error.hpp"

// Skips the test when something from outside the project is absent. In CI that is a failure.
#define ASSAY_NEEDS(present, what)                                            \
  do {                                                                        \
    if (present) break;                                                       \
    if (::assay::environment_variable("CI")) FAIL() << "CI needs " << (what); \
    GTEST_SKIP() << "needs " << (what);                                       \
  } while (false)

namespace assay::test {

// Whether `action` throws an Error whose message holds each of `words`.
template <typename Action>
testing::AssertionResult refuses(Action&& action, std::initializer_list<std::string_view> words) {
  try {
    action();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    for (const std::string_view word : words) {
      if (message.find(word) == std::string_view::npos) {
        return testing::AssertionFailure() << "\"" << word << "\" is not in: " << message;
      }
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace assay::test
