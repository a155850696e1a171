// The kinds of metric, with what the entry points must know of each. The rest is in its norm: vector/norms.
#pragma once

namespace cdist {

struct MetricKind {
  const char* flag;                 // The attribute that selects it. Exported files hold this name.
  bool is_signed = false;           // Its values may be negative.
  bool is_square = false;           // It is a multiple of a squared Euclidean distance.
  bool measures_unit_rows = false;  // See measured_rows.h.
};

inline constexpr MetricKind kMinkowski{nullptr};
inline constexpr MetricKind kCosine{"cosine", /*is_signed=*/false, /*is_square=*/true,
                                    /*measures_unit_rows=*/true};
inline constexpr MetricKind kDot{"dot", /*is_signed=*/true};

inline constexpr const MetricKind* kFlaggedKinds[] = {&kCosine, &kDot};

struct Metric {
  double p;
  bool squared;
  const MetricKind* kind = &kMinkowski;
};

}  // namespace cdist
