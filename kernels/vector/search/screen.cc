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
  ScatteredRows(const Search& search, Origin origin, int64_t run)
      : search_(search),
        origin_(origin),
        run_(run),
        runs_(CeilDiv(search.job.pairs.x2_rows, run)),
        left_(runs_) {
    for (step_ = 0.618 * runs_; std::gcd(step_, runs_) != 1;) ++step_;
  }

  bool has_ended() const { return left_ == 0; }

  // Replaces `rows` with at most `most` more.
  void Take(int64_t most, std::vector<int32_t>& rows) {
    rows.clear();
    for (; left_ > 0 && int64_t(rows.size()) + run_ <= most; --left_, next_ = (next_ + step_) % runs_) {
      const int64_t end = std::min((next_ + 1) * run_, search_.job.pairs.x2_rows);
      for (int64_t row = next_ * run_; row < end; ++row) {
        if (search_.mask.Admits(origin_, row)) rows.push_back(row);
      }
    }
  }

 private:
  const Search& search_;
  const Origin origin_;
  const int64_t run_, runs_;
  int64_t left_, step_, next_ = 0;
};

// Some rows of x2, rounded.
struct RoundedPart {
  RoundedRows rounded;
  std::vector<int32_t> rows = {};
};

template <typename T>
class ScreenedBand {
 public:
  ScreenedBand(const Band& band, const Frame<T>& frame, const Tolerance& tolerance)
      : band_(band),
        queries_(band.queries.count, band.queries.features),
        storage_(new int32_t[band.queries.count * 2 * tolerance.Capacity()]) {
    lists_.reserve(band.queries.count);
    for (int64_t query = 0; query < band.queries.count; ++query) {
      if (query % kPanelRows == 0) queries_.Fill(query, band.queries.Part(query, kPanelRows), frame);
      lists_.emplace_back(tolerance, *queries_.Squares(query), &storage_[query * 2 * tolerance.Capacity()]);
      if (*queries_.Squares(query) < kInfinity<float>) live_.push_back(query);
    }
  }

  bool has_failed() const { return live_.empty(); }

  void Screen(const RoundedPart& part) {
    const int64_t fitting = kScreenBlockBytes / (4 * queries_.words_per_row) / kTileColumns * kTileColumns;
    const int64_t width = std::clamp<int64_t>(fitting, kTileColumns, kScreenColumns), size = part.rows.size();
    for (int64_t first = 0; first < size && !has_failed(); first += width) {
      for (size_t next = 0; next < live_.size(); next += kStripRows) {
        ScreenStrip(part, first, std::min(width, size - first), next);
      }
      const auto has_failed = [&](int64_t query) { return lists_[query].has_failed(); };
      live_.erase(std::remove_if(live_.begin(), live_.end(), has_failed), live_.end());
    }
  }

  void Answer(const Search& search, uint8_t* is_answered) {
    Neighbours<T> found;
    for (int64_t query : live_) {
      Shortlist& list = lists_[query];
      list.Close();
      if (list.has_failed()) continue;
      const Band one{band_.origin, band_.queries.Part(query, 1)};
      found.Start(search, 1);
      for (int64_t first = 0; first < list.size(); first += kMaxBlock) {
        const int64_t only = 0, count = std::min(kMaxBlock, list.size() - first);
        int64_t indices[kMaxBlock];
        std::copy_n(list.rows() + first, count, indices);
        Prefetch({search.job.x2, one.queries.features, one.origin.x2, count, indices});
        found.OfferRows(one, &only, 1, indices, count);
      }
      // Any row could tie with a distance that overflowed.
      if (!(found.Limit(0) < kInfinity<T>)) continue;
      found.Write(one, 0);
      is_answered[one.RowInEntry(0)] = true;
    }
  }

 private:
  void ScreenStrip(const RoundedPart& part, int64_t first, int64_t count, size_t next) {
    Strip strip;
    for (int row = 0; row < kStripRows; ++row) {
      const int64_t query = live_[std::min(next + row, live_.size() - 1)];
      strip.words[row] = queries_.Words(query), strip.factors[row] = -2 * *queries_.Steps(query);
    }
    Score(part.rounded, first, RoundUp(count, kTileColumns), strip);
    for (int row = 0; row < kStripRows && next + row < live_.size(); ++row) {
      Shortlist& list = lists_[live_[next + row]];
      if (LaneBits(Load(strip.lowest[row]) <= list.bound()) != 0) {
        list.Offer(strip.scores[row], &part.rows[first], count);
      }
    }
  }

  const Band band_;
  RoundedRows queries_;
  const std::unique_ptr<int32_t[]> storage_;
  std::vector<Shortlist> lists_;
  std::vector<int64_t> live_;  // The queries that have not failed.
};

template <typename T>
class Screen {
 public:
  Screen(const Search& search, Origin origin) : search_(search), origin_(origin) {}

  void Answer(uint8_t* is_answered) {
    if (tolerance_.absolute > 0x1p-6) return;  // The distances underflow, and would all be in doubt.
    // With one part, a band ends in the task that starts it.
    const int64_t query_bytes = 8 * tolerance_.Capacity() + 2 * pairs_.features + sizeof(Shortlist);
    const int64_t fitting = std::max<int64_t>(kScreenQueryBytes / query_bytes, 1);
    const int64_t most =
        pairs_.x2_rows + kRun <= part_rows_ ? pairs_.rows : EvenPart(pairs_.rows, fitting, 1);
    const int64_t tallest =
        std::min({kScreenBand, CeilDiv(most, 4 * ThreadCount()), CeilDiv(fitting, ThreadCount())});
    for (int64_t first = 0; first < pairs_.rows; first += most) {
      const Rows queries{search_.job.x1, pairs_.features, origin_.x1 + first,
                         std::min(most, pairs_.rows - first)};
      Answer(queries, RoundUp(tallest, kStripRows), is_answered);
    }
  }

 private:
  static constexpr int64_t kRun = 16, kSampledRows = 15;

  Frame<T> ChooseFrame() const {
    std::vector<int32_t> rows;
    ScatteredRows(search_, origin_, 1).Take(kSampledRows, rows);
    const std::vector<int64_t> picks(rows.begin(), rows.end());
    return Frame<T>({search_.job.x2, pairs_.features, origin_.x2, int64_t(picks.size()), picks.data()});
  }

  Tolerance FindTolerance() const {
    // Each integer is off by at most half, and their length by far less than the 200 that are spared here.
    const double root = std::sqrt(pairs_.features), smallest = std::numeric_limits<T>::min();
    const double lost = search_.job.metric.squared ? std::sqrt(smallest) : 4 * root * smallest;
    return {(root / 2 + 1) / (kRoundedLength - 200), 2 * kShortest + lost * frame_.scale, search_.k(),
            search_.k() + std::min(search_.k() + 128, 16 + pairs_.x2_rows / 128)};
  }

  void Answer(const Rows& queries, int64_t height, uint8_t* is_answered) {
    std::vector<std::unique_ptr<ScreenedBand<T>>> bands(CeilDiv(queries.count, height));
    ScatteredRows x2(search_, origin_, kRun);
    do {
      Round(x2);
      const double cycles = 0.03 * (pairs_.features + 8) * height * part_.rows.size();
      ParallelFor(bands.size(), cycles, [&](int64_t begin, int64_t end) {
        for (int64_t index = begin; index < end; ++index) {
          auto& band = bands[index];
          if (!band)
            band.reset(
                new ScreenedBand<T>({origin_, queries.Part(index * height, height)}, frame_, tolerance_));
          band->Screen(part_);
          if (x2.has_ended()) band->Answer(search_, is_answered), band.reset();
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
  }

  const Search& search_;
  const Origin origin_;
  const Pairs& pairs_ = search_.job.pairs;
  const Frame<T> frame_ = ChooseFrame();
  const Tolerance tolerance_ = FindTolerance();
  const int64_t part_rows_ =
      RoundUp(std::min(pairs_.x2_rows + kRun, kScreenPartBytes / (2 * pairs_.features + 12)), kTileColumns);
  RoundedPart part_{RoundedRows(part_rows_, pairs_.features)};
};

}  // namespace

bool ScreenPays(const Search& search) {
  const Pairs& pairs = search.job.pairs;
  if (!IsEuclidean(search.job.metric) || pairs.features < 4 || pairs.features > kMostScreenedFeatures)
    return false;
  // Enough queries to repay rounding x2, and enough of x2 to repay each query's shortlist.
  return pairs.rows >= 96 &&
         pairs.x2_rows * (pairs.features + 8) >= 100 * (search.k() + 8) * (pairs.features + 64);
}

template <typename T>
void SearchByScreen(const Search& search, Origin origin, uint8_t* is_answered) {
  Screen<T>(search, origin).Answer(is_answered);
}

template void SearchByScreen<float>(const Search&, Origin, uint8_t*);
template void SearchByScreen<double>(const Search&, Origin, uint8_t*);

}  // namespace CDIST_TARGET
}  // namespace cdist
