// radius_graph: each system is a ball query of its atoms, against themselves or their periodic images.
#include "kernels/radius_graph/radius_graph.h"

#include <atomic>

#include "kernels/nearest/nearest.h"
#include "kernels/radius_graph/periodic.h"

namespace cdist {
namespace {

constexpr const char* kName = "RadiusGraph";

// One centre's edges. In a periodic system the ball's members are images.
template <typename T>
struct AdjacencyList {
  int64_t centre;
  const Ball<T>& ball;
  int64_t first;  // The system's first atom.
  const PeriodicImages<T>* periodic = nullptr;
};

template <typename T>
class EdgeFinder {
  using System = RadiusGraphJob::System;
  using Member = typename Ball<T>::Member;

 public:
  // `list` is where the edges will go. If it is null, only each ball's count is valid.
  EdgeFinder(const RadiusGraphJob& search, const EdgeList* list,
             std::function<void(const AdjacencyList<T>&)> take)
      : search_(search), list_(list), take_(take) {}

  void Run() const {
    constexpr int64_t kSharedAtoms = 1024;  // Threads share a larger system, and take smaller ones whole.
    const std::vector<System>& systems = search_.systems;
    if (!AreFinite<T>({search_.x, features_, 0, search_.x.Size(-2)})) {
      Refuse(kName, "every position in 'x' must be finite.");
    }
    for (const System& system : systems) {
      if (system.count > kSharedAtoms) Find(system);
    }
    const double cycles = 300.0 * search_.x.Size(-2) / (systems.size() + 1);
    ParallelFor(systems.size(), cycles, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        if (systems[i].count <= kSharedAtoms) Find(systems[i]);
      }
    });
  }

 private:
  static constexpr Metric kMetric{2, /*squared=*/false};

  void Find(const System& system) const {
    if (system.cell != nullptr) return FindPeriodic(system);
    // A k-nearest search costs no more for a wide radius, but needs memory for k neighbours of every atom.
    const bool is_capped = search_.most < system.count - 1;
    if (is_capped && (search_.most <= kMaxInLanes || std::isinf(search_.radius))) return FindNearest(system);
    const auto take = [&](const Origin&, int64_t centre, Ball<T>& ball) {
      KeepNearest(ball);
      take_({system.first + centre, ball, system.first});
    };
    const BallSearch<T> balls{job_,   Unfiltered(job_.pairs, /*excludes_self=*/true),
                              radii_, lists_ ? system.count : 0,
                              take,   Prefetcher(system)};
    balls.Run({system.first, system.first}, system.count, system.count);
  }

  void FindNearest(const System& system) const {
    const int64_t k = search_.most;
    if (double(system.count) * k * 32 > PhysicalMemory()) RefuseSize("edges");
    std::vector<T> distances(system.count * k);
    std::vector<int64_t> indices(system.count * k);
    const Shape shape{system.count, features_};
    const Tensor picks{{indices.data(), DType::kInt64}, {system.count, k}};
    const Array x{search_.x.As<char>() + system.first * features_ * Info(search_.x.dtype).size,
                  search_.x.dtype};
    const DistanceJob job{
        kMetric, Pairs(Layout::kPicked, shape, shape, 0, &picks), x, x, {distances.data(), kDTypeOf<T>}};
    cdist::FindNearest<kTarget>(job, {Unfiltered(job.pairs, false), /*excludes_self=*/true, false, radii_},
                                indices.data());
    ParallelFor(system.count, 50.0 * k, [&](int64_t begin, int64_t end) {
      Ball<T> ball;
      for (int64_t centre = begin; centre < end; ++centre) {
        ball.first.clear();
        for (int64_t i = centre * k; i < (centre + 1) * k && indices[i] >= 0; ++i)
          ball.first.push_back({indices[i], distances[i]});
        if (lists_) std::sort(ball.first.begin(), ball.first.end());
        ball.count = ball.first.size();
        take_({system.first + centre, ball, system.first});
      }
    });
  }

  void FindPeriodic(const System& system) const {
    PeriodicImages<T> periodic({search_.x, features_, system.first, system.count}, *system.cell,
                               search_.radius, search_.most);
    const auto take = [&](const Origin&, int64_t centre, Ball<T>& ball) {
      periodic.Refine(centre, ball);
      KeepNearest(ball);
      take_({system.first + centre, ball, system.first, &periodic});
    };
    const int64_t image_count = periodic.images.size() / 3;
    const DistanceJob job{kMetric,
                          Pairs(Layout::kReduced, {system.count, 3}, {image_count, 3}, 0),
                          {periodic.centres.data(), kDTypeOf<T>},
                          {periodic.images.data(), kDTypeOf<T>},
                          {nullptr, kDTypeOf<T>}};
    BallSearch<T> balls{job,
                        Unfiltered(job.pairs, false),
                        {periodic.reaches.data(), 1},
                        image_count,
                        take,
                        Prefetcher(system),
                        /*sorts=*/lists_};
    // The run that only counts lists just the images near the radius, which Refine must measure again.
    if (!lists_) balls.unlisted = {periodic.sure_reaches.data(), 1};
    balls.Run({}, system.count, image_count);
  }

  // Applies max_neighbours. Ties go to the lower index.
  void KeepNearest(Ball<T>& ball) const {
    if (ball.count <= search_.most) return;
    ball.count = search_.most;
    if (!lists_) return;
    std::vector<std::pair<T, int64_t>> order;
    for (const Member& member : ball.first) order.emplace_back(member.distance, member.index);
    std::nth_element(order.begin(), order.begin() + ball.count, order.end());
    const auto is_dropped = [&](Member member) {
      return std::pair(member.distance, member.index) >= order[ball.count];
    };
    ball.first.erase(std::remove_if(ball.first.begin(), ball.first.end(), is_dropped), ball.first.end());
  }

  std::function<void(const Band&)> Prefetcher(const System& system) const {
    if (!lists_) return {};
    return [list = list_, ends = list_->ends + system.first](const Band& band) {
      for (int64_t query = 0; query < band.queries.count; ++query)
        __builtin_prefetch(ends + band.RowInEntry(query));
      for (int64_t query = 0, width = list->shifts.Size(-1); query < band.queries.count; ++query) {
        const int64_t begin = ends[band.RowInEntry(query) - 1], count = ends[band.RowInEntry(query)] - begin;
        PrefetchToWrite(list->edges, begin, count);
        PrefetchToWrite(list->edges, list->edges.Size(-1) + begin, count);
        PrefetchToWrite(list->distances, begin, count);
        PrefetchToWrite(list->shifts, begin * width, count * width);
      }
    };
  }

  static Filter Unfiltered(const Pairs& pairs, bool excludes_self) {
    return Filter(pairs, &RowMask::kAlways, &RowMask::kAlways, excludes_self);
  }

  const RadiusGraphJob& search_;
  const EdgeList* const list_;
  const bool lists_ = list_ != nullptr;
  const std::function<void(const AdjacencyList<T>&)> take_;
  const int64_t features_ = search_.x.Size(-1);
  const Radii radii_{&search_.radius, 0};
  const DistanceJob job_{kMetric,
                         Pairs(Layout::kReduced, search_.x.shape, search_.x.shape, 0),
                         search_.x,
                         search_.x,
                         {nullptr, kDTypeOf<T>}};
};

template <typename T>
void CountIn(const RadiusGraphJob& search, int64_t* counts) {
  constexpr int64_t kFew = 64;  // Smaller counts skip the shared total, which threads contend for.
  const bool has_shifts = !search.systems.empty() && search.systems[0].cell != nullptr;
  const double edge_bytes = 16 + Info(search.x.dtype).size + has_shifts * 4 * search.x.Size(-1);
  std::atomic<int64_t> total = 0;
  EdgeFinder<T>(search, nullptr, [&](const AdjacencyList<T>& adjacent) {
    const int64_t count = counts[adjacent.centre] = adjacent.ball.count;
    if (count > kFew && (total += count) * edge_bytes > PhysicalMemory()) RefuseSize("edges");
  }).Run();
}

template <typename T>
void WriteIn(const RadiusGraphJob& search, const EdgeList& list) {
  const int64_t size = list.distances.shape[0], features = search.x.Size(-1);
  EdgeFinder<T>(search, &list, [&](const AdjacencyList<T>& adjacent) {
    const int64_t begin = list.ends[adjacent.centre - 1], count = adjacent.ball.count;
    if (begin + count != list.ends[adjacent.centre] || begin + count > size) {
      Refuse(kName, "the inputs must not change during the call.");
    }
    int64_t *const neighbours = list.edges.As<int64_t>() + begin, first = adjacent.first;
    std::fill_n(neighbours + size, count, adjacent.centre);
    const auto* members = adjacent.ball.first.data();
    T distances[kMaxBlock];
    for (int64_t done = 0; done < count; done += kMaxBlock) {
      const int64_t batch = std::min(kMaxBlock, count - done);
      for (int64_t i = 0; i < batch; ++i)
        neighbours[done + i] = first + members[done + i].index, distances[i] = members[done + i].distance;
      WriteFloats(distances, batch, list.distances, begin + done);
    }
    if (adjacent.periodic == nullptr) return;
    int32_t* shifts = list.shifts.As<int32_t>() + begin * features;
    for (int64_t i = 0, width = features, centre = adjacent.centre - first; i < count; ++i, shifts += width) {
      neighbours[i] = first + adjacent.periodic->AtomOf(members[i].index);
      const Shift shift = adjacent.periodic->ShiftOf(members[i].index, centre);
      CDIST_UNROLL
      for (int axis = 0; axis < 3; ++axis) {
        if (axis < width) shifts[axis] = shift[axis];
      }
    }
  }).Run();
}

}  // namespace

template <>
void CountEdges<kTarget>(const RadiusGraphJob& search, int64_t* counts) {
  (search.x.dtype == DType::kFloat64 ? CountIn<double> : CountIn<float>)(search, counts);
}

template <>
void WriteEdges<kTarget>(const RadiusGraphJob& search, const EdgeList& list) {
  (search.x.dtype == DType::kFloat64 ? WriteIn<double> : WriteIn<float>)(search, list);
}

}  // namespace cdist
