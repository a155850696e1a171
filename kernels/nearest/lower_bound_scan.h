// The lower-bound scan: bounds each distance by plain products of rows that are not packed, and re-ranks the
// few pairs that could enter a query's top k.
#pragma once

#include "kernels/nearest/search.h"

namespace cdist::CDIST_TARGET {

template <typename T>
class LowerBoundScan {
 public:
  LowerBoundScan(const Search& search, const Band& band);

  // Pushes whatever these rows of x2 can add. If too few pairs are pruned, pushes none and returns false.
  bool Push(const int64_t* indices, int64_t count, TopK<T>& found);

 private:
  using V = Vector<T>;

  V Stage(const Rows& rows, V* to, V* first_products);
  void Multiply(const char* ahead, V* products) const;

  const Search& search_;
  const Band band_;
  const int64_t vectors_;  // In a row.
  // Rows are staged less the centre, so that an offset does not make their products cancel.
  RawVector<V> centre_, queries_, rows_;
  RawVector<T> query_squares_, converted_;
};

}  // namespace cdist::CDIST_TARGET
