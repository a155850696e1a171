// Scores every pair in integers, keeps a shortlist for each query, and measures only those.
#include <numeric>

#include "kernels/vector/search/integer_product.h"
#include "kernels/vector/search/shortlist.h"

namespace cdist {
inline namespace CDIST_TARGET {
namespace {

// The admitted rows of x2, a few neighbours at a time in a scattered order. Then sorted rows behave as
// shuffled ones do: bounds tighten early, and so does a query learn that the screen cannot serve it.
class ScatteredRows {
 public:
  // The last run, which may be short, also comes last.
  ScatteredRows(const Search& search, Origin origin, const ScreenRule& rule, int64_t run)
      : x2_{search.job.x2, search.job.pairs.features, origin.x2, search.job.pairs.x2_rows},
        mask_(search.filter.X2Rows(origin)),
        rule_(rule),
        run_(run),
        runs_(CeilDiv(x2_.count, run)),
        left_(runs_) {
    for (step_ = 0.618 * runs_; std::gcd(step_, runs_) != 1;) ++step_;
    next_ = (runs_ - 1 + step_) % runs_;
  }

  bool has_ended() const { return left_ == 0; }

  // Replaces `rows` with at most `most` more.
  void Take(int64_t most, std::vector<int32_t>& rows) {
    rows.clear();
    for (; left_ > 0 && int64_t(rows.size()) + run_ <= most; --left_, next_ = (next_ + step_) % runs_) {
      const int64_t end = std::min((next_ + 1) * run_, x2_.count);
      for (int64_t row = next_ * run_; row < end; ++row) {
        if (mask_.Admits(row) && rule_.HasPlace(x2_, row)) rows.push_back(row);
      }
    }
  }

 private:
  const Rows x2_;
  const RowMask mask_;
  const ScreenRule& rule_;
  const int64_t run_, runs_;
  int64_t left_, step_, next_;
};

// Some rows of x2, rounded.
struct RoundedPart {
  RoundedRows rounded;
  std::vector<int32_t> rows = {};
  bool has_met_unrounded = false;  // In this part or an earlier one: a row that is too long, or not finite.
};

template <typename T>
class ScreenedBand {
 public:
  ScreenedBand(const Search& search, const Band& band, const Frame<T>& frame, const ListSettings& settings)
      : search_(search),
        rule_(settings.rule),
        band_(band),
        queries_(band.queries.count, band.queries.features),
        storage_(new int32_t[band.queries.count * 2 * settings.Capacity()]) {
    const RowMask mask = search.filter.Queries(band.origin);
    lists_.reserve(band.queries.count);
    for (int64_t query = 0; query < band.queries.count; ++query) {
      if (query % kPanelRows == 0) queries_.Fill(query, band.queries.Part(query, kPanelRows), frame);
      const float square = *queries_.Squares(query);
      const T radius = search.radii.Of<T>(band.origin, band.RowInEntry(query));
      lists_.emplace_back(settings, square, radius, &storage_[query * 2 * settings.Capacity()]);
      factors_.push_back(rule_.Factor(*queries_.Steps(query), square));
      const bool has_scores =
          square < kInfinity<float> && !std::isnan(factors_.back()) && rule_.HasPlace(band.queries, query);
      if (has_scores && mask.Admits(band.RowInEntry(query))) live_.push_back(query);
    }
  }

  bool has_failed() const { return live_.empty(); }

  void Screen(const RoundedPart& part) {
    const int64_t fitting = kScreenBlockBytes / (4 * queries_.words_per_row) / kTileColumns * kTileColumns;
    const int64_t width = std::clamp<int64_t>(fitting, kTileColumns, kScreenColumns), size = part.rows.size();
    for (int64_t first = 0; first < size && !has_failed(); first += width) {
      const int64_t count = std::min(width, size - first);
      const int32_t* rows = &part.rows[first];
      const bool are_consecutive =
          search_.filter.IsPerPair() && std::adjacent_find(rows, rows + count, [](int32_t a, int32_t b) {
                                          return b != a + 1;
                                        }) == rows + count;
      for (size_t next = 0; next < live_.size(); next += kStripRows) {
        ScreenStrip(part, first, count, are_consecutive, next);
      }
      const auto has_failed = [&](int64_t query) { return lists_[query].has_failed(); };
      live_.erase(std::remove_if(live_.begin(), live_.end(), has_failed), live_.end());
    }
  }

  void Answer(bool has_unrounded_rows, const KnownLengths<T>& known, Outcome* outcomes) {
    Neighbours<T> found;
    for (int64_t query : live_) {
      Shortlist& list = lists_[query];
      list.Close(has_unrounded_rows);
      if (list.has_failed()) continue;
      const Band one{band_.origin, band_.queries.Part(query, 1)};
      found.Start(search_, one);
      for (int64_t first = 0; first < list.size(); first += kMaxBlock) {
        const int64_t only = 0, count = std::min(kMaxBlock, list.size() - first);
        int64_t indices[kMaxBlock];
        std::copy_n(list.rows() + first, count, indices);
        Prefetch({search_.job.x2, one.queries.features, one.origin.x2, count, indices});
        found.OfferRows(one, &only, 1, indices, count, known);
      }
      if (!rule_.Certifies(found.Limit(0))) continue;
      found.Write(one, 0);
      outcomes[one.RowInEntry(0)] = Outcome::kAnswered;
    }
  }

 private:
  void ScreenStrip(const RoundedPart& part, int64_t first, int64_t count, bool are_consecutive, size_t next) {
    const bool is_per_pair = search_.filter.IsPerPair();
    const auto flags = [&](int64_t query) {
      return search_.filter.PairsOf(band_.origin, band_.RowInEntry(query));
    };
    const int32_t* rows = &part.rows[first];
    Strip strip;
    for (int row = 0; row < kStripRows; ++row) {
      const int64_t query = live_[std::min(next + row, live_.size() - 1)];
      strip.words[row] = queries_.Words(query), strip.factors[row] = factors_[query];
      if (is_per_pair) PrefetchFlags(flags(query) + rows[0], count);
    }
    Score(part.rounded, first, RoundUp(count, kTileColumns), strip);
    for (int row = 0; row < kStripRows && next + row < live_.size(); ++row) {
      Shortlist& list = lists_[live_[next + row]];
      if (LaneBits(Load(strip.lowest[row]) <= list.bound()) == 0) continue;
      if (is_per_pair) {
        ApplyFlags(flags(live_[next + row]), rows, count, are_consecutive, kInfinity<float>,
                   strip.scores[row]);
      }
      list.Offer(strip.scores[row], rows, count);
    }
  }

  const Search& search_;
  const ScreenRule& rule_;
  const Band band_;
  RoundedRows queries_;
  const std::unique_ptr<int32_t[]> storage_;
  std::vector<float> factors_;
  std::vector<Shortlist> lists_;
  std::vector<int64_t> live_;  // The queries that have not failed.
};

template <typename T>
class Screen {
 public:
  Screen(const Search& search, Origin origin) : search_(search), origin_(origin) {}

  void Answer(Outcome* outcomes) {
    if (!rule_->Fit(Setting())) return;
    // With one part, a band ends in the task that starts it.
    const int64_t query_bytes = 8 * settings_.Capacity() + 2 * pairs_.features + sizeof(Shortlist);
    const int64_t fitting = std::max<int64_t>(kScreenQueryBytes / query_bytes, 1);
    const int64_t most =
        pairs_.x2_rows + run_ <= part_rows_ ? pairs_.rows : EvenPart(pairs_.rows, fitting, 1);
    const int64_t tallest =
        std::min({kScreenBand, CeilDiv(most, 4 * ThreadCount()), CeilDiv(fitting, ThreadCount())});
    for (int64_t first = 0; first < pairs_.rows; first += most) {
      const Rows queries{search_.job.x1, pairs_.features, origin_.x1 + first,
                         std::min(most, pairs_.rows - first)};
      Answer(queries, RoundUp(tallest, kStripRows), outcomes);
    }
  }

 private:
  static constexpr int64_t kSampledRows = 15;

  Frame<T> ChooseFrame() const {
    std::vector<int32_t> rows;
    ScatteredRows(search_, origin_, *rule_, 1).Take(kSampledRows, rows);
    const std::vector<int64_t> picks(rows.begin(), rows.end());
    return Frame<T>({search_.job.x2, pairs_.features, origin_.x2, int64_t(picks.size()), picks.data()},
                    /*is_centred=*/true);
  }

  Frame<T> ChooseFrameOfQueries() const {
    if (rule_->MovesQueries()) return frame_;
    int64_t picks[kSampledRows];
    for (int64_t i = 0; i < kSampledRows; ++i) picks[i] = i * pairs_.rows / kSampledRows;
    return Frame<T>({search_.job.x1, pairs_.features, origin_.x1, kSampledRows, picks}, /*is_centred=*/false);
  }

  std::unique_ptr<ScreenRule> NewRule() const {
    return WithNorm(search_.job.metric, [](auto norm) -> std::unique_ptr<ScreenRule> {
      if constexpr (decltype(norm)::kHasScreen) return norm.template NewScreenRule<T>();
      return nullptr;
    });
  }

  KnownLengths<T> FindLengths() const {
    const SearchSizes sizes{pairs_.rows, pairs_.x2_rows, pairs_.features, search_.k()};
    if (!IsEuclidean(search_.job.metric) || !FindingLengthsPays(sizes)) return {};
    return KnownLengths<T>(Rows{search_.job.x2, pairs_.features, origin_.x2, pairs_.x2_rows});
  }

  ScreenRule::Setting Setting() const {
    // Each integer is off by at most half, and their length by far less than the 200 that are spared here.
    const double relative = (std::sqrt(pairs_.features) / 2 + 1) / (kRoundedLength - 200);
    double centre_square = 0;
    for (double value : frame_.centre) centre_square += (value * frame_.scale) * (value * frame_.scale);
    return {pairs_.features,    pairs_.x2_rows,          relative, kShortest, frame_.scale,
            query_frame_.scale, std::sqrt(centre_square)};
  }

  void Answer(const Rows& queries, int64_t height, Outcome* outcomes) {
    std::vector<std::unique_ptr<ScreenedBand<T>>> bands(CeilDiv(queries.count, height));
    ScatteredRows x2(search_, origin_, *rule_, run_);
    do {
      Round(x2);
      // Not even for the best of queries.
      if (part_.has_met_unrounded && !rule_->RulesOutLonger(0, 0, kLongest)) return;
      const double cycles = 0.03 * (pairs_.features + 8) * height * part_.rows.size();
      ParallelFor(bands.size(), cycles, [&](int64_t begin, int64_t end) {
        for (int64_t index = begin; index < end; ++index) {
          auto& band = bands[index];
          if (!band)
            band.reset(new ScreenedBand<T>(search_, {origin_, queries.Part(index * height, height)},
                                           query_frame_, settings_));
          band->Screen(part_);
          if (x2.has_ended()) band->Answer(part_.has_met_unrounded, known_, outcomes), band.reset();
        }
      });
    } while (!x2.has_ended() &&
             !std::all_of(bands.begin(), bands.end(), [](auto& band) { return band->has_failed(); }));
  }

  void Round(ScatteredRows& x2) {
    x2.Take(part_rows_, part_.rows);
    const int64_t size = part_.rows.size(), panels = RoundUp(size, kTileColumns) / kPanelRows;
    ParallelFor(panels, kPanelRows * (pairs_.features + 8), [&](int64_t begin, int64_t end) {
      for (int64_t first = begin * kPanelRows; first < end * kPanelRows; first += kPanelRows) {
        const int64_t count = std::clamp<int64_t>(size - first, 0, kPanelRows);
        int64_t picks[kPanelRows];
        for (int64_t i = 0; i < count; ++i) picks[i] = part_.rows[first + i];
        part_.rounded.Fill(first, {search_.job.x2, pairs_.features, origin_.x2, count, picks}, frame_);
      }
    });
    float* squares = part_.rounded.Squares(0);
    part_.has_met_unrounded |= std::count(squares, squares + size, kInfinity<float>) > 0;
    rule_->SetCosts(part_.rows.data(), size, squares);
  }

  const Search& search_;
  const Origin origin_;
  const Pairs& pairs_ = search_.job.pairs;
  const std::unique_ptr<ScreenRule> rule_ = NewRule();
  const Frame<T> frame_ = ChooseFrame(), query_frame_ = ChooseFrameOfQueries();
  const ListSettings settings_{*rule_, search_.k(),
                               search_.k() + std::min(search_.k() + 128, 16 + pairs_.x2_rows / 128)};
  const KnownLengths<T> known_ = FindLengths();
  const int64_t run_ = search_.filter.IsPerPair() ? kScreenColumns : 16;  // A pair mask is read in long runs.
  const int64_t part_rows_ = RoundUp(
      std::clamp(kScreenPartBytes / (2 * pairs_.features + 12), run_, pairs_.x2_rows + run_), kTileColumns);
  RoundedPart part_{RoundedRows(part_rows_, pairs_.features)};
};

}  // namespace

template <typename T>
void SearchByScreen(const Search& search, Origin origin, Outcome* outcomes) {
  Screen<T>(search, origin).Answer(outcomes);
}

template void SearchByScreen<float>(const Search&, Origin, Outcome*);
template void SearchByScreen<double>(const Search&, Origin, Outcome*);

}  // namespace CDIST_TARGET
}  // namespace cdist
