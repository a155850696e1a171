#include "kernels/nearest/integer_microkernel.h"

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace cdist::CDIST_TARGET {
namespace {

template <Integers (*kAddProducts)(Integers, Integers, Integers)>
void ScoreTiles(const QuantisedRows& x2, int64_t first, int64_t count, TileRow& tile_row) {
  using V = Vector<float>;
  constexpr int kPanels = kTiles.score.panels;
  const int64_t panel_size = x2.words_per_row * kPanelRows;
  const int32_t* panels = x2.Words(first);
  const float *steps = x2.Steps(first), *squares = x2.Squares(first);
  for (auto& lowest : tile_row.lowest) Store(lowest, Splat(kInfinity<float>));
  for (int64_t column = 0; column < count; column += kTileColumns, panels += kPanels * panel_size) {
    Integers sums[kScoredQueries][kPanels];
    CDIST_UNROLL
    for (int i = 0; i < kScoredQueries * kPanels; ++i)
      sums[i / kPanels][i % kPanels] = Splat(tile_row.corrections[i / kPanels]);
    int64_t word = 0;
    do {
      CDIST_UNROLL
      for (int row = 0; row < kScoredQueries; ++row) {
        const Integers query = Splat(tile_row.words[row][word]);
        CDIST_UNROLL
        for (int panel = 0; panel < kPanels; ++panel) {
          sums[row][panel] = kAddProducts(sums[row][panel], query, Load(panels + panel * panel_size + word));
        }
      }
    } while ((word += kPanelRows) < panel_size);
    CDIST_UNROLL
    for (int row = 0; row < kScoredQueries; ++row) {
      V lowest = Load(tile_row.lowest[row]);
      CDIST_UNROLL
      for (int panel = 0; panel < kPanels; ++panel) {
        const int64_t place = column + panel * kPanelRows;
        const V product = __builtin_convertvector(sums[row][panel], V) * Load(steps + place);
        const V score = MulAdd(product, Splat(tile_row.factors[row]), Load(squares + place));
        Store(tile_row.scores[row] + place, score);
        lowest = Min(score, lowest);
      }
      Store(tile_row.lowest[row], lowest);
    }
  }
}

}  // namespace

bool HasByteProducts() {
#if defined(__AVX512F__)
  return __builtin_cpu_supports("avx512vnni");
#elif defined(CDIST_AVX_VNNI)
  static const bool has_them = [] {  // Clang 14's builtin lacks AVX-VNNI.
    unsigned features = 0, others;
    return __get_cpuid_count(7, 1, &features, &others, &others, &others) && (features & 1 << 4) != 0;
  }();
  return has_them;
#elif defined(__aarch64__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

void Score(const QuantisedRows& x2, int64_t first, int64_t count, TileRow& tile_row) {
  if (x2.precision == Precision::kInt8) return ScoreTiles<AddByteProducts>(x2, first, count, tile_row);
#ifdef __AVX512F__
  if (HasByteProducts()) return ScoreTiles<AddShortProducts<true>>(x2, first, count, tile_row);
#endif
  ScoreTiles<AddShortProducts<false>>(x2, first, count, tile_row);
}

}  // namespace cdist::CDIST_TARGET
