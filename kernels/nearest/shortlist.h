// One query's candidates: the rows of x2 that their scores have not ruled out.
//
// A *cut* tightens the bound to the k best scores so far, and drops the rows beyond it. The list has *failed*
// if more than max_candidates remain. metrics/bounds.h defines score, slack and reach.
#pragma once

#include "kernels/nearest/integer_microkernel.h"
#include "kernels/simd/select.h"

namespace cdist::CDIST_TARGET {

// What all shortlists of one search share.
struct ListSettings {
  const ScoreRule& rule;
  int64_t k;
  int64_t max_candidates;  // Re-ranking more rows than this would not pay.

  int64_t RoomAfterCut() const { return k + 8; }
  // Includes the vector whose push triggers a cut, and the vector that FindRank writes after the end.
  int64_t Capacity() const { return max_candidates + RoomAfterCut() + 2 * kPanelRows; }
};

// A block of x2, with one query's scores.
struct Scored {
  const float *scores, *slacks;
  const int32_t* rows;
  int64_t count;
  float widest;  // The largest slack.
};

class Shortlist {
 public:
  static constexpr int kWordsPerPlace = 3;

  // `storage` has kWordsPerPlace * settings.Capacity() words.
  Shortlist(const ListSettings& settings, const ScoreRule::Query& query, int32_t* storage)
      : settings_(settings),
        query_(query),
        places_{storage, storage + settings.Capacity(),
                reinterpret_cast<float*>(storage + 2 * settings.Capacity())},
        next_cut_(settings.k + settings.RoomAfterCut()) {}

  const ScoreRule::Bound& bound() const { return bound_; }
  bool has_failed() const { return has_failed_; }

  // Rules out the rows beyond this value of the metric. NaN sets no limit.
  void LimitTo(double value) { Tighten(settings_.rule.ReachOfValue(query_, value)); }

  void Push(const Scored& block) {
    if (!has_started_) Seed(block);
    has_started_ = true;
    Append(block);
  }

  // Call after the last Push.
  void Close(bool has_unquantised) {
    if (!has_failed_ && count_ > settings_.k) Cut(settings_.k);
    if (has_unquantised && !has_failed_ && count_ >= settings_.k) TightenByScores(settings_.k);
    has_failed_ |= has_unquantised && !settings_.rule.RulesOutLonger(query_, reach_, kLongest);
  }

  // Removes the `fewest` to `most` best-scored rows, or more if they tie, and passes each to `take`.
  template <typename Take>
  void TakeBest(int64_t fewest, int64_t most, Take take) {
    const int32_t highest = count_ > most ? FindRank(places_.keys, count_, fewest, most).key : INT32_MAX;
    Keep([&](int64_t first) {
      const unsigned best =
          LanesAtOrBelow(Load(places_.keys + first), Splat(highest)) & FirstBits(count_ - first);
      for (unsigned left = best; left != 0; left &= left - 1) take(places_.rows[first + __builtin_ctz(left)]);
      return ~best;
    });
  }

  template <typename Take>
  void TakeRest(Take take) {
    KeepWithinBound();
    std::for_each(places_.rows, places_.rows + count_, take);
  }

  bool empty() const { return count_ == 0; }

 private:
  static constexpr int kSeeds = 64;

  struct Places {
    int32_t *keys, *rows;  // The keys are those of the scores.
    float* slacks;

    // Writes the chosen lanes from `place` on, and returns where they end.
    CDIST_INLINE int64_t Put(int64_t place, unsigned chosen, Integers key, Integers row,
                             Vector<float> slack) const {
      Store(keys + place, Compress(key, chosen)), Store(rows + place, Compress(row, chosen));
      Store(slacks + place, Vector<float>(Compress(Integers(slack), chosen)));
      return place + __builtin_popcount(chosen);
    }
  };

  static unsigned FirstBits(int64_t count) { return (1u << std::min<int64_t>(count, kPanelRows)) - 1; }

  // The minima of kSeeds disjoint sets of columns belong to different rows. So the k-th lowest gives a bound
  // at once, which keeps out most rows that would enter the list only to be cut.
  void Seed(const Scored& block) {
    if (settings_.k > kSeeds / 2 || block.count < 2 * kSeeds) return;
    int32_t keys[kSeeds + kPanelRows];
    for (int64_t group = 0; group < kSeeds; group += kPanelRows) {
      Vector<float> lowest = Load(block.scores + group);
      for (int64_t i = group + kSeeds; i + kPanelRows <= block.count; i += kSeeds)
        lowest = Min(Load(block.scores + i), lowest);
      Store(keys + group, FlipNegative<int32_t>(Integers(lowest)));
    }
    const int32_t key = FindRank(keys, kSeeds, settings_.k, settings_.k + settings_.k / 8).key;
    Tighten(settings_.rule.ReachOfScore(query_, FromKey<float>(key), block.widest));
    next_cut_ = settings_.max_candidates;
  }

  void Append(const Scored block) {
    // Most vectors have no row that passes, so the others are first listed without a branch.
    const Vector<float> loosest = Splat(bound_.At(block.widest));
    int32_t hopeful[kMaxScoredRows / kPanelRows], *end = hopeful;
    for (int32_t i = 0, count = block.count; i < count; i += kPanelRows) {
      *end = i, end += LanesAtOrBelow(Load(block.scores + i), loosest) != 0;
    }
    const Places places = places_;
    for (const int32_t* next = hopeful; next < end && !has_failed_;) {
      int64_t count = count_;
      const ScoreRule::Bound bound = bound_;
      for (const int64_t most = next_cut_; next < end && count < most; ++next) {
        const Vector<float> scores = Load(block.scores + *next), slacks = Load(block.slacks + *next);
        const unsigned passed = LanesAtOrBelow(scores, bound.At(slacks)) & FirstBits(block.count - *next);
        count = places.Put(count, passed, FlipNegative<int32_t>(Integers(scores)), Load(block.rows + *next),
                           slacks);
      }
      if ((count_ = count) >= next_cut_) Cut(settings_.k + settings_.k / 4);
    }
  }

  void Tighten(double reach) {
    if (reach < reach_ && reach > -kInfinity<double>)
      reach_ = reach, bound_ = settings_.rule.BoundFor(query_, reach);
  }

  void TightenByScores(int64_t most) {
    const int32_t key = FindRank(places_.keys, count_, settings_.k, most).key;
    Vector<float> slacks = {};
    for (int64_t i = 0; i < count_; i += kPanelRows) {
      slacks = (Load(places_.keys + i) <= key) & FirstLanes<float>(count_ - i)
                   ? Max(Load(places_.slacks + i), slacks)
                   : slacks;
    }
    Tighten(settings_.rule.ReachOfScore(query_, FromKey<float>(key), Highest(slacks)));
  }

  void Cut(int64_t most) {
    TightenByScores(most);
    KeepWithinBound();
    next_cut_ = std::min(2 * count_, settings_.max_candidates) + settings_.RoomAfterCut();
    has_failed_ = count_ > settings_.max_candidates;
  }

  void KeepWithinBound() {
    Keep([&, bound = bound_](int64_t i) {
      return LanesAtOrBelow(Vector<float>(FlipNegative<int32_t>(Load(places_.keys + i))),
                            bound.At(Load(places_.slacks + i)));
    });
  }

  // Compacts the list. stays(i) gives a bit for each place in the vector that starts at i.
  template <typename Stays>
  CDIST_INLINE void Keep(Stays stays) {
    int64_t kept = 0;
    const Places places = places_;
    for (int64_t i = 0, count = count_; i < count; i += kPanelRows) {
      const unsigned staying = stays(i) & FirstBits(count - i);
      kept = places.Put(kept, staying, Load(places.keys + i), Load(places.rows + i), Load(places.slacks + i));
    }
    count_ = kept;
  }

  const ListSettings& settings_;
  const ScoreRule::Query query_;
  ScoreRule::Bound bound_;
  double reach_ = kInfinity<double>;
  const Places places_;
  int64_t count_ = 0, next_cut_;
  bool has_started_ = false, has_failed_ = false;
};

}  // namespace cdist::CDIST_TARGET
