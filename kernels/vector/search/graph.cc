// radius_graph: each graph is a ball query, of its atoms against themselves or against their nearby images.
#include "kernels/graph.h"

#include <atomic>
#include <iomanip>

#include "base/memory.h"
#include "kernels/vector/search/balls.h"

namespace cdist {
namespace {

constexpr const char* kName = "RadiusGraph";

[[noreturn]] void RefuseSize(const char* what) {
  Refuse(kName, std::fixed, std::setprecision(1), "the ", what, " must fit in this machine's ", PhysicalMemory() / kGiB,
         " GiB of memory. Use a smaller 'radius', or 'max_neighbours'.");
}

struct Image {
  int64_t atom;
  Shift shift;
};

// One centre's edges. With a cell, the members are images, whose shifts are off by the centre's own.
template <typename T>
struct Star {
  int64_t centre;
  const Ball<T>& ball;
  int64_t first;  // Of the graph's atoms.
  const Image* images = nullptr;
  Shift own_shift = {};
};

template <typename T>
class GraphFinder {
  using Graph = GraphSearch::Graph;
  using Member = typename Ball<T>::Member;

 public:
  // Unless it `lists`, a ball may hold only its count.
  GraphFinder(const GraphSearch& search, bool lists, std::function<void(const Star<T>&)> take)
      : search_(search), lists_(lists), take_(take) {}

  void Run() const {
    constexpr int64_t kSharedAtoms = 1024;  // Threads share a larger graph.
    const std::vector<Graph>& graphs = search_.graphs;
    if (!AreFinite<T>({search_.x, features_, 0, search_.x.Size(-2)})) {
      Refuse(kName, "every position in 'x' must be finite.");
    }
    for (const Graph& graph : graphs) {
      if (graph.count > kSharedAtoms) Find(graph);
    }
    ParallelFor(graphs.size(), 300.0 * search_.x.Size(-2) / (graphs.size() + 1), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        if (graphs[i].count <= kSharedAtoms) Find(graphs[i]);
      }
    });
  }

 private:
  static constexpr Metric kMetric{2, /*squared=*/false};

  void Find(const Graph& graph) const {
    if (graph.cell != nullptr) return FindPeriodic(graph);
    // A search for the nearest costs no more for a wide radius, but takes room for all k of every atom.
    const bool is_capped = search_.most < graph.count - 1;
    if (is_capped && (search_.most <= kMostInLanes || std::isinf(search_.radius))) return FindNearest(graph);
    const auto take = [&](const Origin&, int64_t centre, Ball<T>& ball) {
      KeepNearest(ball);
      take_({graph.first + centre, ball, graph.first});
    };
    const BallSearch<T> balls{job_, Unfiltered(job_.pairs, /*excludes_self=*/true), radii_, lists_ ? graph.count : 0, take};
    balls.Run({graph.first, graph.first}, graph.count, graph.count);
  }

  void FindNearest(const Graph& graph) const {
    const int64_t k = search_.most;
    if (double(graph.count) * k * 32 > PhysicalMemory()) RefuseSize("edges");
    std::vector<T> distances(graph.count * k);
    std::vector<int64_t> indices(graph.count * k);
    const Shape shape{graph.count, features_};
    const Tensor picks{{indices.data(), DType::kInt64}, {graph.count, k}};
    const Array x{search_.x.As<char>() + graph.first * features_ * Info(search_.x.dtype).size, search_.x.dtype};
    const Distances job{kMetric, Pairs(Layout::kPicked, shape, shape, 0, &picks), x, x, {distances.data(), kDTypeOf<T>}};
    cdist::FindNearest<kTarget>(job, {Unfiltered(job.pairs, false), /*excludes_self=*/true, false, radii_}, indices.data());
    ParallelFor(graph.count, 50.0 * k, [&](int64_t begin, int64_t end) {
      Ball<T> ball;
      for (int64_t centre = begin; centre < end; ++centre) {
        ball.first.clear();
        for (int64_t i = centre * k; i < (centre + 1) * k && indices[i] >= 0; ++i) ball.first.push_back({indices[i], distances[i]});
        if (lists_) std::sort(ball.first.begin(), ball.first.end(), [](Member a, Member b) { return a.index < b.index; });
        ball.count = ball.first.size();
        take_({graph.first + centre, ball, graph.first});
      }
    });
  }

  // Rounded positions in and round the home cell find the candidates. Each is then measured in double, from the
  // caller's own positions. Images are in the order of the edges.
  void FindPeriodic(const Graph& graph) const {
    const Basis& cell = *graph.cell;
    const Lattice lattice(cell);
    const double radius = std::min(search_.radius, lattice.ReachOfOwnImages(std::min<int64_t>(search_.most, 1ll << 60)));
    std::vector<Triple> points(graph.count);
    std::vector<Shift> homes(graph.count), shifts;
    std::vector<T> centres, places;
    double largest = 0, largest_given = 0;
    for (int64_t atom = 0; atom < graph.count; ++atom) {
      ReadFloats(search_.x, (graph.first + atom) * features_, features_, points[atom].data());
      const Triple centre = Moved(points[atom], homes[atom] = lattice.Home(points[atom]), cell);
      centres.insert(centres.end(), centre.begin(), centre.end());
      largest = std::max(largest, InnerProduct(centre, centre));
      for (int i = 0; i < 3; ++i) largest_given = std::max(largest_given, 1.0 * homes[atom][i] * homes[atom][i] * InnerProduct(cell[i], cell[i]));
    }
    const double reach = radius + 8 * std::numeric_limits<T>::epsilon() * (std::sqrt(largest) + radius) + 1e-13 * std::sqrt(largest_given);
    if (graph.count * lattice.ImagesPerPoint(reach) * 100 > PhysicalMemory()) RefuseSize("periodic images and their edges");
    std::vector<Image> images;
    for (int64_t atom = 0; atom < graph.count; ++atom, shifts.clear()) {
      lattice.AppendImages(points[atom], reach, shifts);
      for (const Shift& shift : shifts) {
        const Triple place = Moved(points[atom], shift, cell);
        images.push_back({atom, shift}), places.insert(places.end(), place.begin(), place.end());
      }
    }

    const T limit = Radii{&radius, 0}.Of<T>({}, 0);
    const auto take = [&](const Origin&, int64_t centre, Ball<T>& ball) {
      const Triple own = points[centre];
      const Shift home = homes[centre];
      ball.count = 0;
      for (const Member& member : ball.first) {
        const Image& image = images[member.index];
        const Shift shift{image.shift[0] - home[0], image.shift[1] - home[1], image.shift[2] - home[2]};
        const Triple edge = Moved(Minus(points[image.atom], own), shift, cell);
        const T distance = std::sqrt(InnerProduct(edge, edge));
        ball.first[ball.count] = {member.index, distance};
        ball.count += (distance <= limit) & (((image.atom - centre) | shift[0] | shift[1] | shift[2]) != 0);
      }
      ball.first.resize(ball.count);
      KeepNearest(ball);
      take_({graph.first + centre, ball, graph.first, images.data(), home});
    };
    const int64_t count = images.size();
    const Distances job{kMetric, Pairs(Layout::kReduced, {graph.count, 3}, {count, 3}, 0),
                        {centres.data(), kDTypeOf<T>}, {places.data(), kDTypeOf<T>}, {nullptr, kDTypeOf<T>}};
    BallSearch<T>{job, Unfiltered(job.pairs, false), {&reach, 0}, count, take}.Run({}, graph.count, count);
  }

  // Ties go to the earlier member.
  void KeepNearest(Ball<T>& ball) const {
    if (ball.count <= search_.most) return;
    ball.count = search_.most;
    if (!lists_) return;
    std::vector<std::pair<T, int64_t>> order;
    for (const Member& member : ball.first) order.emplace_back(member.distance, member.index);
    std::nth_element(order.begin(), order.begin() + ball.count, order.end());
    const auto is_dropped = [&](Member member) { return std::pair(member.distance, member.index) >= order[ball.count]; };
    ball.first.erase(std::remove_if(ball.first.begin(), ball.first.end(), is_dropped), ball.first.end());
  }

  static Filter Unfiltered(const Pairs& pairs, bool excludes_self) {
    return Filter(pairs, &RowMask::kAlways, &RowMask::kAlways, excludes_self);
  }

  const GraphSearch& search_;
  const bool lists_;
  const std::function<void(const Star<T>&)> take_;
  const int64_t features_ = search_.x.Size(-1);
  const Radii radii_{&search_.radius, 0};
  const Distances job_{kMetric, Pairs(Layout::kReduced, search_.x.shape, search_.x.shape, 0), search_.x, search_.x,
                       {nullptr, kDTypeOf<T>}};
};

template <typename T>
void CountIn(const GraphSearch& search, int64_t* counts) {
  constexpr int64_t kFew = 64;  // So few for each atom are not worth a shared count.
  const bool has_shifts = !search.graphs.empty() && search.graphs[0].cell != nullptr;
  const double edge_bytes = 16 + Info(search.x.dtype).size + has_shifts * 4 * search.x.Size(-1);
  std::atomic<int64_t> total = 0;
  GraphFinder<T>(search, /*lists=*/false, [&](const Star<T>& star) {
    const int64_t count = counts[star.centre] = star.ball.count;
    if (count > kFew && (total += count) * edge_bytes > PhysicalMemory()) RefuseSize("edges");
  }).Run();
}

template <typename T>
void WriteIn(const GraphSearch& search, const EdgeList& list) {
  const int64_t size = list.distances.shape[0], features = search.x.Size(-1);
  GraphFinder<T>(search, /*lists=*/true, [&](const Star<T>& star) {
    const int64_t begin = list.ends[star.centre - 1], count = star.ball.count;
    if (begin + count != list.ends[star.centre] || begin + count > size) {
      Refuse(kName, "the inputs must not change during the call.");
    }
    int64_t* neighbours = list.edges.As<int64_t>() + begin;
    std::fill_n(neighbours + size, count, star.centre);
    T distances[kMaxBlock];
    for (int64_t done = 0; done < count; done += kMaxBlock) {
      const int64_t part = std::min(kMaxBlock, count - done);
      for (int64_t i = done; i < done + part; ++i) {
        const auto [index, distance] = star.ball.first[i];
        neighbours[i] = star.first + (star.images == nullptr ? index : star.images[index].atom);
        distances[i - done] = distance;
      }
      WriteFloats(distances, part, list.distances, begin + done);
    }
    for (int64_t axis = 0; star.images != nullptr && axis < features; ++axis) {
      int32_t* shifts = list.shifts.As<int32_t>() + begin * features + axis;
      for (int64_t i = 0; i < count; ++i) shifts[i * features] = star.images[star.ball.first[i].index].shift[axis] - star.own_shift[axis];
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
