// nearest: the row reduction that keeps the k smallest distances.
#include "kernels/vector/reduce.h"

namespace cdist {
namespace {

template <typename T>
struct Candidate {
  T distance;
  int64_t index;

  // Distances are not negative and have one NaN, so their bits sort them, with NaN last.
  bool operator<(const Candidate& other) const {
    const auto key = [](const Candidate& c) {
      return __uint128_t(BitCast<UnsignedOf<T>>(c.distance)) << 64 | uint64_t(c.index);
    };
    return key(*this) < key(other);
  }
};

// The k best candidates of one row, as a heap with the worst on top. Places start out worse than any
// candidate.
template <typename T>
class Best {
  using V = Vector<T>;
  using Key = Lane<Mask<V>>;  // A value's bits, which sort as Candidate does.
  using Limits = std::numeric_limits<T>;

 public:
  static constexpr Candidate<T> kVacant{Limits::quiet_NaN(), INT64_MAX};

  Best(Candidate<T>* heap, int64_t k) : heap_(heap), k_(k) {}

  bool Offer(Candidate<T> candidate) {
    const bool is_better = candidate < heap_[0];
    if (is_better) ReplaceTop(candidate, k_);
    return is_better;
  }

  // A tie loses to what was offered before, so most rows need no closer look.
  void Offer(const Offered<T>& offered) {
    const T* values = offered.values;
    const int64_t count = offered.count;
    const bool needs_roots = offered.are_squares;
    V even = Splat(kInfinity<T>), odd = even;
    for (int64_t column = 0; column < count; column += 2 * kLanes<T>) {
      even = Min(Load(values + column), even);
      if (column + kLanes<T> < count) odd = Min(Load(values + column + kLanes<T>), odd);
    }
    Key bound = Bound(needs_roots);
    const auto lanes_below = [&](V x) { return LaneBits(Mask<V>(x) < bound); };
    if (lanes_below(Min(even, odd)) == 0) return;
    // The lanes' minima are different columns, so k of them rule out everything above them.
    if (__builtin_popcount(lanes_below(even) | lanes_below(odd) << kLanes<T>) > k_) {
      const T enough = Above(KthLowest(even, odd));
      if (enough < kInfinity<T>) bound = std::min(bound, BitCast<Key>(enough));
    }
    for (int64_t column = 0; column < count; column += kLanes<T>) {
      for (unsigned lanes = lanes_below(Load(values + column)); lanes != 0; lanes &= lanes - 1) {
        const int64_t place = column + __builtin_ctz(lanes);
        if (place >= count) return;
        const T value = values[place];
        const bool is_kept = Offer({needs_roots ? std::sqrt(value) : value, offered.indices[place]});
        bound = std::min(bound, is_kept ? Bound(needs_roots) : BitCast<Key>(value));
      }
    }
  }

  // Best first. It is a heap no longer.
  void Sort() {
    for (int64_t size = k_ - 1; size > 0; --size) ReplaceTop(std::exchange(heap_[size], heap_[0]), size);
  }

 private:
  // Above every square that has the same root.
  static T Above(T square) { return square * (1 + 4 * Limits::epsilon()) + Limits::min(); }

  // What a value must be below to matter.
  Key Bound(bool needs_roots) const {
    const T worst = heap_[0].distance;
    if (heap_[0].index == kVacant.index) return std::numeric_limits<Key>::max();
    return BitCast<Key>(needs_roots && worst > 0 ? Above(worst * worst) : worst);
  }

  T KthLowest(V even, V odd) const {
    if (k_ == 1) return Lowest(Min(even, odd));
    T all[2 * kLanes<T>];
    Store(all, even), Store(all + kLanes<T>, odd);
    const auto with_k_at_or_below = [&](V x) {
      Mask<V> count = {};
      for (T value : all) count -= value <= x;
      return count >= Key(k_) ? x : Splat(kInfinity<T>);
    };
    return Lowest(Min(with_k_at_or_below(even), with_k_at_or_below(odd)));
  }

  void ReplaceTop(Candidate<T> candidate, int64_t size) {
    int64_t hole = 0;
    for (int64_t child = 1; child < size; child = 2 * hole + 1) {
      child += heap_[child] < heap_[std::min(child + 1, size - 1)];
      if (!(candidate < heap_[child])) break;
      heap_[hole] = heap_[child];
      hole = child;
    }
    heap_[hole] = candidate;
  }

  Candidate<T>* heap_;
  int64_t k_;
};

template <typename T>
struct Nearest {
  using State = std::vector<Candidate<T>>;  // A heap for each query.
  static constexpr bool kTakesSquares = true;

  const Distances& job;
  int64_t* picks;
  const int64_t k = job.pairs.columns;

  int64_t ValuesPerRow() const { return k; }

  void Start(int64_t rows, State& heaps) const { heaps.assign(rows * k, Best<T>::kVacant); }

  void Offer(int64_t row, const Offered<T>& offered, State& heaps) const { RowOf(heaps, row).Offer(offered); }

  void Merge(const State& later, State& heaps) const {
    for (size_t i = 0; i < later.size(); ++i) RowOf(heaps, i / k).Offer(later[i]);
  }

  void Write(const Block& band, State& heaps) const {
    for (int64_t row = 0; row < band.rows; ++row) RowOf(heaps, row).Sort();
    const int64_t offset = job.pairs.RunOf(band, 0).offset, size = heaps.size();
    T distances[kMaxBlock];
    for (int64_t first = 0; first < size; first += kMaxBlock) {
      const int64_t count = std::min(kMaxBlock, size - first);
      for (int64_t i = 0; i < count; ++i) {
        const Candidate<T> found = heaps[first + i];
        const bool is_vacant = found.index == Best<T>::kVacant.index;
        distances[i] = is_vacant ? kInfinity<T> : found.distance;
        picks[offset + first + i] = is_vacant ? -1 : found.index;
      }
      WriteFloats(distances, count, job.y, offset + first);
    }
  }

  Best<T> RowOf(State& heaps, int64_t row) const { return {&heaps[row * k], k}; }
};

}  // namespace

template <>
void FindNearest<kTarget>(const Distances& job, RowMask mask, int64_t* picks) {
  job.InDouble() ? ReduceRows<double>(job, mask, Nearest<double>{job, picks})
                 : ReduceRows<float>(job, mask, Nearest<float>{job, picks});
}

}  // namespace cdist
