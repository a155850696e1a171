// What a norm supplies so that a search can skip pairs: see docs/design.md.
#pragma once

#include "kernels/tiles/pack.h"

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
    for (int line = 0; line < 2 * kVectorBytes; line += 64) PrefetchAhead(row + i, 4096 + line);
    add(Load(query + i), Load(row + i), 0);
    add(Load(query + i + kLanes<T>), Load(row + i + kLanes<T>), 1);
  }
  for (; i < features; i += kLanes<T>) {
    add(LoadFirst(query + i, features - i), LoadFirst(row + i, features - i), 0);
  }
}

// For the screen: how a metric scores rows that are rounded as in search/rounding.h, and what a score proves.
//
// For rounded rows a' = step q and b', a pair's score is Factor q.b' plus the cost of b'. How far that may be
// off grows with the `span` of b'. A `reach` is a value of the metric, in whatever units suit the rule for
// that query. Lengths and scores are in the units of the frames.
class ScreenRule {
 public:
  struct Setting {
    int64_t features;
    double absolute;            // Rounding may move a row this much more than its measured error.
    double scale, query_scale;  // The frames' units in one of the inputs'.
    double centre_length;
  };

  struct Query {
    float step, square, error;  // Of a', and how far that is from a.
    double centre_product;      // With x2's centre, unless the rule MovesQueries.
  };

  // No row matters whose score is above this polynomial of its span.
  struct Bound {
    float constant = std::numeric_limits<float>::max(), linear = 0, quadratic = 0;

    template <typename Spans>
    CDIST_INLINE Spans At(Spans span) const {
      return (span * quadratic + linear) * span + constant;
    }
  };

  virtual ~ScreenRule() = default;

  // Whether the queries are moved by x2's centre too.
  virtual bool MovesQueries() const = 0;
  // Whether a row's place decides its distances. Any other is left to the full search.
  virtual bool HasPlace(const Rows&, int64_t /*row*/) const { return true; }

  // Comes before the rest. Returns whether the screen can be of any use.
  virtual bool Fit(const Setting& setting) = 0;

  // Turns some rows' squared lengths into their costs, and their errors into their spans. An infinite square
  // stays.
  virtual void SetCosts(int64_t /*count*/, float* /*squares*/, float* /*errors*/) {}
  // NaN gives the query up.
  virtual float Factor(const Query& query) const = 0;

  // No row with at most that score and span is farther.
  virtual double ReachOfScore(const Query& query, double score, double span) const = 0;
  // From the metric's own units. It may be NaN or inf for no limit.
  virtual double ReachOfValue(const Query& query, double value) const = 0;
  // The reach is finite.
  virtual Bound BoundFor(const Query& query, double reach) const = 0;

  // Whether that reach also rules out every row that is not finite, or is longer than `longest`.
  virtual bool RulesOutLonger(const Query& query, double reach, double longest) const = 0;
  // Whether a query whose k-th distance is this is answered.
  virtual bool Certifies(double limit) const = 0;
};

}  // namespace CDIST_TARGET
}  // namespace cdist
