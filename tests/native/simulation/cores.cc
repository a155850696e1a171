// Prints each call's speed-up on simulated threads, and checks that its results keep their bits.
// Usage: cores [PART OF A CALL'S NAME], or `cores --check` to run each call once at a smaller size.
#include "tests/native/harness.h"
#include "tests/native/simulation/pool.h"

namespace cdist {
namespace {

constexpr DType kFloat = DType::kFloat32, kIndex = DType::kInt64;
const char* wanted = "";
bool only_checks = false;

void Report(const std::string& name, std::vector<Buffer*> results, const std::function<void()>& call) {
  if (name.find(wanted) == name.npos) return;
  constexpr int kThreads[] = {1, 2, 8, 32, 96};
  double seconds[std::size(kThreads)];
  std::vector<std::vector<char>> first;
  std::fill_n(seconds, std::size(kThreads), INFINITY);
  for (int turn = 0; turn < (only_checks ? 1 : 5); ++turn) {
    for (size_t i = 0; i < std::size(kThreads); ++i) {
      if (only_checks && i % 2 == 1) continue;
      seconds[i] = std::min(seconds[i], SimulatedSeconds(kThreads[i], call));
      for (size_t j = 0; j < results.size(); ++j) {
        if (first.size() == j) first.push_back(results[j]->bytes);
        Random(kThreads[i]).Expect("same bits", j, results[j]->bytes == first[j], true);
      }
    }
  }
  if (only_checks) return;
  std::printf("%-60s %8.1f ms", name.c_str(), seconds[0] * 1e3);
  for (size_t i = 1; i < std::size(kThreads); ++i) std::printf(" %6.1f", seconds[0] / seconds[i]);
  std::printf("\n"), std::fflush(stdout);
}

// Two batches of random rows, and what every distance kernel needs beside them.
struct Sets {
  Sets(int64_t entries, int64_t rows, int64_t x2_rows, int64_t features)
      : size((entries > 1 ? std::to_string(entries) + " x " : "") + std::to_string(rows) + " x " +
             std::to_string(x2_rows) + " x " + std::to_string(features)),
        x1(Random(1).Filled(kFloat, {entries, rows, features})),
        x2(Random(2).Filled(kFloat, {entries, x2_rows, features})) {
    every.Set(0, 1), scalar.Set(0, 0.1);
  }

  Buffer ByQuery(DType dtype, int64_t width) const { return {dtype, {x1.shape[0], x1.shape[1], width}}; }

  const std::string size;
  Buffer x1, x2, dx1 = x1, dx2 = x2, every{DType::kBool, {}}, scalar{DType::kFloat64, {}};
};

GivenAttributes Euclidean(const char* pairs = "all", bool squared = false) {
  return {{{"p", "2"}, {"squared", squared ? "1" : "0"}, {"pairs", pairs}, {"has_radius", "0"}}};
}

void Matrix(Sets in) {
  Buffer y = in.ByQuery(kFloat, in.x2.shape[1]);
  Report("cdist with backward, " + in.size, {&y, &in.dx1, &in.dx2}, [&] {
    Launch(Cdist, {&in.x1, &in.x2, &y}, Euclidean());
    Launch(DistanceGrad, {&in.x1, &in.x2, &in.every, &y, &y, &in.dx1, &in.dx2}, Euclidean());
  });
}

void SoftMinima(Sets in, double temperature) {
  Buffer y(kFloat, {1, in.x1.shape[1]}), sums = in.ByQuery(kIndex, 3), bias(kFloat, {}), dbias = bias,
                                         dt = bias;
  in.scalar.Set(0, temperature);
  Report("softmin with backward, " + in.size, {&y, &in.dx1, &in.dx2, &dt}, [&] {
    Launch(Softmin, {&in.x1, &in.x2, &in.every, &in.every, &in.scalar, &bias, &y, &sums},
           Euclidean("all", true));
    Launch(
        SoftminGrad,
        {&in.x1, &in.x2, &in.every, &in.every, &in.scalar, &bias, &sums, &y, &in.dx1, &in.dx2, &dt, &dbias},
        Euclidean("all", true));
  });
}

void Neighbours(Sets in, int64_t k, bool has_backward = false) {
  Buffer y = in.ByQuery(kFloat, k), picks = in.ByQuery(kIndex, k);
  const std::string name =
      "nearest" + std::string(has_backward ? " with backward" : "") + ", k=" + std::to_string(k);
  Report(name + ", " + in.size, {&y, &picks, &in.dx1, &in.dx2}, [&] {
    Launch(Nearest, {&in.x1, &in.x2, &in.every, &y, &picks}, Euclidean());
    if (has_backward)
      Launch(DistanceGrad, {&in.x1, &in.x2, &picks, &y, &y, &in.dx1, &in.dx2}, Euclidean("picked"));
  });
}

void Balls(Sets in) {
  Buffer y = in.ByQuery(kFloat, 32), picks = in.ByQuery(kIndex, 32), counts = in.ByQuery(kIndex, 1);
  in.scalar.Set(0, 2 * std::cbrt(8.0 / in.x2.shape[1]));
  Report("ball_query, " + in.size, {&y, &picks, &counts}, [&] {
    Launch(BallQuery, {&in.x1, &in.x2, &in.every, &in.every, &in.scalar, &y, &picks, &counts},
           {{{"p", "2"}, {"squared", "0"}, {"has_radius", "1"}}});
  });
}

// About 40 neighbours for each atom.
void Crystal(int64_t atoms) {
  const GivenAttributes settings{{{"has_cell", "1"}, {"k", "0"}}};
  const double side = std::cbrt(atoms);
  Buffer x = Random(1).Filled(kFloat, {atoms, 3}, side / 2, 1), cell(kFloat, {3, 3}), batch(kIndex, {1});
  Buffer radius(kFloat, {}), starts(kIndex, {atoms + 1}), size(kIndex, {2});
  for (int i = 0; i < 9; ++i) cell.Set(i, side * (i % 4 == 0));
  radius.Set(0, 2.12);
  const auto count = [&] { Launch(RadiusGraphSize, {&x, &batch, &cell, &radius, &starts, &size}, settings); };
  count();
  const int64_t edge_count = size[1];
  Buffer edges(kIndex, {2, edge_count}), y(kFloat, {edge_count}), shifts(DType::kInt32, {edge_count, 3});
  Buffer sized(DType::kBool, {0, edge_count}), dx(DType::kFloat64, x.shape),
      dcell(DType::kFloat64, cell.shape);
  const auto backward = [&] {
    Launch(EdgeGrad, {&x, &batch, &cell, &edges, &shifts, &y, &dx, &dcell}, settings);
  };
  const std::string in_a_cell = " with backward, " + std::to_string(atoms) + " atoms in a cell";
  Report("radius_graph" + in_a_cell, {&edges, &y, &dx, &dcell}, [&] {
    count();
    Launch(RadiusGraph, {&x, &batch, &cell, &radius, &starts, &sized, &edges, &y, &shifts}, settings);
    backward();
  });
  Report("max_edges" + in_a_cell, {&edges, &y, &dx, &dcell}, [&] {
    Launch(PaddedRadiusGraph, {&x, &batch, &cell, &radius, &edges, &y, &shifts}, settings);
    backward();
  });
}

}  // namespace
}  // namespace cdist

int main(int count, char** arguments) {
  using namespace cdist;
  if (count > 1) wanted = arguments[1];
  if ((only_checks = wanted == std::string("--check"))) {
    wanted = "";
    Matrix({1, 1900, 2100, 40}), SoftMinima({1, 2100, 1900, 33}, 10), SoftMinima({1, 4000, 4000, 3}, 1e-3);
    Neighbours({1, 20, 9000, 100}, 10), Neighbours({1, 200, 9000, 40}, 10);
    Neighbours({1, 40'000, 40'000, 3}, 2, true), Neighbours({3, 2000, 2000, 3}, 9, true);
    Balls({2, 1000, 20'000, 3}), Crystal(3000);
    return std::printf("results have the same bits on 1, 8 and 96 threads\n") < 0;
  }
  std::printf("%-60s %11s %6d %6d %6d %6d\n", "Simulated speed-ups, which are upper bounds", "1 thread", 2, 8,
              32, 96);
  Matrix({1, 4000, 4000, 128});
  SoftMinima({1, 4000, 4000, 128}, 10);
  SoftMinima({1, 30'000, 30'000, 3}, 1e-4);
  Neighbours({1, 32, 100'000, 384}, 10);
  Neighbours({1, 4096, 20'000, 192}, 10);
  for (int64_t k : {1, 10}) {
    for (bool has_backward : {false, true}) Neighbours({1, 300'000, 300'000, 3}, k, has_backward);
  }
  for (auto [entries, rows] : {std::pair(2, 16'384), {4, 4096}, {16, 1024}, {24, 2048}, {40, 1024}}) {
    Neighbours({entries, rows, rows, 3}, 16);
    Balls({entries, rows / 2, 2 * rows, 3});
  }
  Crystal(50'000);
}
