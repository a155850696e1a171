// What a norm supplies so that a search can skip pairs: see docs/design.md.
#pragma once

#include "kernels/vector/pack.h"

namespace cdist {
inline namespace CDIST_TARGET {

// Well above the relative error of any distance that cdist gives.
inline constexpr double kDistanceMargin = 5e-5;

// For the tree: a norm of the gap between a query and a box, which no row in that box is nearer than.
enum class Gap { kNone, kSum, kSquares, kLargest };

// For a glance: calls add(query's features, row's features, parity) for each vector. Two parities make two
// chains of sums.
template <typename T, typename Add>
CDIST_INLINE void AlongRows(const T* query, const T* row, int64_t features, Add add) {
  int64_t i = 0;
  for (; i + 2 * kLanes<T> <= features; i += 2 * kLanes<T>) {
    CDIST_UNROLL
    for (int line = 0; line < 2 * kVectorBytes; line += 64) PrefetchAhead(row + i + line / sizeof(T));
    add(Load(query + i), Load(row + i), 0);
    add(Load(query + i + kLanes<T>), Load(row + i + kLanes<T>), 1);
  }
  for (; i < features; i += kLanes<T>) {
    add(LoadFirst(query + i, features - i), LoadFirst(row + i, features - i), 0);
  }
}

// For the screen: how a metric scores rows that are rounded as in search/rounding.h, and what a score proves.
//
// For rounded rows a' = step q and b', a pair's score is Factor q.b' plus the cost of b'. A `square` is the
// squared length of a rounded query. Lengths and scores are in the units of the frames.
class ScreenRule {
 public:
  struct Setting {
    int64_t features, x2_rows;
    double relative, absolute;  // Rounding moves a row x by at most relative |x| + absolute.
    double scale, query_scale;  // The frames' units in one of the inputs'.
    double centre_length;
  };

  virtual ~ScreenRule() = default;

  // Whether the queries are moved by x2's centre too.
  virtual bool MovesQueries() const = 0;
  // Whether a row's place decides its distances. Any other is left to the full search.
  virtual bool HasPlace(const Rows&, int64_t /*row*/) const { return true; }

  // Comes before the rest. Returns whether the screen can be of any use.
  virtual bool Fit(const Setting& setting) = 0;

  // Turns the squared lengths of these rows of x2 into their costs. An infinite one stays so.
  virtual void SetCosts(const int32_t* /*rows*/, int64_t /*count*/, float* /*squares*/) {}
  // NaN gives the query up.
  virtual float Factor(float step, float square) const = 0;

  // The highest score that matters, before any row has been seen. The radius is in the metric's units, or
  // NaN.
  virtual double FirstBound(float /*square*/, double /*radius*/) const { return kInfinity<double>; }
  // The same, given that k rows score at most `score`, each with its slack added.
  virtual double BoundFor(float square, double score) const = 0;
  // For each row of x2, or null for none.
  virtual const float* Slacks() const { return nullptr; }

  // Whether that bound also rules out every row that is not finite, or is longer than `longest`.
  virtual bool RulesOutLonger(float square, float bound, double longest) const = 0;
  // Whether a query whose k-th distance is this is answered.
  virtual bool Certifies(double limit) const = 0;
};

}  // namespace CDIST_TARGET
}  // namespace cdist
