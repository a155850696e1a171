// |x|^q for one q, with no logarithm: a polynomial of the mantissa, times table entries for the exponent.
//
// A table is one vector, so it takes a few of the exponent's bits. That needs floats in 8 lanes or more.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/runtime/pool.h"
#include "kernels/simd/power.h"

namespace cdist {
inline namespace CDIST_TARGET {

class PowerTable {
  using V = Vector<float>;
  static constexpr int kBits = kLanes<float> == 16 ? 4 : 3, kTables = (8 + kBits - 1) / kBits, kTerms = 7;

 public:
  static constexpr bool kExists = kLanes<float> >= 8;

  PowerTable() = default;

  // For 0 < q <= 3, and arguments that have been multiplied by 2^shift.
  PowerTable(double q, int shift) {
    // The lower tables are centred on 1, which leaves the most range to the highest.
    int bias = kBias<float> + shift;
    for (int table = 0; table < kTables; ++table) {
      const int centre = table + 1 < kTables ? 1 << (kBits * (table + 1) - 1) : bias;
      bias -= centre;
      for (int i = 0; i < kLanes<float>; ++i) {
        const double exponent = q * ((i << kBits * table & 255) - centre);
        tables_[table][i] = exponent < 1 - kBias<float> ? 0
                            : exponent < kBias<float>   ? std::exp2(exponent)
                                                        : INFINITY;
      }
    }
    Interpolate(q);
  }

  // It takes 0 and denormals for the smallest exponent, and inf and NaN for the largest. It may give 0 below
  // 2^(-63 - shift) or for a power below 2^-78, and inf from 2^(65 - shift) or for a power above 2^100.
  CDIST_INLINE V operator()(V x) const {
    V scale = LookUp(0, x);
    CDIST_UNROLL
    for (int table = 1; table < kTables; ++table) scale *= LookUp(table, x);
    const V mantissa = V((Bits<V>(x) & 0x7fffff) | Bits<V>(Splat(1.f)));
    return Polynomial(mantissa - 1.5f, coefficients_) * scale;
  }

 private:
  CDIST_INLINE V LookUp([[maybe_unused]] int table, V x) const {
#if defined(__AVX512F__)
    return _mm512_permutexvar_ps(__m512i(Bits<V>(x) >> (23 + kBits * table)), tables_[table]);
#elif defined(__AVX2__)
    return _mm256_permutevar8x32_ps(tables_[table], __m256i(Bits<V>(x) >> (23 + kBits * table)));
#else
    return x;
#endif
  }

  // (1.5 + x)^q for |x| <= 1/2, through Chebyshev's points, by Newton's divided differences.
  void Interpolate(double q) {
    double points[kTerms], differences[kTerms], sums[kTerms] = {};
    for (int i = 0; i < kTerms; ++i) {
      points[i] = std::cos(M_PI * (i + 0.5) / kTerms) / 2, differences[i] = std::pow(1.5 + points[i], q);
    }
    for (int order = 1; order < kTerms; ++order) {
      for (int i = kTerms - 1; i >= order; --i) {
        differences[i] = (differences[i] - differences[i - 1]) / (points[i] - points[i - order]);
      }
    }
    for (int i = kTerms - 1; i >= 0; --i) {
      for (int j = kTerms - 1; j >= 0; --j)
        sums[j] = (j > 0 ? sums[j - 1] : differences[i]) - points[i] * sums[j];
    }
    std::copy_n(sums, kTerms, coefficients_.begin());
  }

  V tables_[kTables];
  std::array<float, kTerms> coefficients_;
};

// This thread's last table for that shift, made again if q has changed.
template <int kShift>
const PowerTable& PowerTableFor(double q) {
  struct Known {
    double q = 0;
    PowerTable table;
  };
  auto& [known, table] = Scratch<Known>();
  if (std::exchange(known, q) != q) table = PowerTable(q, kShift);
  return table;
}

}  // namespace CDIST_TARGET
}  // namespace cdist
