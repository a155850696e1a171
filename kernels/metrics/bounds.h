// What a norm supplies so that a search can prune pairs. nearest/README.md describes the searches.
#pragma once

#include "kernels/tiles/pack.h"

namespace cdist::CDIST_TARGET {

// Well above the relative error of any distance that cdist gives.
inline constexpr double kDistanceMargin = 5e-5;

// For the k-d tree: a norm of the gap from a query to a box that is a lower bound for every row in the box.
enum class BoxNorm { kNone, kSum, kSquares, kLargest };

// For the lower-bound scan: plain sums over the features of a query a, and of a vector of rows b.
template <typename T>
struct RoughProducts {
  Vector<T> products, row_squares;  // a.b and |b|^2.
  T query_square;
  // Each sum is off by at most half of `relative` times the sum of its terms' sizes, which leaves room for
  // centring the rows, plus `absolute` for underflow.
  T relative, absolute;
};

// For the quantised filter: how a metric scores quantised rows (nearest/quantise.h), and what a score proves.
//
// For quantised rows a' = step q and b', a pair's score is Factor q.b' plus the *cost* of b'. The score's
// error bound grows with the *slack* of b'. A *reach* is a value of the metric, in units that the rule may
// choose for each query. Lengths and scores are in the units of the Frame.
class ScoreRule {
 public:
  struct Setting {
    int64_t features;
    double absolute;            // Quantising may move a row this much more than its measured error.
    double scale, query_scale;  // What the frames multiply x2 and the queries by.
    double centre_length;
  };

  struct Query {
    float step, square, error;  // The step and squared length of a', and |a - a'|.
    double centre_product;      // a . x2's centre, unless the rule MovesQueries.
  };

  // A row is ruled out if its score is above this polynomial of its slack.
  struct Bound {
    float constant = std::numeric_limits<float>::max(), linear = 0, quadratic = 0;

    template <typename Slacks>
    CDIST_INLINE Slacks At(Slacks slack) const {
      return (slack * quadratic + linear) * slack + constant;
    }
  };

  virtual ~ScoreRule() = default;

  // Whether x2's centre is subtracted from the queries too.
  virtual bool MovesQueries() const = 0;
  // Whether a row's distances follow from its coordinates. Other rows are left to brute force.
  virtual bool CanScore(const Rows&, int64_t /*row*/) const { return true; }

  // Must be called before the methods below. Returns whether the scores can rule out any row.
  virtual bool Fit(const Setting& setting) = 0;

  // Turns x2's squared lengths into costs and its errors into slacks, in place. An infinite square stays.
  virtual void SetCosts(int64_t /*count*/, float* /*squares*/, float* /*errors*/) {}
  // NaN means that the query cannot be scored.
  virtual float Factor(const Query& query) const = 0;

  // An upper bound for every row with at most that score and that slack.
  virtual double ReachOfScore(const Query& query, double score, double slack) const = 0;
  // Converts from the metric's own units. A value of NaN or inf sets no limit.
  virtual double ReachOfValue(const Query& query, double value) const = 0;
  // The bound that every row within a finite reach meets.
  virtual Bound BoundFor(const Query& query, double reach) const = 0;

  // Whether that reach also rules out every row that is not finite, or is longer than `longest`.
  virtual bool RulesOutLonger(const Query& query, double reach, double longest) const = 0;
  // Whether a query whose k-th distance is `limit` is proved to need none of the rows that were not scored.
  virtual bool Certifies(double limit) const = 0;
};

}  // namespace cdist::CDIST_TARGET
