// The floor of the real part of a complex quotient.
//
// No product of three doubles overflows or underflows in long double, so nothing needs scaling.
#pragma once

#include <array>
#include <complex>
#include <numeric>

#include "kernels/floor_divide/real.h"

namespace cdist::CDIST_TARGET {

// An exact sum of products, as Shewchuk's expansion: terms that ascend and do not overlap.
class ExactSum {
 public:
  void AddProduct(long double x, long double y) {
    for (long double term : Product(x, y)) Add(term);
  }

  void AddProduct(long double x, long double y, long double z) {
    for (long double term : Product(x, y)) AddProduct(term, z);
  }

  long double Rounded() const { return std::accumulate(terms_, terms_ + count_, 0.0L); }
  bool IsNegative() const { return count_ > 0 && terms_[count_ - 1] < 0; }

 private:
  using Pair = std::array<long double, 2>;

  static Pair Halves(long double x) {
    constexpr long double kSplitter = (1ULL << (std::numeric_limits<long double>::digits + 1) / 2) + 1;
    const long double spread = x * kSplitter, high = spread - (spread - x);
    return {high, x - high};
  }

  // Dekker's product: the rounded value and its error. An fma in long double is emulated, and far slower.
  static Pair Product(long double x, long double y) {
    const auto [x_high, x_low] = Halves(x);
    const auto [y_high, y_low] = Halves(y);
    const long double product = x * y;
    return {product, x_high * y_high - product + x_high * y_low + x_low * y_high + x_low * y_low};
  }

  void Add(long double x) {
    if (x == 0) return;
    int kept = 0;
    for (int i = 0; i < count_; ++i) {
      const long double sum = x + terms_[i], taken = sum - x,
                        lost = (x - (sum - taken)) + (terms_[i] - taken);
      if (lost != 0) terms_[kept++] = lost;
      x = sum;
    }
    if (x != 0) terms_[kept++] = x;
    count_ = kept;
  }

  long double terms_[12];  // Enough for two products of two factors and two of three.
  int count_ = 0;
};

// Exact below 2^60, and above that within one unit in the last place of a double.
inline std::complex<double> FloorOfQuotient(std::complex<double> a, std::complex<double> b) {
  if (b.imag() == 0) return FloorOfQuotients(Splat(a.real()), Splat(b.real()))[0];
  const long double p = a.real(), q = a.imag(), r = b.real(), s = b.imag();
  const long double norm = r * r + s * s, size = std::abs(p * r) + std::abs(q * s);
  if (!std::isfinite(norm + size)) return std::floor((a / b).real());

  const long double estimate = (p * r + q * s) / norm;
  const long double error = 4 * std::numeric_limits<long double>::epsilon() * size / norm;
  long double nearest = std::rint(estimate);
  if (std::abs(estimate - nearest) > error) return double(nearest - int(estimate < nearest));

  ExactSum remainder;
  remainder.AddProduct(p, r);
  remainder.AddProduct(q, s);
  nearest = std::rint(remainder.Rounded() / norm);
  remainder.AddProduct(r, r, -nearest);
  remainder.AddProduct(s, s, -nearest);
  return double(nearest - int(remainder.IsNegative()));
}

}  // namespace cdist::CDIST_TARGET
