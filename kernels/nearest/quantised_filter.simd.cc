// The quantised filter: scores every pair in 8-bit or 16-bit integers, keeps a shortlist of candidates for
// each query, and re-ranks only those by their exact distances.
#include <numeric>

#include "kernels/nearest/rerank.h"
#include "kernels/nearest/search.h"
#include "kernels/nearest/shortlist.h"

namespace cdist::CDIST_TARGET {
namespace {

// Yields the kept rows of x2 in short runs, in a scattered order. Sorted data then behaves as if shuffled:
// bounds tighten early, and a query that the scores cannot serve fails early.
class ScatteredRows {
 public:
  // The last run, which may be short, is also yielded last.
  ScatteredRows(const Search& search, Origin origin, int64_t run)
      : count_(search.job.pairs.x2_rows),
        mask_(search.filter.X2Rows(origin)),
        run_(run),
        runs_(CeilDiv(count_, run)),
        left_(runs_) {
    for (step_ = 0.618 * runs_; std::gcd(step_, runs_) != 1;) ++step_;
    next_ = (runs_ - 1 + step_) % runs_;
  }

  bool has_ended() const { return left_ == 0; }

  // Replaces `rows` with the next rows, at most `most`.
  void Take(int64_t most, std::vector<int32_t>& rows) {
    rows.clear();
    for (; left_ > 0 && int64_t(rows.size()) + run_ <= most; --left_, next_ = (next_ + step_) % runs_) {
      const int64_t end = std::min((next_ + 1) * run_, count_);
      for (int64_t row = next_ * run_; row < end; ++row) {
        if (mask_.Keeps(row)) rows.push_back(row);
      }
    }
  }

 private:
  const int64_t count_;
  const RowMask mask_;
  const int64_t run_, runs_;
  int64_t left_, step_, next_;
};

// The rows of x2 that are held in quantised form at one time.
struct Segment {
  QuantisedRows quantised;
  std::vector<int32_t> rows = {};  // Their indices, and one vector of padding.
  int64_t size = 0;
  std::atomic<bool> has_met_unquantised = false;  // Some row so far was too long to quantise, or not finite.
};

// A band of quantised queries, with their shortlists.
template <typename T>
class QuantisedBand {
 public:
  QuantisedBand(const Search& search, const Band& band, const Frame<T>& frame, const Frame<T>& of_x2,
                Precision precision, const ListSettings& settings)
      : search_(search),
        settings_(settings),
        band_(band),
        queries_(band.queries.count, band.queries.features, precision),
        storage_(new int32_t[band.queries.count * Shortlist::kWordsPerPlace * settings.Capacity()]) {
    lists_.reserve(band.queries.count);
    for (int64_t i = 0; i < band.queries.count; ++i) {
      if (i % kPanelRows == 0) {
        const Rows next = band.queries.Slice(std::min(i + kPanelRows, band.queries.count), kPanelRows);
        queries_.Fill(i, band.queries.Slice(i, kPanelRows), next, frame, /*are_queries=*/true);
      }
      const double product = rule_.MovesQueries() ? 0 : CentreProduct(i, frame, of_x2);
      const ScoreRule::Query query{*queries_.Steps(i), *queries_.Squares(i), *queries_.Errors(i), product};
      lists_.emplace_back(settings, query, &storage_[i * Shortlist::kWordsPerPlace * settings.Capacity()]);
      factors_.push_back(rule_.Factor(query));
      if (!(query.square < kInfinity<float>) || std::isnan(factors_.back()) ||
          !rule_.CanScore(band.queries, i))
        continue;
      lists_.back().LimitTo(search.radii.Of<T>(band.origin, band.RowInEntry(i)));
      live_.push_back(i);
    }
  }

  bool has_failed() const { return live_.empty(); }

  void ScoreSegment(const Segment& segment) {
    const int64_t fitting = kScoredBlockBytes / (4 * queries_.words_per_row), size = segment.size;
    const int64_t unit = search_.filter.IsPerPair() ? kMaxBlock : kTileColumns;
    const int64_t width =
        EvenSize(std::max<int64_t>(size, 1), std::clamp(fitting / unit * unit, unit, kMaxScoredRows), unit);
    for (int64_t first = 0; first < size && !has_failed(); first += width) {
      const int64_t count = std::min(width, size - first);
      const float* const slacks = segment.quantised.Errors(first);
      const Scored block{nullptr, slacks, &segment.rows[first], count,
                         *std::max_element(slacks, slacks + count)};
      for (size_t next = 0; next < live_.size(); next += kScoredQueries)
        ScoreTileRow(segment.quantised, first, block, next);
      const auto has_failed = [&](int64_t query) { return lists_[query].has_failed(); };
      live_.erase(std::remove_if(live_.begin(), live_.end(), has_failed), live_.end());
    }
  }

  // Re-ranks in two rounds. The exact distances of the best-scored few remove their quantisation error from
  // the bound, which then rules out most other candidates. Returns how many queries were answered.
  int64_t Answer(bool has_unquantised, const KnownLengths<T>& known, Outcome* outcomes) {
    TopK<T> found;
    found.Start(search_, band_);
    Reranker<T> reranker(search_, band_, known, found);
    // If k rows fill over half of their vectors, the next best rows take the spare lanes at no cost.
    const int64_t k = settings_.k, lanes = RoundUp(k, kLanes<T>), most = 2 * k > lanes ? lanes : k + 1;
    const int64_t fewest = std::max(k, most - 2);  // FindRank is quicker given a range.
    for (int64_t query : live_) {
      lists_[query].Close(has_unquantised);
      if (lists_[query].has_failed()) continue;
      lists_[query].TakeBest(fewest, most, [&](int64_t row) { reranker.Add(query, row); });
    }
    reranker.Flush();
    for (int64_t query : live_) {
      if (lists_[query].has_failed() || lists_[query].empty()) continue;
      lists_[query].LimitTo(found.Limit(query));
      lists_[query].TakeRest([&](int64_t row) { reranker.Add(query, row); });
    }
    reranker.Flush();
    int64_t answered = 0;
    for (int64_t query : live_) {
      if (lists_[query].has_failed() || !rule_.Certifies(found.Limit(query))) continue;
      found.Write(band_, query);
      outcomes[band_.RowInEntry(query)] = Outcome::kAnswered, ++answered;
    }
    return answered;
  }

 private:
  double CentreProduct(int64_t query, const Frame<T>& frame, const Frame<T>& of_x2) const {
    using Doubles = Vector<double>;
    Doubles sum = {};
    for (int64_t first = 0; first < band_.queries.features; first += kMaxSlab) {
      const Slab slab{first, std::min(kMaxSlab, band_.queries.features - first)};
      double own[kMaxSlab], centre[kMaxSlab];
      ReadPadded(band_.queries, query, slab, own);
      ReadPadded({{const_cast<T*>(of_x2.centre.data()), kDTypeOf<T>}, 0, 0, 1}, 0, slab, centre);
      for (int64_t i = 0; i < slab.count; i += kLanes<double>)
        sum += (Load(own + i) * double(frame.scale)) * (Load(centre + i) * double(of_x2.scale));
    }
    return Total(sum);
  }

  void ScoreTileRow(const QuantisedRows& x2, int64_t first, Scored block, size_t next) {
    const bool is_per_pair = search_.filter.IsPerPair();
    const auto flags = [&](int64_t query) {
      return search_.filter.PairsOf(band_.origin, band_.RowInEntry(query));
    };
    TileRow tile_row;
    for (int row = 0; row < kScoredQueries; ++row) {
      const int64_t query = live_[std::min(next + row, live_.size() - 1)];
      tile_row.words[row] = queries_.Words(query), tile_row.factors[row] = factors_[query];
      tile_row.corrections[row] = *queries_.Corrections(query);
      for (int64_t i = 0; is_per_pair && i < block.count; i += kMaxBlock)
        PrefetchFlags(flags(query) + block.rows[i], kMaxBlock);
    }
    Score(x2, first, RoundUp(block.count, kTileColumns), tile_row);
    for (int row = 0; row < kScoredQueries && next + row < live_.size(); ++row) {
      Shortlist& list = lists_[live_[next + row]];
      if (LanesAtOrBelow(Load(tile_row.lowest[row]), Splat(list.bound().At(block.widest))) == 0) continue;
      for (int64_t i = 0; is_per_pair && i < block.count; i += kMaxBlock) {
        const int64_t count = std::min(kMaxBlock, block.count - i);
        ApplyFlags(flags(live_[next + row]), block.rows + i, count, AreConsecutive(block.rows + i, count),
                   kInfinity<float>, tile_row.scores[row] + i);
      }
      block.scores = tile_row.scores[row];
      list.Push(block);
    }
  }

  static bool AreConsecutive(const int32_t* rows, int64_t count) {
    Integers gaps = {};
    for (int64_t i = 0; i + kPanelRows <= count; i += kPanelRows)
      gaps |= Load(rows + i) - LaneNumbers<float>() - int32_t(rows[0] + i);
    return count % kPanelRows == 0 && LaneBits(gaps != 0) == 0;
  }

  const Search& search_;
  const ListSettings& settings_;
  const ScoreRule& rule_ = settings_.rule;
  const Band band_;
  QuantisedRows queries_;
  const std::unique_ptr<int32_t[]> storage_;
  std::vector<float> factors_;
  std::vector<Shortlist> lists_;
  std::vector<int64_t> live_;  // The queries whose shortlists have not overflowed.
};

template <typename T>
class QuantisedSearch {
 public:
  QuantisedSearch(const Search& search, Origin origin, Precision precision)
      : search_(search), origin_(origin), precision_(precision) {}

  void Answer(const Rows& queries, const KnownLengths<T>& known, Outcome* outcomes) {
    if (!rule_->Fit(Setting())) return;
    // If x2 is one segment, a band's state lives only within its task, so all queries can go at once.
    const int64_t query_bytes = 4 * Shortlist::kWordsPerPlace * settings_.Capacity() +
                                int(precision_) * pairs_.features + sizeof(Shortlist);
    const int64_t fitting = std::max<int64_t>(kQueryStateBytes / query_bytes, 1), threads = ThreadCount();
    const int64_t most =
        pairs_.x2_rows + run_ <= segment_rows_ ? queries.count : EvenSize(queries.count, fitting, 1);
    // Several bands for each thread, but each with enough queries that scoring x2 outweighs reading it.
    const int64_t shared =
        std::max(CeilDiv(most, 4 * threads), std::min(CeilDiv(most, threads), kMaxScoredBand / 4));
    const int64_t height =
        RoundUp(std::min({kMaxScoredBand, shared, CeilDiv(fitting, threads)}), kScoredQueries);
    for (int64_t first = 0; first < queries.count; first += most)
      Answer(queries.Slice(first, most), height, known, outcomes);
  }

 private:
  static constexpr int64_t kSampledRows = 15;

  Frame<T> ChooseFrame() const {
    std::vector<int32_t> rows;
    ScatteredRows(search_, origin_, 1).Take(kSampledRows, rows);
    const std::vector<int64_t> picks(rows.begin(), rows.end());
    const Rows sample{search_.job.x2, pairs_.features, origin_.x2, int64_t(picks.size()), picks.data()};
    std::vector<T> units;
    return Frame<T>(UnitsOfX2(search_.job, sample, units), /*is_centred=*/true);
  }

  Frame<T> ChooseFrameOfQueries() const {
    if (rule_->MovesQueries()) return frame_;
    int64_t picks[kSampledRows];
    for (int64_t i = 0; i < kSampledRows; ++i) picks[i] = i * pairs_.rows / kSampledRows;
    return Frame<T>({search_.job.x1, pairs_.features, origin_.x1, kSampledRows, picks}, /*is_centred=*/false);
  }

  std::unique_ptr<ScoreRule> NewRule() const {
    return WithNorm(search_.job.metric, [](auto norm) -> std::unique_ptr<ScoreRule> {
      if constexpr (decltype(norm)::kHasSearchBounds) return norm.template NewScoreRule<T>();
      return nullptr;
    });
  }

  ScoreRule::Setting Setting() const {
    double centre_square = 0;
    for (double value : frame_.centre) centre_square += (value * frame_.scale) * (value * frame_.scale);
    return {pairs_.features, kShortest, frame_.scale, query_frame_.scale, std::sqrt(centre_square)};
  }

  void Answer(const Rows& queries, int64_t height, const KnownLengths<T>& known, Outcome* outcomes) {
    std::vector<std::unique_ptr<QuantisedBand<T>>> bands(CeilDiv(queries.count, height));
    ScatteredRows x2(search_, origin_, run_);
    std::atomic<int64_t> failures_ahead = 0;  // Failed queries less answered ones.
    do {
      QuantiseSegment(x2);
      // Give up if unquantised rows could not be ruled out even for a query at the centre with a reach of 0.
      if (segment_.has_met_unquantised && !rule_->RulesOutLonger({}, 0, kLongest)) return;
      const double cycles = 0.03 * (pairs_.features + 8) * height * segment_.size;
      ParallelFor(bands.size(), cycles, [&](int64_t begin, int64_t end) {
        for (int64_t index = begin; index < end; ++index) {
          auto& band = bands[index];
          // If 8 bits have failed most queries so far, the rest go straight to 16 bits.
          if (!band && x2.has_ended() && precision_ == Precision::kInt8 && failures_ahead > 0) continue;
          if (!band)
            band.reset(new QuantisedBand<T>(search_, {origin_, queries.Slice(index * height, height)},
                                            query_frame_, frame_, precision_, settings_));
          band->ScoreSegment(segment_);
          if (!x2.has_ended()) continue;
          const int64_t answered = band->Answer(segment_.has_met_unquantised, known, outcomes);
          failures_ahead += queries.Slice(index * height, height).count - 2 * answered;
          band.reset();
        }
      });
    } while (!x2.has_ended() &&
             !std::all_of(bands.begin(), bands.end(), [](auto& band) { return band->has_failed(); }));
  }

  void QuantiseSegment(ScatteredRows& x2) {
    x2.Take(segment_rows_, segment_.rows);
    const int64_t size = segment_.size = segment_.rows.size();
    segment_.rows.resize(size + kPanelRows);
    const int64_t panels = RoundUp(size, kTileColumns) / kPanelRows;
    ParallelFor(panels, kPanelRows * (pairs_.features + 8), [&](int64_t begin, int64_t end) {
      std::vector<T> storage;
      for (int64_t first = begin * kPanelRows; first < end * kPanelRows; first += kPanelRows) {
        const int64_t count = std::clamp<int64_t>(size - first, 0, 2 * kPanelRows);
        int64_t picks[2 * kPanelRows];
        for (int64_t i = 0; i < count; ++i) picks[i] = segment_.rows[first + i];
        const Rows rows{search_.job.x2, pairs_.features, origin_.x2, count, picks};
        const Rows own = UnitsOfX2(search_.job, rows.Slice(0, kPanelRows), storage);
        segment_.quantised.Fill(first, own, rows.Slice(own.count, kPanelRows), frame_, /*are_queries=*/false);
        float* const squares = segment_.quantised.Squares(first);
        for (int64_t i = 0; i < own.count; ++i) {
          if (squares[i] == kInfinity<float>) segment_.has_met_unquantised = true;
          if (!rule_->CanScore(own, i)) squares[i] = kInfinity<float>;
        }
      }
    });
    rule_->SetCosts(size, segment_.quantised.Squares(0), segment_.quantised.Errors(0));
  }

  const Search& search_;
  const Origin origin_;
  const Precision precision_;
  const Pairs& pairs_ = search_.job.pairs;
  const std::unique_ptr<ScoreRule> rule_ = NewRule();
  const Frame<T> frame_ = ChooseFrame(), query_frame_ = ChooseFrameOfQueries();
  const ListSettings settings_{*rule_, search_.k(),
                               MaxCandidates({pairs_.rows, pairs_.x2_rows, pairs_.features, search_.k()},
                                             precision_ == Precision::kInt8)};
  const int64_t run_ = search_.filter.IsPerPair() ? kMaxBlock : 16;  // A pair mask is read in long runs.
  // With few queries a large segment would not repay its trip to memory and back.
  const int64_t segment_bytes_ =
      std::clamp(pairs_.rows * kSegmentBytes / 256, kSegmentBytes / 8, kSegmentBytes);
  const int64_t segment_rows_ = RoundUp(
      std::clamp(segment_bytes_ / (int(precision_) * pairs_.features + 20), run_, pairs_.x2_rows + run_),
      kTileColumns);
  Segment segment_{QuantisedRows(segment_rows_, pairs_.features, precision_)};
};

}  // namespace

template <typename T>
void SearchQuantised(const Search& search, Origin origin, Outcome* outcomes) {
  constexpr int64_t kListed = 1 << 16;
  const Rows x1 = search.job.X1Rows(origin), x2 = search.job.X2Rows(origin);
  const RowMask mask = search.filter.Queries(origin);
  const bool has_lengths = IsEuclidean(search.job.metric);
  KnownLengths<T> known = has_lengths && !search.job.normalises_x2 &&
                                  FindingLengthsPays({x1.count, x2.count, x2.features, search.k()})
                              ? KnownLengths<T>(x2)
                              : KnownLengths<T>();
  for (int64_t first = 0; first < x1.count; first += kListed) {
    const KnownLengths<T> of_queries =
        has_lengths ? KnownLengths<T>(x1.Slice(first, kListed)) : KnownLengths<T>();
    known.first = of_queries.second;
    // Queries that keep too many candidates in 8 bits are tried again in 16.
    for (const Precision precision : {Precision::kInt8, Precision::kInt16}) {
      std::vector<int64_t> open;
      for (int64_t row = first; row < std::min(first + kListed, x1.count); ++row) {
        if (outcomes[row] == Outcome::kOpen && mask.Keeps(row)) open.push_back(row);
      }
      const SearchSizes sizes{int64_t(open.size()), x2.count, x2.features, search.k()};
      const bool in_8_bits = precision == Precision::kInt8;
      if ((in_8_bits && !HasByteProducts()) || !QuantisingPays(sizes, in_8_bits)) continue;
      QuantisedSearch<T>(search, origin, precision)
          .Answer({x1.x, x1.features, x1.first, sizes.queries, open.data()}, known, outcomes);
    }
  }
}

template void SearchQuantised<float>(const Search&, Origin, Outcome*);
template void SearchQuantised<double>(const Search&, Origin, Outcome*);

}  // namespace cdist::CDIST_TARGET
