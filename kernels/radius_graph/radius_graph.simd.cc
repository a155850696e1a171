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
struct Star {
  int64_t centre;
  const Ball<T>& ball;
  int64_t first;  // The system's first atom.
  const Crystal<T>* crystal = nullptr;
};

template <typename T>
class GraphFinder {
  using Graph = GraphSearch::Graph;
  using Member = typename Ball<T>::Member;

 public:
  // `list` is where the edges will go. If it is null, only each ball's count is valid.
  GraphFinder(const GraphSearch& search, const EdgeList* list, std::function<void(const Star<T>&)> take)
      : search_(search), list_(list), take_(take) {}

  void Run() const {
    constexpr int64_t kSharedAtoms = 1024;  // Threads share a larger system, and take smaller ones whole.
    const std::vector<Graph>& graphs = search_.graphs;
    if (!AreFinite<T>({search_.x, features_, 0, search_.x.Size(-2)})) {
      Refuse(kName, "every position in 'x' must be finite.");
    }
    for (const Graph& graph : graphs) {
      if (graph.count > kSharedAtoms) Find(graph);
    }
    ParallelFor(graphs.size(), 300.0 * search_.x.Size(-2) / (graphs.size() + 1),
                [&](int64_t begin, int64_t end) {
                  for (int64_t i = begin; i < end; ++i) {
                    if (graphs[i].count <= kSharedAtoms) Find(graphs[i]);
                  }
                });
  }

 private:
  static constexpr Metric kMetric{2, /*squared=*/false};

  void Find(const Graph& graph) const {
    if (graph.cell != nullptr) return FindPeriodic(graph);
    // A k-nearest search costs no more for a wide radius, but needs memory for k neighbours of every atom.
    const bool is_capped = search_.most < graph.count - 1;
    if (is_capped && (search_.most <= kMostInLanes || std::isinf(search_.radius))) return FindNearest(graph);
    const auto take = [&](const Origin&, int64_t centre, Ball<T>& ball) {
      KeepNearest(ball);
      take_({graph.first + centre, ball, graph.first});
    };
    const BallSearch<T> balls{job_,   Unfiltered(job_.pairs, /*excludes_self=*/true),
                              radii_, lists_ ? graph.count : 0,
                              take,   Expecting(graph)};
    balls.Run({graph.first, graph.first}, graph.count, graph.count);
  }

  void FindNearest(const Graph& graph) const {
    const int64_t k = search_.most;
    if (double(graph.count) * k * 32 > PhysicalMemory()) RefuseSize("edges");
    std::vector<T> distances(graph.count * k);
    std::vector<int64_t> indices(graph.count * k);
    const Shape shape{graph.count, features_};
    const Tensor picks{{indices.data(), DType::kInt64}, {graph.count, k}};
    const Array x{search_.x.As<char>() + graph.first * features_ * Info(search_.x.dtype).size,
                  search_.x.dtype};
    const Distances job{
        kMetric, Pairs(Layout::kPicked, shape, shape, 0, &picks), x, x, {distances.data(), kDTypeOf<T>}};
    cdist::FindNearest<kTarget>(job, {Unfiltered(job.pairs, false), /*excludes_self=*/true, false, radii_},
                                indices.data());
    ParallelFor(graph.count, 50.0 * k, [&](int64_t begin, int64_t end) {
      Ball<T> ball;
      for (int64_t centre = begin; centre < end; ++centre) {
        ball.first.clear();
        for (int64_t i = centre * k; i < (centre + 1) * k && indices[i] >= 0; ++i)
          ball.first.push_back({indices[i], distances[i]});
        if (lists_) std::sort(ball.first.begin(), ball.first.end());
        ball.count = ball.first.size();
        take_({graph.first + centre, ball, graph.first});
      }
    });
  }

  void FindPeriodic(const Graph& graph) const {
    Crystal<T> crystal({search_.x, features_, graph.first, graph.count}, *graph.cell, search_.radius,
                       search_.most);
    const auto take = [&](const Origin&, int64_t centre, Ball<T>& ball) {
      crystal.Refine(centre, ball);
      KeepNearest(ball);
      take_({graph.first + centre, ball, graph.first, &crystal});
    };
    const int64_t images = crystal.places.size() / 3;
    const Distances job{kMetric,
                        Pairs(Layout::kReduced, {graph.count, 3}, {images, 3}, 0),
                        {crystal.centres.data(), kDTypeOf<T>},
                        {crystal.places.data(), kDTypeOf<T>},
                        {nullptr, kDTypeOf<T>}};
    BallSearch<T> balls{job,
                        Unfiltered(job.pairs, false),
                        {crystal.reaches.data(), 1},
                        images,
                        take,
                        Expecting(graph),
                        /*sorts=*/lists_};
    if (!lists_) balls.unlisted = {crystal.sure_reaches.data(), 1};
    balls.Run({}, graph.count, images);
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

  std::function<void(const Band&)> Expecting(const Graph& graph) const {
    if (!lists_) return {};
    return [list = list_, ends = list_->ends + graph.first](const Band& band) {
      for (int64_t query = 0; query < band.queries.count; ++query)
        __builtin_prefetch(ends + band.RowInEntry(query));
      for (int64_t query = 0, width = list->shifts.Size(-1); query < band.queries.count; ++query) {
        const int64_t begin = ends[band.RowInEntry(query) - 1], count = ends[band.RowInEntry(query)] - begin;
        PrefetchToWrite(list->edges, begin, count),
            PrefetchToWrite(list->edges, list->edges.Size(-1) + begin, count);
        PrefetchToWrite(list->distances, begin, count),
            PrefetchToWrite(list->shifts, begin * width, count * width);
      }
    };
  }

  static Filter Unfiltered(const Pairs& pairs, bool excludes_self) {
    return Filter(pairs, &RowMask::kAlways, &RowMask::kAlways, excludes_self);
  }

  const GraphSearch& search_;
  const EdgeList* const list_;
  const bool lists_ = list_ != nullptr;
  const std::function<void(const Star<T>&)> take_;
  const int64_t features_ = search_.x.Size(-1);
  const Radii radii_{&search_.radius, 0};
  const Distances job_{kMetric,
                       Pairs(Layout::kReduced, search_.x.shape, search_.x.shape, 0),
                       search_.x,
                       search_.x,
                       {nullptr, kDTypeOf<T>}};
};

template <typename T>
void CountIn(const GraphSearch& search, int64_t* counts) {
  constexpr int64_t kFew = 64;  // Smaller counts skip the shared total, which threads contend for.
  const bool has_shifts = !search.graphs.empty() && search.graphs[0].cell != nullptr;
  const double edge_bytes = 16 + Info(search.x.dtype).size + has_shifts * 4 * search.x.Size(-1);
  std::atomic<int64_t> total = 0;
  GraphFinder<T>(search, nullptr, [&](const Star<T>& star) {
    const int64_t count = counts[star.centre] = star.ball.count;
    if (count > kFew && (total += count) * edge_bytes > PhysicalMemory()) RefuseSize("edges");
  }).Run();
}

template <typename T>
void WriteIn(const GraphSearch& search, const EdgeList& list) {
  const int64_t size = list.distances.shape[0], features = search.x.Size(-1);
  GraphFinder<T>(search, &list, [&](const Star<T>& star) {
    const int64_t begin = list.ends[star.centre - 1], count = star.ball.count;
    if (begin + count != list.ends[star.centre] || begin + count > size) {
      Refuse(kName, "the inputs must not change during the call.");
    }
    int64_t *const neighbours = list.edges.As<int64_t>() + begin, first = star.first;
    std::fill_n(neighbours + size, count, star.centre);
    const auto* members = star.ball.first.data();
    T distances[kMaxBlock];
    for (int64_t done = 0; done < count; done += kMaxBlock) {
      const int64_t part = std::min(kMaxBlock, count - done);
      for (int64_t i = 0; i < part; ++i)
        neighbours[done + i] = first + members[done + i].index, distances[i] = members[done + i].distance;
      WriteFloats(distances, part, list.distances, begin + done);
    }
    if (star.crystal == nullptr) return;
    int32_t* shifts = list.shifts.As<int32_t>() + begin * features;
    for (int64_t i = 0, width = features, centre = star.centre - first; i < count; ++i, shifts += width) {
      neighbours[i] = first + star.crystal->AtomOf(members[i].index);
      const Shift shift = star.crystal->ShiftOf(members[i].index, centre);
      CDIST_UNROLL
      for (int axis = 0; axis < 3; ++axis) {
        if (axis < width) shifts[axis] = shift[axis];
      }
    }
  }).Run();
}

}  // namespace

template <>
void CountEdges<kTarget>(const GraphSearch& search, int64_t* counts) {
  (search.x.dtype == DType::kFloat64 ? CountIn<double> : CountIn<float>)(search, counts);
}

template <>
void WriteEdges<kTarget>(const GraphSearch& search, const EdgeList& list) {
  (search.x.dtype == DType::kFloat64 ? WriteIn<double> : WriteIn<float>)(search, list);
}

}  // namespace cdist
