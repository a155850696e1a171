// The rows within a radius of each query, in index order.
#pragma once

#include <optional>

#include "kernels/ball_query/ball_query.h"
#include "kernels/engine/reduce.h"

namespace cdist {
inline namespace CDIST_TARGET {

template <typename T>
struct Ball {
  struct Member {
    int64_t index;
    T distance;

    bool operator<(const Member& other) const { return index < other.index; }
  };

  std::vector<Member> first;  // By index.
  int64_t count;
};

template <typename T>
struct BallSearch {
  const Distances& job;
  Filter filter;
  Radii radii;
  int64_t most;  // Members to keep of each ball.
  // Is called once for each query, by any thread. It may change the ball.
  std::function<void(const Origin&, int64_t query, Ball<T>&)> take;
  // May come a little earlier, for queries whose results lie scattered.
  std::function<void(const Band&)> expect = {};
  bool sorts = true;  // Otherwise the members may come in any order, and `most` must hold them all.
  // Members within these may be counted without being listed.
  std::optional<Radii> unlisted = {};

  // One batch entry, or the part of one that starts there.
  void Run(Origin origin, int64_t queries, int64_t x2_rows) const;
};

}  // namespace CDIST_TARGET
}  // namespace cdist
