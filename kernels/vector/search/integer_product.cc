#include "kernels/vector/search/integer_product.h"

namespace cdist {
inline namespace CDIST_TARGET {
namespace {

template <bool kHasVnni>
void ScoreTiles(const RoundedRows& x2, int64_t first, int64_t count, Strip& strip) {
  using V = Vector<float>;
  constexpr int kPanels = kTiles.screen.panels;
  const int64_t panel_size = x2.words_per_row * kPanelRows;
  const int32_t* panels = x2.Words(first);
  const float *steps = x2.Steps(first), *squares = x2.Squares(first);
  for (auto& lowest : strip.lowest) Store(lowest, Splat(kInfinity<float>));
  for (int64_t column = 0; column < count; column += kTileColumns, panels += kPanels * panel_size) {
    Integers sums[kStripRows][kPanels];
    CDIST_UNROLL
    for (int i = 0; i < kStripRows * kPanels; ++i) sums[i / kPanels][i % kPanels] = Integers{};
    int64_t word = 0;
    do {
      CDIST_UNROLL
      for (int row = 0; row < kStripRows; ++row) {
        const Integers query = Splat(strip.words[row][word]);
        CDIST_UNROLL
        for (int panel = 0; panel < kPanels; ++panel) {
          sums[row][panel] =
              AddProducts<kHasVnni>(sums[row][panel], query, Load(panels + panel * panel_size + word));
        }
      }
    } while ((word += kPanelRows) < panel_size);
    CDIST_UNROLL
    for (int row = 0; row < kStripRows; ++row) {
      V lowest = Load(strip.lowest[row]);
      CDIST_UNROLL
      for (int panel = 0; panel < kPanels; ++panel) {
        const int64_t place = column + panel * kPanelRows;
        const V product = __builtin_convertvector(sums[row][panel], V) * Load(steps + place);
        const V score = MulAdd(product, Splat(strip.factors[row]), Load(squares + place));
        Store(strip.scores[row] + place, score);
        lowest = Min(score, lowest);
      }
      Store(strip.lowest[row], lowest);
    }
  }
}

}  // namespace

void Score(const RoundedRows& x2, int64_t first, int64_t count, Strip& strip) {
#ifdef __AVX512F__
  if (__builtin_cpu_supports("avx512vnni")) return ScoreTiles<true>(x2, first, count, strip);
#endif
  ScoreTiles<false>(x2, first, count, strip);
}

}  // namespace CDIST_TARGET
}  // namespace cdist
