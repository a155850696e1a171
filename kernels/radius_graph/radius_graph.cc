// radius_graph's entry points, which check the values of its inputs.
#include "kernels/radius_graph/radius_graph.h"

#include <cmath>
#include <iomanip>
#include <numeric>

#include "kernels/simd/scalars.h"

namespace cdist {

Cells::Cells(const Atoms& atoms, const Tensor& cell, const Settings& settings)
    : numbers_(cell.shape.size() == 3 ? atoms.batch.As<int64_t>() : nullptr) {
  if (!settings.Flag("has_cell")) return;
  const std::vector<double> values = ReadScalars(cell);
  const int64_t side = cell.Size(-1);
  bases.resize(cell.shape.size() == 3 ? cell.shape[0] : 1);
  for (size_t i = 0; i < values.size(); ++i) bases[i / side / side][i / side % side][i % side] = values[i];
}

constexpr const char* kName = "RadiusGraph";

void RefuseSize(const char* what) {
  Refuse(kName, std::fixed, std::setprecision(1), "the ", what, " must fit in this machine's ",
         PhysicalMemory() / kGiB, " GiB of memory. Use a smaller 'radius', or 'max_neighbours'.");
}

namespace {

// The tolerance also refuses a cell whose rows were dependent until they were rounded to their dtype.
void CheckCells(const Cells& cells, DType dtype) {
  for (const Basis& cell : cells.bases) {
    if (!(Independence(cell) > (dtype == DType::kFloat64 ? 1e-14 : 5e-7))) {
      Refuse(kName,
             "'cell' must be finite and not singular: its rows that are not zero must be independent.");
    }
  }
}

RadiusGraphJob ReadSearch(const Atoms& atoms, const Cells& cells, const Tensor& radius,
                          const Settings& settings) {
  const int64_t count = atoms.x.Size(-2), most = settings.Int("k");
  RadiusGraphJob search{atoms.x, {}, ReadScalars(radius)[0], most > 0 ? most : INT64_MAX};
  const bool has_cell = settings.Flag("has_cell");
  if (!(search.radius >= 0) || (std::isinf(search.radius) && has_cell)) {
    Refuse(kName, "'radius' must be in [0, inf", has_cell ? ") with a 'cell'" : "]", ", but got ",
           search.radius, ".");
  }
  CheckCells(cells, atoms.cell.dtype);
  const int64_t* batch = settings.Flag("has_batch") ? atoms.batch.As<int64_t>() : nullptr;
  for (int64_t first = 0, end; first < count; first = end) {
    for (end = batch == nullptr ? count : first + 1; end < count && batch[end] == batch[first];) ++end;
    if (end < count && batch[end] < batch[first]) {
      Refuse(kName, "'batch' must be sorted, but got ", batch[end], " after ", batch[first], ".");
    }
    const int64_t number = cells.NumberOf(first), known = cells.bases.size();
    if (has_cell && (number < 0 || number >= known)) {
      Refuse(kName, "'batch' must be in [0, ", known, "), the number of cells, but got ", number, ".");
    }
    search.systems.push_back({first, end - first, cells.empty() ? nullptr : &cells.bases[number]});
  }
  return search;
}

// Writes (0, E) to `size`. A tensor of that shape then tells the next kernel's inference the edge count.
void LaunchCount(const Tensors& tensors, const Settings& settings) {
  struct Rest {
    Tensor radius, ends, size;
  };
  const Atoms atoms = First<Atoms>(tensors);
  const auto [radius, ends, size] = Last<Rest>(tensors);
  const Cells cells(atoms, atoms.cell, settings);
  const RadiusGraphJob search = ReadSearch(atoms, cells, radius, settings);
  int64_t* const counts = ends.As<int64_t>();
  counts[0] = 0;
  OnTarget([&](auto target) { CountEdges<target>(search, counts + 1); });
  std::partial_sum(counts, counts + ends.shape[0], counts);
  size.As<int64_t>()[0] = 0, size.As<int64_t>()[1] = counts[ends.shape[0] - 1];
}

void LaunchWrite(const Tensors& tensors, const Settings& settings) {
  struct Rest {
    Tensor radius, ends, sized, edges, distances, shifts;
  };
  const Atoms atoms = First<Atoms>(tensors);
  const Rest rest = Last<Rest>(tensors);
  const Cells cells(atoms, atoms.cell, settings);
  const RadiusGraphJob search = ReadSearch(atoms, cells, rest.radius, settings);
  for (const Tensor& output : {rest.edges, rest.distances, rest.shifts}) AskForHugePages(output);
  const EdgeList list{rest.ends.As<int64_t>() + 1, rest.edges, rest.distances, rest.shifts};
  OnTarget([&](auto target) { WriteEdges<target>(search, list); });
}

}  // namespace

CDIST_EXPORT_KERNEL(RadiusGraphSize, LaunchCount)
CDIST_EXPORT_KERNEL(RadiusGraph, LaunchWrite)

}  // namespace cdist
