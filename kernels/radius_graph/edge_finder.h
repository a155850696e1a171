// Finds each centre's edges: a system is a ball query of its atoms, against themselves or their images.
#pragma once

#include "kernels/radius_graph/periodic.h"

namespace cdist::CDIST_TARGET {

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
  using Take = std::function<void(const AdjacencyList<T>&)>;
  using Prefetch = std::function<void(const Band&, int64_t first_atom)>;

  // Unless `lists`, only each ball's count is valid. `prefetch` is as for a BallSearch.
  EdgeFinder(const RadiusGraphJob& search, bool lists, Take take, Prefetch prefetch = {})
      : search_(search), lists_(lists), take_(take), prefetch_(prefetch) {}

  // If given, `kept` receives the images of each periodic system.
  void Run(std::unique_ptr<PeriodicImages<T>>* kept = nullptr) const {
    constexpr int64_t kLarge = kSmallEntryValues / 8;  // Such systems take turns, to bound memory.
    const std::vector<System>& systems = search_.systems;
    if (!AreFinite<T>({search_.x, features_, 0, search_.x.Size(-2)})) {
      Refuse("RadiusGraph", "every position in 'x' must be finite.");
    }
    const auto find = [&](int64_t i) {
      if (systems[i].cell == nullptr) return Find(systems[i]);
      auto periodic = FindPeriodic(systems[i]);
      if (kept != nullptr) kept[i] = std::move(periodic);
    };
    for (size_t i = 0; i < systems.size(); ++i) {
      if (systems[i].count > kLarge) find(i);
    }
    const double cycles = 300.0 * search_.x.Size(-2) / (systems.size() + 1);
    ParallelFor(systems.size(), cycles, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        if (systems[i].count <= kLarge) find(i);
      }
    });
  }

 private:
  void Find(const System& system) const {
    // A k-nearest search costs no more for a wide radius, but needs memory for k neighbours of every atom.
    const bool is_capped = search_.most < system.count - 1;
    if (is_capped &&
        (search_.most <= kMaxInLanes || AreBallsCrowded<T>({search_.x, features_, system.first, system.count},
                                                           search_.most, search_.radius)))
      return FindNearest(system);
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
    const NearestOthers<T> nearest({search_.x, features_, system.first, system.count}, k, search_.radius);
    ParallelFor(system.count, 50.0 * k, [&](int64_t begin, int64_t end) {
      Ball<T> ball;
      for (int64_t centre = begin; centre < end; ++centre) {
        ball.first.clear();
        for (int64_t i = centre * k; i < (centre + 1) * k && nearest.indices[i] >= 0; ++i)
          ball.first.push_back({nearest.indices[i], nearest.distances[i]});
        if (lists_) std::sort(ball.first.begin(), ball.first.end());
        ball.count = ball.first.size();
        take_({system.first + centre, ball, system.first});
      }
    });
  }

  std::unique_ptr<PeriodicImages<T>> FindPeriodic(const System& system) const {
    auto images = std::make_unique<PeriodicImages<T>>(Rows{search_.x, features_, system.first, system.count},
                                                      *system.cell, search_.radius, search_.most);
    PeriodicImages<T>& periodic = *images;
    const auto take = [&](const Origin&, int64_t centre, Ball<T>& ball) {
      periodic.Refine(centre, ball);
      KeepNearest(ball);
      take_({system.first + centre, ball, system.first, &periodic});
    };
    const int64_t image_count = periodic.images.size() / 3;
    const DistanceJob job{kEdgeMetric,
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
    return images;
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
    if (!prefetch_) return {};
    return [this, first = system.first](const Band& band) { prefetch_(band, first); };
  }

  const RadiusGraphJob& search_;
  const bool lists_;
  const Take take_;
  const Prefetch prefetch_;
  const int64_t features_ = search_.x.Size(-1);
  const Radii radii_{&search_.radius, 0};
  const DistanceJob job_{kEdgeMetric,
                         Pairs(Layout::kReduced, search_.x.shape, search_.x.shape, 0),
                         search_.x,
                         search_.x,
                         {nullptr, kDTypeOf<T>}};
};

}  // namespace cdist::CDIST_TARGET
