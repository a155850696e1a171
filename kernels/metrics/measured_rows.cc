#include "kernels/metrics/measured_rows.h"

#include "kernels/metrics/unit_rows.h"
#include "kernels/runtime/pool.h"

namespace cdist {
namespace {

Rows AllRows(const Tensor& x) {
  return {x, x.Size(-1), 0, x.Size(-1) == 0 ? 0 : ElementCount(x.shape) / x.Size(-1)};
}

}  // namespace

MeasuredRows::MeasuredRows(const DistanceJob& job, const Tensor& x1, const Tensor& x2, bool is_search)
    : job_(job), x1_(AllRows(x1)), x2_(AllRows(x2)) {
  if (!job.metric.kind->measures_unit_rows) return;
  job_.x1 = UnitRows(x1_);
  // A k-d tree, which serves many queries of few features, needs unit rows, and copies them anyway.
  const Pairs& pairs = job.pairs;
  const bool is_large = x2_.count * x2_.features > kMaxCopiedBank && x2_.features > kMaxTreeFeatures;
  const bool is_read_once = pairs.rows * pairs.batch.Varying(true, false).Count() <= kRowUnit;
  if (x1.data == x2.data && x1.shape == x2.shape) {
    job_.x2 = job_.x1;
  } else if (is_search && (is_large || is_read_once)) {
    job_.normalises_x2 = true;
  } else {
    job_.x2 = UnitRows(x2_);
  }
}

Array MeasuredRows::Allocate(const Rows& like, Storage& storage) const {
  const DType dtype = job_.InDouble() ? DType::kFloat64 : DType::kFloat32;
  return {storage.emplace_back(new char[like.count * like.features * Info(dtype).size]).get(), dtype};
}

Array MeasuredRows::UnitRows(const Rows& x) {
  const Array units = Allocate(x, units_);
  OnTarget([&](auto target) { Normalise<target>(x, units); });
  return units;
}

InputArrays MeasuredRows::PushForward(InputArrays t, Storage& storage) const {
  if (!job_.metric.kind->measures_unit_rows) return t;
  const InputArrays pushed{Allocate(x1_, storage), Allocate(x2_, storage)};
  OnTarget([&](auto target) {
    ProjectHalved<target>(x1_, t.first, pushed.first);
    ProjectHalved<target>(x2_, t.second, pushed.second);
  });
  return pushed;
}

void MeasuredRows::PullBack(InputArrays dx) const {
  if (!job_.metric.kind->measures_unit_rows) return;
  OnTarget([&](auto target) {
    ProjectHalved<target>(x1_, dx.first, dx.first);
    ProjectHalved<target>(x2_, dx.second, dx.second);
  });
}

void MeasuredRows::Jvp(InputArrays t, const std::function<void(InputArrays)>& write) const {
  Storage storage;
  write(PushForward(t, storage));
}

void MeasuredRows::Hvp(InputArrays t, InputArrays dx, const std::function<void(InputArrays)>& add,
                       const AddGradient& add_gradient) const {
  Jvp(t, add);
  if (!job_.metric.kind->measures_unit_rows) return;
  Storage storage;
  const InputArrays g{Allocate(x1_, storage), Allocate(x2_, storage)};
  Clear({g.first, {x1_.count, x1_.features}});
  Clear({g.second, {x2_.count, x2_.features}});
  add_gradient(g);
  OnTarget([&](auto target) {
    PullBackHvp<target>(x1_, g.first, t.first, dx.first);
    PullBackHvp<target>(x2_, g.second, t.second, dx.second);
  });
}

}  // namespace cdist
