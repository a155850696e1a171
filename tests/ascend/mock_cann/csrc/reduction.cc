// Operators that MindSpore's own primitives launch to reduce and sort along axes.
#include <numeric>

#include "operator.h"
#include "platform.h"

namespace mock {
namespace {

using In = const Tensor&;
using Out = const Tensor&;
using Reducer = Number (*)(const Numbers&);

// The elements that meet in each output element. No axes means all of them.
std::vector<Numbers> Groups(In x, const Shape& axes) {
  Shape order, reduced;
  int64_t count = 1, length = 1;
  for (int64_t axis = 0; axis < x.Rank(); ++axis) {
    const bool is_reduced =
        axes.empty() || std::any_of(axes.begin(), axes.end(), [&](int64_t a) { return x.Axis(a) == axis; });
    (is_reduced ? reduced : order).push_back(axis);
    (is_reduced ? length : count) *= x.shape[axis];
  }
  order.insert(order.end(), reduced.begin(), reduced.end());
  const Numbers values = x.Permute(order).Read();
  std::vector<Numbers> groups;
  for (int64_t i = 0; i < count; ++i) {
    groups.emplace_back(values.data() + i * length, values.data() + (i + 1) * length);
  }
  return groups;
}

Number Sum(const Numbers& group) { return std::accumulate(group.begin(), group.end(), Number{0}); }
Number Mean(const Numbers& group) { return Sum(group) / group.size(); }
Number All(const Numbers& group) { return std::count(group.begin(), group.end(), 0) == 0; }
Number Any(const Numbers& group) {
  return std::any_of(group.begin(), group.end(), [](Number a) { return a != 0; });
}

constexpr int kSmallest = -1, kLargest = 1;

// The first NaN wins, or else the first of the ties.
template <int kDirection>
Number ExtremeIndex(const Numbers& group) {
  Require(!group.empty(), "an empty axis has no extreme");
  const bool takes_last = HasFault("takes_last_tie");
  size_t best = 0;
  for (size_t i = 1; i < group.size() && !std::isnan(group[best]); ++i) {
    if (!(kDirection * group[i] <= kDirection * group[best]) || (takes_last && group[i] == group[best]))
      best = i;
  }
  return best;
}

template <int kDirection>
Number Extreme(const Numbers& group) {
  return group[ExtremeIndex<kDirection>(group)];
}

template <Reducer kReducer>
void OverAxes(In x, const Shape* axes, bool /*keep_dims*/, Out out) {
  Numbers results;
  for (const Numbers& group : Groups(x, axes ? *axes : Shape{})) results.push_back(kReducer(group));
  out.Write(results);
}

template <Reducer kReducer>
void OverAxesWithDtype(In x, const Shape* axes, bool keep_dims, Dtype, Out out) {
  OverAxes<kReducer>(x, axes, keep_dims, out);
}

template <Reducer kReducer>
void OverAxis(In x, int64_t axis, bool keep_dims, Out out) {
  const Shape axes{axis};
  OverAxes<kReducer>(x, &axes, keep_dims, out);
}

template <Reducer kReducer>
void OverEverything(In x, Out out) {
  OverAxes<kReducer>(x, nullptr, false, out);
}

template <int kDirection>
void ExtremeAndIndex(In x, int64_t axis, bool keep_dims, Out values, Out indices) {
  OverAxis<Extreme<kDirection>>(x, axis, keep_dims, values);
  OverAxis<ExtremeIndex<kDirection>>(x, axis, keep_dims, indices);
}

// NaN sorts as the largest value. Unless the caller asks for a stable sort, ties come out in reverse order,
// so that code which relies on their order fails.
void Sort(In x, bool stable, int64_t axis, bool descending, Out values, Out indices) {
  const auto less = [](Number a, Number b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
  const int64_t kept = values.MoveToEnd(axis).Size(-1);
  stable = stable && !HasFault("sorts_unstably");
  Numbers sorted, positions;
  for (const Numbers& group : Groups(x, {axis})) {
    Shape order(group.size());
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + kept, order.end(), [&](int64_t i, int64_t j) {
      if (!less(group[i], group[j]) && !less(group[j], group[i])) return stable ? i < j : i > j;
      return descending ? less(group[j], group[i]) : less(group[i], group[j]);
    });
    for (int64_t i = 0; i < kept; ++i) {
      sorted.push_back(group.at(order.at(i)));
      positions.push_back(order[i]);
    }
  }
  values.MoveToEnd(axis).Write(sorted);
  indices.MoveToEnd(axis).Write(positions);
}

void CumulativeSum(In x, int64_t axis, Dtype, Out out) {
  Numbers sums;
  for (const Numbers& group : Groups(x, {axis})) {
    std::partial_sum(group.begin(), group.end(), std::back_inserter(sums));
  }
  out.MoveToEnd(axis).Write(sums);
}

void SearchSorted(In sorted, In x, bool /*out_int32*/, bool right, const Tensor* /*sorter*/, Out out) {
  Require(sorted.Rank() == 1 || sorted.Rank() == x.Rank(), "the ranks differ");
  const std::vector<Numbers> rows = Groups(sorted, {-1});
  Numbers values = x.Read();
  for (size_t i = 0; i < values.size(); ++i) {
    const Numbers& bounds = rows.at(sorted.Rank() == 1 ? 0 : i / x.Size(-1));
    const auto [first, last] = std::equal_range(bounds.begin(), bounds.end(), values[i]);
    values[i] = (right ? last : first) - bounds.begin();
  }
  out.Write(values);
}

}  // namespace

ACLNN(ReduceSum, OverAxesWithDtype<Sum>);
ACLNN(Mean, OverAxesWithDtype<Mean>);
ACLNN(All, OverAxes<All>);
ACLNN(Any, OverAxes<Any>);
ACLNN(Amax, OverAxes<Extreme<kLargest>>);
ACLNN(Amin, OverAxes<Extreme<kSmallest>>);
ACLNN(Max, OverEverything<Extreme<kLargest>>);
ACLNN(Min, OverEverything<Extreme<kSmallest>>);
ACLNN(ArgMax, OverAxis<ExtremeIndex<kLargest>>);
ACLNN(ArgMin, OverAxis<ExtremeIndex<kSmallest>>);
ACLNN(MaxDim, ExtremeAndIndex<kLargest>);
ACLNN(MinDim, ExtremeAndIndex<kSmallest>);
ACLNN(Cumsum, CumulativeSum);

ACLNN(SearchSorted, SearchSorted);
ACLNN(Sort, Sort);
ACLNN(Topk, [](In x, int64_t /*k*/, int64_t axis, bool largest, bool /*sorted*/, Out values, Out indices) {
  if (x.Rank() < 2 || x.Axis(axis) != x.Rank() - 1)
    return Sort(x, /*stable=*/false, axis, largest, values, indices);
  for (int64_t row = 0; row < x.Size(-2); ++row) {  // A row at a time, to bound the memory.
    Sort(x.Slice(-2, row, 1), /*stable=*/false, axis, largest, values.Slice(-2, row, 1),
         indices.Slice(-2, row, 1));
  }
});

}  // namespace mock
