// cdist, pdist, nearest and their derivatives against plain loops in double.
#include <algorithm>
#include <array>

#include "tests/native/harness.h"

namespace cdist {
namespace {

using Values = std::vector<double>;

// Rows of x1 and x2, counted over all batch entries. `second` is -1 for a place that nearest left empty.
struct Pair {
  int64_t first, second;
};

// Sums, each with the sum of its terms' magnitudes, to which its rounding error is proportional.
struct Sums {
  explicit Sums(int64_t size) : values(size), magnitudes(size) {}
  void Add(int64_t i, double term, double magnitude) {
    values[i] += term, magnitudes[i] += std::abs(magnitude);
  }
  Values values, magnitudes;
};

class Problem {
 public:
  explicit Problem(int seed) : random_(seed) {
    const bool is_double = dtype_ == DType::kFloat64;
    // The extreme scales reach the rescue of squares, and the derivatives of denormal distances.
    const double tiny = is_double ? 1e-310 : 1e-39, huge = is_double ? 1e200 : 1e25;
    const bool is_plain = dtype_ == DType::kFloat16 || squared_;
    scale_ = is_plain ? 1 : random_.OneOf({1.0, 1.0, 1.0, 1.0, tiny, 1 / huge, huge});
    const double offset = random_.OneOf({0.0, 0.0, 1.0, 1.3, 20.0});  // From far pairs to near ones.
    x1_ = random_.Filled(dtype_, {outer_, 1, rows_, features_}, scale_, offset);
    x2_ = random_.Filled(dtype_, {x2_outer_, inner_, columns_, features_}, scale_, offset);
    for (int64_t k = 0; k < features_ && rows_ > 0 && columns_ > 0; ++k) x2_.Set(k, x1_[k]);
  }

  void CheckCdist() {
    Buffer y(dtype_, {outer_, inner_, rows_, columns_});
    Launch(Cdist, {&x1_, &x2_, &y}, With("all"));
    std::vector<Pair> pairs;
    for (int64_t i = 0; i < y.size(); ++i) pairs.push_back(PairAt(i / columns_, i % columns_));
    Check("all", x2_, pairs, no_picks_, y);
  }

  void CheckPdist() {
    if (rows_ * rows_ * features_ > 4 * kMaxTerms) return;
    Buffer y(dtype_, {outer_, 1, rows_ * (rows_ - 1) / 2});
    Launch(Pdist, {&x1_, &y}, With("above"));
    std::vector<Pair> pairs;
    for (int64_t i = 0; i < outer_ * rows_; ++i) {
      for (int64_t j = i + 1; j % rows_ != 0; ++j) pairs.push_back({i, j});
    }
    Check("above", x1_, pairs, no_picks_, y);
  }

  // The picks must be those of a stable sort of cdist's unrounded result.
  void CheckNearest() {
    if (columns_ == 0) return;
    const int64_t k = random_.OneOf<int64_t>({1, 1 + random_.Below(columns_), columns_});
    Buffer mask(DType::kBool, {inner_, columns_}), all(wide_, {outer_, inner_, rows_, columns_});
    const int64_t gaps = random_.OneOf({1, 3, 1000});
    for (int64_t i = 0; i < mask.size(); ++i) mask.Set(i, random_.Below(gaps + 1) != 0);
    Buffer y(dtype_, {outer_, inner_, rows_, k}), picks(DType::kInt64, y.shape);
    Launch(Cdist, {&x1_, &x2_, &all}, With("all"));
    Launch(Nearest, {&x1_, &x2_, &mask, &y, &picks}, With("picked"));
    std::vector<Pair> pairs;
    for (int64_t row = 0; row < outer_ * inner_ * rows_; ++row) {
      std::vector<int64_t> order;
      for (int64_t j = 0; j < columns_; ++j) {
        if (mask[row / rows_ % inner_ * columns_ + j] != 0) order.push_back(j);
      }
      std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
        return all[row * columns_ + a] < all[row * columns_ + b];
      });
      order.resize(k, -1);
      for (int64_t pick : order) {
        random_.Expect("picks", pairs.size(), picks[pairs.size()], pick);
        pairs.push_back(pick < 0 ? Pair{0, -1} : PairAt(row, pick));
      }
    }
    Check("picked", x2_, pairs, picks, y);
    CheckEditedPicks(picks, y);
  }

 private:
  static constexpr int64_t kMaxTerms = 100'000;

  int64_t Size(int64_t limit) {
    const int64_t size =
        random_.OneOf<int64_t>({1, 3, 16, 33, 129, 300, random_.Below(20), random_.Below(600)});
    return std::min(size, limit);
  }

  Pair PairAt(int64_t y_row, int64_t column) const {
    const int64_t entry = y_row / rows_, outer = entry / inner_;
    return {outer * rows_ + y_row % rows_, (outer % x2_outer_ * inner_ + entry % inner_) * columns_ + column};
  }

  GivenAttributes With(const char* pairs) const {
    return {{{"p", std::to_string(p_)}, {"squared", std::to_string(squared_)}, {"pairs", pairs}}};
  }

  void CheckEditedPicks(Buffer& picks, Buffer& y) {
    if (picks.size() == 0) return;
    picks.Set(random_.Below(picks.size()), random_.OneOf<int64_t>({-2, columns_, int64_t(1) << 40}));
    Buffer dx1(wide_, x1_.shape), dx2(wide_, x2_.shape);
    bool is_refused = false;
    try {
      Launch(DistanceGrad, {&x1_, &x2_, &picks, &y, &y, &dx1, &dx2}, With("picked"));
    } catch (const std::invalid_argument&) {
      is_refused = true;
    }
    random_.Expect("refusal of edited picks", 0, is_refused, true);
  }

  double Norm(const Values& d) const {
    double largest = 0, sum = 0;
    for (double x : d) largest = std::max(largest, std::abs(x));
    if (p_ == 0) return d.size() - std::count(d.begin(), d.end(), 0.0);
    if (largest == 0 || std::isinf(p_)) return largest;
    for (double x : d) sum += std::pow(std::abs(x) / largest, p_);
    return squared_ ? largest * largest * sum : largest * std::pow(sum, 1 / p_);
  }

  double Derivative(double d, double y) const {
    if (squared_) return 2 * d;
    if (d == 0 || p_ == 0) return 0;
    return std::copysign(std::isinf(p_) ? std::abs(d) == y : std::pow(std::abs(d) / y, p_ - 1), d);
  }

  void Check(const char* layout, Buffer& x2, const std::vector<Pair>& pairs, Buffer& picks, Buffer& y) {
    Buffer dy = random_.Filled(dtype_, y.shape), ty(wide_, y.shape);
    Buffer t1 = random_.Filled(wide_, x1_.shape), t2 = random_.Filled(wide_, x2.shape);
    Buffer dx1(wide_, x1_.shape), dx2(wide_, x2.shape), hx1 = dx1, hx2 = dx2;
    Launch(DistanceGrad, {&x1_, &x2, &picks, &y, &dy, &dx1, &dx2}, With(layout));
    Launch(DistanceTangent, {&x1_, &x2, &picks, &y, &t1, &t2, &ty}, With(layout));
    Launch(DistanceCurvature, {&x1_, &x2, &picks, &y, &t1, &t2, &dy, &ty, &hx1, &hx2}, With(layout));

    Sums want_dx1(dx1.size()), want_dx2(dx2.size()), want_ty(ty.size()), want_hx1 = want_dx1,
                                                                         want_hx2 = want_dx2;
    Values d(features_), derivatives(features_);
    for (int64_t n = 0; n < y.size(); ++n) {
      const int64_t i = pairs[n].first * features_, j = pairs[n].second * features_;
      if (pairs[n].second < 0) {
        random_.Expect("empty place", n, y[n], INFINITY);
        continue;
      }
      // Denormal doubles are scaled up, or this reference would lose their digits.
      const double lift = scale_ < 1 ? 0x1p100 : 1;
      for (int64_t k = 0; k < features_; ++k) d[k] = (x1_[i + k] - x2[j + k]) * lift;
      // Where p=inf ties depends on how the differences were rounded.
      for (int64_t k = 0; k < features_ && wide_ == DType::kFloat32 && std::isinf(p_); ++k) {
        d[k] = float(x1_[i + k] - x2[j + k]) * lift;
      }
      const double norm = Norm(d);
      ExpectDistance(n, y[n], p_ == 0 ? norm : norm / lift);
      for (int64_t k = 0; k < features_; ++k) {
        derivatives[k] = Derivative(d[k], norm);
        const double term = dy[n] * derivatives[k], change = derivatives[k] * (t1[i + k] - t2[j + k]);
        want_dx1.Add(i + k, term, term), want_dx2.Add(j + k, -term, term), want_ty.Add(n, change, change);
      }
      if (p_ == 0 || p_ == 1 || std::isinf(p_) || (norm == 0 && !squared_) || scale_ != 1) continue;
      for (int64_t k = 0; k < features_; ++k) {
        const double factor = dy[n] * (squared_ ? 2 : (p_ - 1) / norm),
                     across = squared_ ? 0 : derivatives[k];
        const double bend = p_ == 2 ? 1 : d[k] == 0 ? 0 : std::pow(std::abs(d[k]) / norm, p_ - 2);
        const double along = bend * (t1[i + k] - t2[j + k]),
                     term = factor * (along - across * want_ty.values[n]);
        const double magnitude = factor * (std::abs(along) + std::abs(across) * want_ty.magnitudes[n]);
        want_hx1.Add(i + k, term, magnitude), want_hx2.Add(j + k, -term, magnitude);
      }
    }
    ExpectSums("dx1", dx1, want_dx1), ExpectSums("dx2", dx2, want_dx2), ExpectSums("ty", ty, want_ty);
    if (scale_ == 1) ExpectSums("hx1", hx1, want_hx1), ExpectSums("hx2", hx2, want_hx2);
  }

  void ExpectDistance(int64_t n, double got, double want) const {
    // The relative tolerance, the smallest step and the first value that overflows. For a half type the
    // tolerance is relative to a power of two, which makes it one unit in the last place.
    static const std::map<DType, std::array<double, 3>> kLimits = {
        {DType::kFloat64, {1e-12, 0x1p-1074, INFINITY}},
        {DType::kFloat32, {1e-5, 0x1p-149, 0x1p128}},
        {DType::kFloat16, {0x1p-10, 0x1p-24, 65520}},
        {DType::kBFloat16, {0x1p-7, 0x1p-133, 0x1p128}}};
    const auto [relative, step, overflow] = kLimits.at(dtype_);
    if (want >= overflow) return random_.Expect("y", n, got, INFINITY);
    const double size = Info(dtype_).size == 2 ? std::exp2(std::logb(want)) : want;
    random_.Expect("y", n, got, want, want == 0 ? 0 : std::max(relative * size, step));
  }

  void ExpectSums(const char* what, const Buffer& got, const Sums& want) const {
    const double relative = wide_ == DType::kFloat64 ? 1e-12 : 2e-5;
    for (int64_t i = 0; i < got.size(); ++i) {
      random_.Expect(what, i, got[i], want.values[i], relative * want.magnitudes[i] + 1e-30);
    }
  }

  Random random_;
  const DType dtype_ =
      random_.OneOf({DType::kFloat32, DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBFloat16});
  const DType wide_ = dtype_ == DType::kFloat64 ? dtype_ : DType::kFloat32;
  const double p_ = random_.OneOf<double>({2, 2, 2, 2, 0, 0.5, 1, 1.5, 1.75, 3, 4, 6.5, INFINITY});
  const bool squared_ = p_ == 2 && random_.Below(4) == 0;
  const bool is_thin_ = random_.Below(4) == 0;  // Many batch entries of a few pairs.
  const int64_t outer_ = is_thin_ ? 37 : random_.OneOf({1, 1, 2}),
                x2_outer_ = random_.OneOf<int64_t>({1, outer_}), inner_ = random_.OneOf({1, 1, 3});
  const int64_t features_ = Size(kMaxTerms),
                rows_ = is_thin_ ? 1 + random_.Below(3) : Size(kMaxTerms / (features_ + 1));
  const int64_t columns_ =
      is_thin_ ? 1 + random_.Below(3) : Size(4 * kMaxTerms / (features_ * rows_ * outer_ * inner_ + 1));
  double scale_;
  Buffer x1_{dtype_, {}}, x2_{dtype_, {}}, no_picks_{DType::kInt64, {}};
};

}  // namespace

void CheckDistances(int seed) {
  Problem problem(seed);
  problem.CheckCdist();
  problem.CheckPdist();
  problem.CheckNearest();
}

}  // namespace cdist
