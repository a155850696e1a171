// Unit rows and their derivatives, a row at a time and in double.
#include "kernels/metrics/unit_rows.h"

#include <cmath>

#include "kernels/runtime/pool.h"
#include "kernels/simd/convert.h"
#include "kernels/simd/power.h"

namespace cdist {
namespace {

using V = Vector<double>;
constexpr int kWidth = kLanes<double>;

// One row, padded with zeros to whole vectors.
class Row {
 public:
  explicit Row(int64_t features) : features_(features), values_(RoundUp(features, kWidth)) {}

  void Read(Array from, int64_t offset) {
    Store(&values_.back() + 1 - kWidth, V{});
    ReadFloats(from, offset, features_, values_.data());
  }
  void Write(Array to, int64_t offset) const { WriteFloats(values_.data(), features_, to, offset); }

  V operator[](int64_t feature) const { return Load(&values_[feature]); }

  // Sets each vector to value(its first feature).
  template <typename Value>
  void Set(Value value) {
    double* to = values_.data();
    for (int64_t i = 0, end = features_; i < end; i += kWidth) Store(to + i, value(i));
  }

  double Dot(const Row& other) const {
    V sums[4] = {};
    for (int64_t i = 0; i < features_; i += kWidth) {
      // Four rotating sums hide the latency of MulAdd.
      const V sum = MulAdd((*this)[i], other[i], sums[0]);
      sums[0] = sums[1], sums[1] = sums[2], sums[2] = sums[3], sums[3] = sum;
    }
    return Total(SumPairwise(sums));
  }

  bool IsZero() const {
    return std::all_of(values_.begin(), values_.end(), [](double value) { return value == 0; });
  }

  // Kept as two factors, since their product may be out of range.
  struct InverseLength {
    double scale, rest;

    V Times(V x) const { return x * rest * scale; }
  };

  // Divides the row by its length. A zero row has an inverse length of 0.
  InverseLength Normalise() {
    double scale = 1, square = Dot(*this);
    if (!(square > 0x1p-900 && square < 0x1p900)) {
      scale = square < 1 ? 0x1p600 : 0x1p-600;
      Set([&](int64_t i) { return (*this)[i] * scale; });
      square = Dot(*this);
    }
    const double rest = square == 0 ? 0 : square < kInfinity<double> ? 1 / std::sqrt(square) : NAN;
    Set([&, from = values_.data()](int64_t i) { return Load(from + i) * rest; });
    return {scale, rest};
  }

 private:
  const int64_t features_;
  std::vector<double> values_;
};

template <typename T>
void MarkIfZero(T& first_value, bool is_zero) {
  first_value = is_zero ? T(-0.0) : first_value + T(0);
}

template <typename Visit>
void ForEachRange(const Rows& x, Visit visit) {
  ParallelFor(x.count, 60 + 2 * x.features, visit);
}

}  // namespace

template <>
void Normalise<kTarget>(const Rows& x, Array units) {
  if (x.features == 0) return;
  ForEachRange(x, [&](int64_t begin, int64_t end) {
    Row u(x.features);
    for (int64_t row = begin; row < end; ++row) {
      u.Read(x.x, x.Offset(row));
      const bool is_zero = u.Normalise().rest == 0;
      const int64_t offset = row * x.features;
      u.Write(units, offset);
      units.dtype == DType::kFloat64 ? MarkIfZero(units.As<double>()[offset], is_zero)
                                     : MarkIfZero(units.As<float>()[offset], is_zero);
    }
  });
}

template <>
void ProjectHalved<kTarget>(const Rows& x, Array vectors, Array out) {
  ForEachRange(x, [&](int64_t begin, int64_t end) {
    Row u(x.features), v(x.features);
    for (int64_t row = begin; row < end; ++row) {
      v.Read(vectors, x.Offset(row));
      if (!v.IsZero()) {
        u.Read(x.x, x.Offset(row));
        const Row::InverseLength inverse = u.Normalise();
        const double along = u.Dot(v);
        v.Set(
            [&](int64_t i) { return inverse.rest == 0 ? V{} : inverse.Times(0.5 * (v[i] - along * u[i])); });
      }
      v.Write(out, x.Offset(row));
    }
  });
}

template <>
void PullBackHvp<kTarget>(const Rows& x, Array gradients, Array tangents, Array dx) {
  ForEachRange(x, [&](int64_t begin, int64_t end) {
    Row u(x.features), g(x.features), t(x.features), hvp(x.features);
    for (int64_t row = begin; row < end; ++row) {
      const int64_t offset = x.Offset(row);
      g.Read(gradients, offset), hvp.Read(dx, offset);
      if (g.IsZero() && hvp.IsZero()) continue;
      u.Read(x.x, offset), t.Read(tangents, offset);
      const Row::InverseLength inverse = u.Normalise();
      const double ug = u.Dot(g), ut = u.Dot(t), radial = g.Dot(t) - 3 * ug * ut, along = u.Dot(hvp);
      hvp.Set([&](int64_t i) {
        // J itself changes along t by -((u.g) t + (u.t) g + radial u) / |x|^2.
        const V of_jacobian = inverse.Times(0.5 * (ug * t[i] + ut * g[i] + radial * u[i]));
        return inverse.rest == 0 ? V{} : inverse.Times(hvp[i] - along * u[i] - of_jacobian);
      });
      hvp.Write(dx, offset);
    }
  });
}

}  // namespace cdist
