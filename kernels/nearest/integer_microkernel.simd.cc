#include "kernels/nearest/integer_microkernel.h"

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace cdist {
inline namespace CDIST_TARGET {
namespace {

template <Integers (*kAddProducts)(Integers, Integers, Integers)>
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
    for (int i = 0; i < kStripRows * kPanels; ++i)
      sums[i / kPanels][i % kPanels] = Splat(strip.corrections[i / kPanels]);
    int64_t word = 0;
    do {
      CDIST_UNROLL
      for (int row = 0; row < kStripRows; ++row) {
        const Integers query = Splat(strip.words[row][word]);
        CDIST_UNROLL
        for (int panel = 0; panel < kPanels; ++panel) {
          sums[row][panel] = kAddProducts(sums[row][panel], query, Load(panels + panel * panel_size + word));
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

void Score(const RoundedRows& x2, int64_t first, int64_t count, Strip& strip) {
  if (x2.digits == Digits::kBytes) return ScoreTiles<AddByteProducts>(x2, first, count, strip);
#ifdef __AVX512F__
  if (HasByteProducts()) return ScoreTiles<AddShortProducts<true>>(x2, first, count, strip);
#endif
  ScoreTiles<AddShortProducts<false>>(x2, first, count, strip);
}

}  // namespace CDIST_TARGET
}  // namespace cdist
