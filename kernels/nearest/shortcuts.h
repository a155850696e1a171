// Three ways to skip pairs. Each only rules rows out, by a proved bound: those that are left get cdist's own
// distances, so no result depends on the way taken. The norm supplies the bounds, and ways.h
// chooses.
#pragma once

#include "kernels/nearest/search.h"

namespace cdist {
inline namespace CDIST_TARGET {

enum class Outcome : uint8_t { kOpen, kAnswered, kTiesWithEveryRow };

// The screen and the tree search one batch entry, and mark the queries that they answer. They leave any for
// which the data defeats them, and any whose k-th distance is not finite. None serves the farthest rows.

// For many queries: integer products of rounded rows.
template <typename T>
void SearchByScreen(const Search& search, Origin origin, Outcome* outcomes);

// For few features: boxes round rows that lie together.
template <typename T>
void SearchByTree(const Search& search, Origin origin, Outcome* outcomes);

// For a few queries: sums along each row of x2 where it lies.
// It drops the rows that are beyond every query's limit, and returns how many are left.
template <typename T>
int64_t Glance(const Distances& job, const Band& band, Neighbours<T>& found, int64_t* indices, int64_t count);

}  // namespace CDIST_TARGET
}  // namespace cdist
