// Entry points for the derivatives of stored distances: those of cdist, pdist, nearest and ball_query.
#include "kernels/engine/derivatives.h"

#include "kernels/engine/operands.h"
#include "kernels/runtime/pool.h"

namespace cdist {

namespace {

// The tensors that the forward pass saved, which every derivative takes as its first inputs.
class Saved {
  struct Inputs {
    Tensor x1, x2, picks, y;
  };

 public:
  Saved(const Tensors& tensors, const Settings& settings)
      : in_(First<Inputs>(tensors)),
        layout_(ReadLayout(settings)),
        picks_(CheckedPicks(in_.picks, in_.x2.Size(-2))),
        rows_({ReadMetric(settings), ReadPairs(settings), in_.x1, in_.x2, in_.y}, in_.x1, in_.x2) {}

  const MeasuredRows& rows() const { return rows_; }

 private:
  static Layout ReadLayout(const Settings& settings) {
    const std::string pairs = settings.String("pairs");
    return pairs == "all" ? Layout::kAll : pairs == "above" ? Layout::kAbove : Layout::kPicked;
  }

  // Returns a copy, because the user may hold the same memory and write to it while this kernel runs.
  RawVector<int64_t> CheckedPicks(const Tensor& picks, int64_t x2_rows) const {
    RawVector<int64_t> copy(layout_ == Layout::kPicked ? ElementCount(picks.shape) : 0);
    ParallelFor(copy.size(), 5, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        if (const int64_t pick = copy[i] = picks.As<int64_t>()[i]; pick < -1 || pick >= x2_rows) {
          Refuse("Nearest", "the indices must not change before the backward pass, but got ", pick, " for ",
                 x2_rows, " rows of 'x2'.");
        }
      }
    });
    return copy;
  }

  Pairs ReadPairs(const Settings& settings) {
    const Tensor picks{{picks_.data(), DType::kInt64}, in_.picks.shape};
    return Pairs(layout_, in_.x1.shape, in_.x2.shape, settings.Int("mapped"), &picks);
  }

  const Inputs in_;
  const Layout layout_;
  RawVector<int64_t> picks_;
  const MeasuredRows rows_;
};

void LaunchGrad(const Tensors& tensors, const Settings& settings) {
  struct Rest {
    Tensor dy, dx1, dx2;
  };
  const Rest in = Last<Rest>(tensors);
  Clear(in.dx1), Clear(in.dx2);
  const Saved saved(tensors, settings);
  OnTarget([&](auto target) { Gradient<target>(saved.rows().job(), in.dy, {in.dx1, in.dx2}); });
  saved.rows().PullBack({in.dx1, in.dx2});
}

void LaunchJvp(const Tensors& tensors, const Settings& settings) {
  struct Rest {
    Tensor t1, t2, ty;
  };
  const Rest in = Last<Rest>(tensors);
  Clear(in.ty);
  const Saved saved(tensors, settings);
  saved.rows().Jvp({in.t1, in.t2}, [&](InputArrays t) {
    OnTarget([&](auto target) { Jvp<target>(saved.rows().job(), t, in.ty); });
  });
}

void LaunchHvp(const Tensors& tensors, const Settings& settings) {
  struct Rest {
    Tensor t1, t2, dy, ty, dx1, dx2;
  };
  const Rest in = Last<Rest>(tensors);
  Clear(in.dx1), Clear(in.dx2);
  const Saved saved(tensors, settings);
  const DistanceJob& job = saved.rows().job();
  const InputArrays dx{in.dx1, in.dx2};
  saved.rows().Hvp(
      {in.t1, in.t2}, dx,
      [&](InputArrays t) { OnTarget([&](auto target) { Hvp<target>(job, t, in.dy, in.ty, dx); }); },
      [&](InputArrays g) { OnTarget([&](auto target) { Gradient<target>(job, in.dy, g); }); });
}

void RefuseThirdOrder(const Tensors&, const Settings&) {
  Refuse("Cdist", "derivatives are available to the second order, but got a third.");
}

}  // namespace

CDIST_EXPORT_KERNEL(DistanceGrad, LaunchGrad)
CDIST_EXPORT_KERNEL(DistanceTangent, LaunchJvp)
CDIST_EXPORT_KERNEL(DistanceCurvature, LaunchHvp)
CDIST_EXPORT_KERNEL(DistanceThirdOrder, RefuseThirdOrder)

}  // namespace cdist
