// Three ways to skip pairs. Each only rules rows out, by a proved bound: those that are left get cdist's own
// distances, so no result depends on the way taken. docs/design.md has the bounds.
#pragma once

#include "kernels/vector/search/neighbours.h"

namespace cdist {
inline namespace CDIST_TARGET {

// Well above the relative error of any distance that cdist gives.
inline constexpr double kDistanceMargin = 5e-5;

// The screen and the tree search one batch entry, and mark the queries that they answer. They leave any for
// which the data defeats them, and any whose k-th distance is not finite. None serves the farthest rows.
using Shortcut = void(const Search& search, Origin origin, uint8_t* is_answered);

// For p=2 and many queries: integer products of rounded rows.
bool ScreenPays(const Search& search);
template <typename T>
void SearchByScreen(const Search& search, Origin origin, uint8_t* is_answered);

// For p above 0 and few features: boxes round rows that lie together.
bool TreePays(const Search& search);
template <typename T>
void SearchByTree(const Search& search, Origin origin, uint8_t* is_answered);

// For p=2 and a few queries: sums along each row of x2 where it lies, since nothing would repay packing it.
// It drops the rows that are beyond every query's limit, and returns how many are left.
bool GlancePays(const Search& search, int64_t queries);
template <typename T>
int64_t Glance(const Distances& job, const Band& band, Neighbours<T>& found, int64_t* indices, int64_t count);

}  // namespace CDIST_TARGET
}  // namespace cdist
