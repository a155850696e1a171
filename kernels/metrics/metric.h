// The kinds of metric, with the traits that entry points need. The arithmetic is in each kind's norm.
#pragma once

namespace cdist {

struct MetricKind {
  const char* flag;                 // The attribute that selects the kind. Exported files hold it.
  bool is_signed = false;           // Values may be negative.
  bool is_square = false;           // A multiple of a squared Euclidean distance.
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
