// The filter: which pairs count in a search or a row reduction.
#pragma once

#include <cmath>
#include <cstring>
#include <limits>

#include "kernels/pairs/pairs.h"

namespace cdist {

// Which rows of one input count in one batch entry: those with both flags set. A step is 0 or 1.
struct RowMask {
  static constexpr uint8_t kAlways = 1;

  struct Flags {
    const uint8_t* data = &kAlways;
    int64_t step = 0;
  };
  Flags one = {}, other = {};

  bool Keeps(int64_t row) const {
    return (one.data[row * one.step] != 0) & (other.data[row * other.step] != 0);
  }

  bool KeepsAll(int64_t rows) const {
    const auto are_set = [=](Flags flags) {
      return std::memchr(flags.data, 0, flags.step == 0 ? std::min<int64_t>(rows, 1) : rows) == nullptr;
    };
    return are_set(one) && are_set(other);
  }
};

// A pair mask that is broadcast along one input is read as a mask of the other input's rows, because masked
// rows need not be measured at all.
class Filter {
 public:
  Filter(const Pairs& pairs, const uint8_t* x2_mask, const uint8_t* pair_mask, bool excludes_self = false)
      : excludes_self(excludes_self),
        x2_mask_(x2_mask),
        pair_mask_(pair_mask),
        x2_step_(pairs.side_steps[kX2Mask].column),
        steps_(pairs.side_steps[kPairMask]) {}

  RowMask X2Rows(const Origin& origin) const {
    const RowMask::Flags own{x2_mask_ + origin.sides[kX2Mask], x2_step_};
    return steps_.row == 0 ? RowMask{own, {PairsOf(origin, 0), steps_.column}} : RowMask{own};
  }

  RowMask Queries(const Origin& origin) const {
    return steps_.column == 0 ? RowMask{{PairsOf(origin, 0), steps_.row}} : RowMask{};
  }

  // Whether the mask varies along both inputs. Only then does PairsOf give a flag for each row of x2.
  bool IsPerPair() const { return steps_.row != 0 && steps_.column != 0; }

  const uint8_t* PairsOf(const Origin& origin, int64_t query) const {
    return pair_mask_ + origin.sides[kPairMask] + query * steps_.row;
  }

  const bool excludes_self;

 private:
  const uint8_t *x2_mask_, *pair_mask_;
  int64_t x2_step_;
  Pairs::Steps steps_;
};

// Each query's radius, read from the side operand kScalar.
struct Radii {
  const double* values;  // NaN sets no limit.
  int64_t step;

  // Rounded down to T, so that exactly the same distances lie within the radius.
  template <typename T>
  T Of(const Origin& origin, int64_t query) const {
    const double radius = values[origin.sides[kScalar] + query * step];
    return T(radius) > radius ? std::nextafter(T(radius), -std::numeric_limits<T>::infinity()) : T(radius);
  }
};

}  // namespace cdist
