// The rows within a radius of each query, in index order.
#pragma once

#include <optional>

#include "kernels/ball_query/ball_query.h"
#include "kernels/engine/reduce.h"

namespace cdist::CDIST_TARGET {

template <typename T>
struct Ball {
  struct Member {
    int64_t index;
    T distance;

    bool operator<(const Member& other) const { return index < other.index; }
  };

  std::vector<Member> first;  // The first members, in index order.
  int64_t count;
};

template <typename T>
struct BallSearch {
  const DistanceJob& job;
  Filter filter;
  Radii radii;
  int64_t most;  // Members to keep of each ball.
  // Called once for each query, on any thread. The callback may change the ball.
  std::function<void(const Origin&, int64_t query, Ball<T>&)> take;
  // May be called shortly before `take`, to prefetch outputs that lie scattered.
  std::function<void(const Band&)> prefetch = {};
  bool sorts = true;  // If false, members come in any order, and `most` must be large enough for all.
  // Members within these radii may be counted without being listed.
  std::optional<Radii> unlisted = {};

  // Searches the given numbers of queries and rows, starting at `origin`.
  void Run(Origin origin, int64_t queries, int64_t x2_rows) const;
};

}  // namespace cdist::CDIST_TARGET
