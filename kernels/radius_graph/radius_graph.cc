// radius_graph's entry points, which check the values of its inputs.
#include "kernels/radius_graph/radius_graph.h"

#include <cmath>
#include <iomanip>
#include <numeric>

#include "kernels/simd/scalars.h"

namespace cdist {

std::vector<Basis> ReadCells(const Tensor& cell, const Settings& settings) {
  if (!settings.Flag("has_cell")) return {};
  const std::vector<double> values = ReadScalars(cell);
  const int64_t side = cell.Size(-1);
  std::vector<Basis> cells(cell.shape.size() == 3 ? cell.shape[0] : 1);
  for (size_t i = 0; i < values.size(); ++i) cells[i / side / side][i / side % side][i % side] = values[i];
  return cells;
}

constexpr const char* kName = "RadiusGraph";

void RefuseSize(const char* what) {
  Refuse(kName, std::fixed, std::setprecision(1), "the ", what, " must fit in this machine's ",
         PhysicalMemory() / kGiB, " GiB of memory. Use a smaller 'radius', or 'max_neighbours'.");
}

namespace {

// The tolerance also refuses a cell whose rows were dependent until they were rounded to their dtype.
void CheckCells(const std::vector<Basis>& cells, DType dtype) {
  for (const Basis& cell : cells) {
    if (!(Independence(cell) > (dtype == DType::kFloat64 ? 1e-14 : 5e-7))) {
      Refuse(kName,
             "'cell' must be finite and not singular: its rows that are not zero must be independent.");
    }
  }
}

// The first inputs of every kernel here. The attributes has_batch and has_cell say which are real.
struct Inputs {
  Tensor x, batch, cell, radius;
};

// A job, with the memory that it points to.
class Search {
 public:
  Search(const Inputs& in, const Settings& settings)
      : job{in.x,
            {},
            ReadScalars(in.radius)[0],
            settings.Int("k") > 0 ? settings.Int("k") : INT64_MAX,
            nullptr},
        batch_(settings.Flag("has_batch") ? in.batch.As<int64_t>() : nullptr),
        cells_(ReadCells(in.cell, settings)) {
    const bool has_cell = settings.Flag("has_cell");
    if (!(job.radius >= 0) || (std::isinf(job.radius) && has_cell)) {
      Refuse(kName, "'radius' must be in [0, inf", has_cell ? ") with a 'cell'" : "]", ", but got ",
             job.radius, ".");
    }
    CheckCells(cells_, in.cell.dtype);
    if (batch_ != nullptr && std::count(batch_, batch_ + in.x.shape[0], kMaskedRow) > 0) DropMaskedRows();
    ListSystems(has_cell, in.cell.shape.size() == 3);
  }

  RadiusGraphJob job;

 private:
  void DropMaskedRows() {
    const int64_t bytes = job.x.shape[1] * Info(job.x.dtype).size;
    for (int64_t row = 0; row < job.x.shape[0]; ++row) {
      if (batch_[row] == kMaskedRow) continue;
      rows_.push_back(row);
      positions_.insert(positions_.end(), job.x.As<char>() + row * bytes,
                        job.x.As<char>() + (row + 1) * bytes);
    }
    job.x.data = positions_.data(), job.x.shape[0] = rows_.size(), job.rows = rows_.data();
  }

  void ListSystems(bool has_cell, bool has_own_cells) {
    const int64_t count = job.x.shape[0];
    const auto system_of = [&](int64_t atom) { return batch_[job.rows == nullptr ? atom : job.rows[atom]]; };
    for (int64_t first = 0, end; first < count; first = end) {
      for (end = batch_ == nullptr ? count : first + 1; end < count && system_of(end) == system_of(first);)
        ++end;
      if (end < count && system_of(end) < system_of(first)) {
        Refuse(kName, "'batch' must be sorted, but got ", system_of(end), " after ", system_of(first), ".");
      }
      const int64_t number = has_own_cells ? system_of(first) : 0, known = cells_.size();
      if (has_cell && (number < 0 || number >= known)) {
        Refuse(kName, "'batch' must be in [0, ", known, "), the number of cells, but got ", number, ".");
      }
      job.systems.push_back({first, end - first, has_cell ? &cells_[number] : nullptr});
    }
  }

  const int64_t* const batch_;
  const std::vector<Basis> cells_;
  std::vector<int64_t> rows_;
  std::vector<char> positions_;
};

// Writes (0, E) to `size`. A tensor of that shape then tells the next kernel's inference the edge count.
void LaunchCount(const Tensors& tensors, const Settings& settings) {
  struct Outputs {
    Tensor starts, size;
  };
  const Search search(First<Inputs>(tensors), settings);
  const auto [starts, size] = Last<Outputs>(tensors);
  int64_t* const counts = starts.As<int64_t>();
  std::fill_n(counts, starts.shape[0], 0);
  OnTarget([&](auto target) { CountEdges<target>(search.job, counts + 1); });
  std::partial_sum(counts, counts + starts.shape[0], counts);
  size.As<int64_t>()[0] = 0, size.As<int64_t>()[1] = counts[starts.shape[0] - 1];
}

EdgeList Outputs(const Tensors& tensors) {
  const EdgeList list = Last<EdgeList>(tensors);
  for (const Tensor& output : {list.edges, list.distances, list.shifts}) AskForHugePages(output);
  return list;
}

// After the inputs come the counting kernel's `starts`, and an empty tensor of shape [0, E].
void LaunchWrite(const Tensors& tensors, const Settings& settings) {
  const Search search(First<Inputs>(tensors), settings);
  OnTarget([&](auto target) { WriteEdges<target>(search.job, tensors[4].As<int64_t>(), Outputs(tensors)); });
}

void LaunchPadded(const Tensors& tensors, const Settings& settings) {
  const Search search(First<Inputs>(tensors), settings);
  OnTarget([&](auto target) { WritePaddedEdges<target>(search.job, Outputs(tensors)); });
}

}  // namespace

CDIST_EXPORT_KERNEL(RadiusGraphSize, LaunchCount)
CDIST_EXPORT_KERNEL(RadiusGraph, LaunchWrite)
CDIST_EXPORT_KERNEL(PaddedRadiusGraph, LaunchPadded)

}  // namespace cdist
