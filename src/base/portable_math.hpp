#pragma once

// Functions that give the same bits on every machine, which libm's do not. They use only IEEE arithmetic, and
// are good to about 1e-15.
namespace assay::portable {

double exp(double x);
double log(double x);
// For base > 0.
inline double pow(double base, double exponent) { return exp(exponent * log(base)); }

struct SinCos {
  double sin;
  double cos;
};
// For |x| < 2^31. The error is absolute.
SinCos sincos(double x);

}  // namespace assay::portable
