#include "base/portable_math.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

namespace assay::portable {
namespace {

// ln 2 and pi / 2 in parts whose leading ones have few bits, so that their multiples are exact.
constexpr double kLn2High = 0x1.62e42feep-1;
constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
constexpr std::array<double, 3> kHalfPi = {0x1.921fbp+0, 0x1.5110bp-22, 0x1.18469898cc517p-44};

constexpr std::array<double, 18> kInverseFactorials = [] {
  std::array<double, 18> values{1};
  double factorial = 1;
  for (size_t i = 1; i < values.size(); ++i) values[i] = 1 / (factorial *= static_cast<double>(i));
  return values;
}();

// The sum of x^i / (first + i * step)! while that index is at most `last`.
double series(double x, int first, int step, int last) {
  double sum = 0;
  for (int i = last; i >= first; i -= step) sum = sum * x + kInverseFactorials[i];
  return sum;
}

double nearest_integer(double x) { return (x + 0x1.8p52) - 0x1.8p52; }

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

}  // namespace

double exp(double x) {
  if (std::isnan(x)) return x;
  if (x > 710) return std::numeric_limits<double>::infinity();
  if (x < -746) return 0;
  const double twos = nearest_integer(x * std::numbers::log2e);
  const double rest = (x - twos * kLn2High) - twos * kLn2Low;
  const auto exponent = static_cast<int>(twos);
  return series(rest, 0, 1, 13) * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2);
}

double log(double x) {
  if (x == 0) return -std::numeric_limits<double>::infinity();
  if (x < 0) return std::numeric_limits<double>::quiet_NaN();
  if (!std::isfinite(x)) return x;
  int exponent = 0;
  double mantissa = std::frexp(x, &exponent);
  if (mantissa < std::numbers::sqrt2 / 2) {
    mantissa *= 2;
    --exponent;
  }
  // ln m = 2 atanh((m - 1) / (m + 1)).
  const double s = (mantissa - 1) / (mantissa + 1);
  double sum = 0;
  for (int i = 21; i >= 1; i -= 2) sum = sum * (s * s) + 1.0 / i;
  return exponent * kLn2High + (2 * s * sum + exponent * kLn2Low);
}

SinCos sincos(double x) {
  const double quarters = nearest_integer(x * (2 / std::numbers::pi));
  double rest = x;
  for (const double part : kHalfPi) rest -= quarters * part;
  const double sine = rest * series(-rest * rest, 1, 2, 17);
  const double cosine = series(-rest * rest, 0, 2, 16);
  // The low bits of this sum's mantissa are those of `quarters`, whatever x is.
  switch (std::bit_cast<uint64_t>(quarters + 0x1.8p52) & 3) {
    case 0:
      return {sine, cosine};
    case 1:
      return {cosine, -sine};
    case 2:
      return {-sine, -cosine};
    default:
      return {-cosine, sine};
  }
}

}  // namespace assay::portable
