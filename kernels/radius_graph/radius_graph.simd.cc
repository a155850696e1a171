// Counts radius_graph's edges, and writes them in the order of their centres.
#include "kernels/radius_graph/radius_graph.h"

#include <atomic>
#include <numeric>

#include "kernels/radius_graph/edge_finder.h"

namespace cdist {
namespace {

constexpr const char* kName = "RadiusGraph";

void CheckFitsMemory(const RadiusGraphJob& search, int64_t edges) {
  const bool has_shifts = search.systems[0].cell != nullptr;
  const double edge_bytes = 16 + Info(search.x.dtype).size + has_shifts * 4 * search.x.Size(-1);
  if (edges * edge_bytes > PhysicalMemory()) RefuseSize("edges");
}

template <typename T>
void CountIn(const RadiusGraphJob& search, int64_t* counts) {
  constexpr int64_t kFew = 64;  // Smaller counts skip the shared total, which threads contend for.
  std::atomic<int64_t> total = 0;
  EdgeFinder<T>(search, /*lists=*/false, [&](const AdjacencyList<T>& adjacent) {
    const int64_t count = counts[adjacent.centre] = adjacent.ball.count;
    if (count > kFew) CheckFitsMemory(search, total += count);
  }).Run();
}

// Writes one centre's neighbours, lengths and shifts from the place `begin`.
template <typename T>
void WriteNeighbours(const RadiusGraphJob& search, const AdjacencyList<T>& adjacent, const EdgeList& list,
                     int64_t begin) {
  const int64_t count = adjacent.ball.count, first = adjacent.first, features = search.x.Size(-1);
  int64_t* const neighbours = list.edges.As<int64_t>() + begin;
  const auto* members = adjacent.ball.first.data();
  T distances[kMaxBlock];
  for (int64_t done = 0; done < count; done += kMaxBlock) {
    const int64_t batch = std::min(kMaxBlock, count - done);
    for (int64_t i = 0; i < batch; ++i)
      neighbours[done + i] = first + members[done + i].index, distances[i] = members[done + i].distance;
    WriteFloats(distances, batch, list.distances, begin + done);
  }
  if (adjacent.periodic != nullptr) {
    int32_t* shifts = list.shifts.As<int32_t>() + begin * features;
    for (int64_t i = 0, centre = adjacent.centre - first; i < count; ++i, shifts += features) {
      neighbours[i] = first + adjacent.periodic->AtomOf(members[i].index);
      const Shift shift = adjacent.periodic->ShiftOf(members[i].index, centre);
      CDIST_UNROLL
      for (int axis = 0; axis < 3; ++axis) {
        if (axis < features) shifts[axis] = shift[axis];
      }
    }
  }
  for (int64_t i = 0; search.rows != nullptr && i < count; ++i) neighbours[i] = search.rows[neighbours[i]];
}

void WriteCentre(const RadiusGraphJob& search, int64_t atom, const EdgeList& list, int64_t begin,
                 int64_t count) {
  std::fill_n(list.edges.As<int64_t>() + list.edges.Size(-1) + begin, count,
              search.rows == nullptr ? atom : search.rows[atom]);
}

template <typename T>
void WriteIn(const RadiusGraphJob& search, const int64_t* starts, const EdgeList& list) {
  const int64_t size = list.edges.Size(-1), width = list.shifts.Size(-1);
  const auto write = [&](const AdjacencyList<T>& adjacent) {
    const int64_t begin = starts[adjacent.centre], count = adjacent.ball.count;
    if (begin + count != starts[adjacent.centre + 1] || begin + count > size) {
      Refuse(kName, "the inputs must not change during the call.");
    }
    WriteNeighbours(search, adjacent, list, begin);
    WriteCentre(search, adjacent.centre, list, begin, count);
  };
  const auto prefetch = [&](const Band& band, int64_t first) {
    for (int64_t query = 0; query < band.queries.count; ++query)
      __builtin_prefetch(starts + first + band.RowInEntry(query));
    for (int64_t query = 0; query < band.queries.count; ++query) {
      const int64_t atom = first + band.RowInEntry(query), begin = starts[atom],
                    count = starts[atom + 1] - begin;
      PrefetchToWrite(list.edges, begin, count);
      PrefetchToWrite(list.edges, size + begin, count);
      PrefetchToWrite(list.distances, begin, count);
      PrefetchToWrite(list.shifts, begin * width, count * width);
    }
  };
  EdgeFinder<T>(search, /*lists=*/true, write, prefetch).Run();
}

// Fills the places from `first` with empty edges. A length of 0 or inf would make a masked network's gradient
// NaN.
void WriteEmptyEdges(double radius, const EdgeList& list, int64_t first) {
  double lengths[kMaxChunk], rounded;
  WriteFloats(&radius, 1, {lengths, list.distances.dtype}, 0);
  ReadFloats({lengths, list.distances.dtype}, 0, 1, &rounded);
  std::fill_n(lengths, kMaxChunk, rounded == 0 || std::isinf(rounded) ? 1 : rounded);
  const int64_t size = list.edges.Size(-1), width = list.shifts.Size(-1);
  ParallelFor(size - first, 5, [&](int64_t begin, int64_t end) {
    for (int64_t place = first + begin; place < first + end; place += kMaxChunk) {
      const int64_t count = std::min(kMaxChunk, first + end - place);
      for (int64_t row : {0, 1}) std::fill_n(list.edges.As<int64_t>() + row * size + place, count, -1);
      WriteFloats(lengths, count, list.distances, place);
      std::fill_n(list.shifts.As<int32_t>() + place * width, count * width, 0);
    }
  });
}

// The search meets the centres in any order, so it appends their edges to a second list, which is then
// sorted.
template <typename T>
void WritePaddedIn(const RadiusGraphJob& search, const EdgeList& list) {
  const int64_t size = list.edges.Size(-1), atoms = search.x.Size(-2);
  EdgeList unsorted = list;
  unsorted.edges.shape = {size};
  Tensor* const columns[] = {&unsorted.edges, &unsorted.distances, &unsorted.shifts};
  std::unique_ptr<char[]> memory[3];
  int64_t edge_bytes[3];
  for (int i = 0; i < 3; ++i) {
    edge_bytes[i] = ElementCount(columns[i]->shape) / size * Info(columns[i]->dtype).size;
    memory[i].reset(new char[size * edge_bytes[i]]), columns[i]->data = memory[i].get();
    AskForHugePages(*columns[i]);
  }
  std::vector<int64_t> places(atoms), starts(atoms + 1);
  std::atomic<int64_t> total = 0;
  EdgeFinder<T>(search, /*lists=*/true, [&](const AdjacencyList<T>& adjacent) {
    const int64_t count = starts[adjacent.centre + 1] = adjacent.ball.count;
    const int64_t place = places[adjacent.centre] = total.fetch_add(count);
    place + count <= size ? WriteNeighbours(search, adjacent, unsorted, place)
                          : CheckFitsMemory(search, place);
  }).Run();
  if (total > size) Refuse(kName, "there are ", total.load(), " edges, but 'max_edges' is ", size, ".");

  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  char* const sorted[] = {list.edges.As<char>(), list.distances.As<char>(), list.shifts.As<char>()};
  ParallelFor(atoms, 50 + 5.0 * total / (atoms + 1), [&](int64_t begin, int64_t end) {
    for (int64_t atom = begin; atom < end; ++atom) {
      const int64_t count = starts[atom + 1] - starts[atom];
      for (int i = 0; i < 3; ++i) {
        std::copy_n(memory[i].get() + places[atom] * edge_bytes[i], count * edge_bytes[i],
                    sorted[i] + starts[atom] * edge_bytes[i]);
      }
      WriteCentre(search, atom, list, starts[atom], count);
    }
  });
  WriteEmptyEdges(search.radius, list, total);
}

}  // namespace

template <>
void CountEdges<kTarget>(const RadiusGraphJob& search, int64_t* counts) {
  (search.x.dtype == DType::kFloat64 ? CountIn<double> : CountIn<float>)(search, counts);
}

template <>
void WriteEdges<kTarget>(const RadiusGraphJob& search, const int64_t* starts, const EdgeList& list) {
  (search.x.dtype == DType::kFloat64 ? WriteIn<double> : WriteIn<float>)(search, starts, list);
}

template <>
void WritePaddedEdges<kTarget>(const RadiusGraphJob& search, const EdgeList& list) {
  (search.x.dtype == DType::kFloat64 ? WritePaddedIn<double> : WritePaddedIn<float>)(search, list);
}

}  // namespace cdist
