// |x|^q for one q, with no logarithm: a polynomial of the mantissa, times table entries for the exponent.
//
// Each table is one vector, indexed by a few bits of the exponent, so the method needs 8 lanes or more.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/runtime/pool.h"
#include "kernels/simd/power.h"

namespace cdist::CDIST_TARGET {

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

  // Treats 0 and denormals as the smallest exponent, and inf and NaN as the largest. May return 0 for x below
  // 2^(-63 - shift) or a power below 2^-78, and inf for x from 2^(65 - shift) or a power above 2^100.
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

  // Interpolates (1.5 + x)^q for |x| <= 1/2 at the Chebyshev nodes, by Newton's divided differences.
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

// This thread's cached table for that shift, rebuilt when q changes.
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

}  // namespace cdist::CDIST_TARGET
