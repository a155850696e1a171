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

// Writes one centre's neighbours, lengths and shifts from the place `begin`. Its system starts at `first`.
template <typename T, typename Listed>
void WriteNeighbours(const RadiusGraphJob& search, int64_t centre, const Listed* members, int64_t count,
                     int64_t first, const PeriodicImages<T>* periodic, const EdgeList& list, int64_t begin) {
  int64_t* const neighbours = list.edges.As<int64_t>() + begin;
  T buffer[kMaxBlock];
  for (int64_t done = 0; done < count; done += kMaxBlock) {
    const int64_t batch = std::min(kMaxBlock, count - done);
    T* const distances = list.distances.dtype == kDTypeOf<T> ? list.distances.As<T>() + begin + done : buffer;
    for (int64_t i = 0; i < batch; ++i) distances[i] = members[done + i].distance;
    if (distances == buffer) WriteFloats(buffer, batch, list.distances, begin + done);
  }
  if (const int64_t features = search.x.Size(-1); periodic != nullptr) {
    periodic->WriteEnds(members, count, centre - first, first, features, neighbours,
                        list.shifts.As<int32_t>() + begin * features);
  } else {
    for (int64_t i = 0; i < count; ++i) neighbours[i] = first + members[i].index;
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
    WriteNeighbours(search, adjacent.centre, adjacent.ball.first.data(), count, adjacent.first,
                    adjacent.periodic, list, begin);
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

// The search meets the centres in any order, so it appends their members to a compact list, and the edges are
// written from that. In float the list fits in the row of centres, which is written last.
template <typename T>
void WritePaddedIn(const RadiusGraphJob& search, const EdgeList& list) {
  struct [[gnu::may_alias]] Listed {
    uint32_t index;
    T distance;
  };
  const int64_t size = list.edges.Size(-1), atoms = search.x.Size(-2);
  RawVector<int64_t> storage(sizeof(Listed) > 8 ? 2 * size : 0), places(atoms), starts(atoms + 1);
  Listed* const listed =
      reinterpret_cast<Listed*>(storage.empty() ? list.edges.As<int64_t>() + size : storage.data());
  std::vector<std::unique_ptr<PeriodicImages<T>>> periodic(search.systems.size());
  std::atomic<int64_t> total = starts[0] = 0;
  EdgeFinder<T>(search, /*lists=*/true, [&](const AdjacencyList<T>& adjacent) {
    const int64_t count = adjacent.ball.count, place = total.fetch_add(count);
    starts[adjacent.centre + 1] = count, places[adjacent.centre] = place;
    if (place + count > size) return CheckFitsMemory(search, place);
    const auto* const members = adjacent.ball.first.data();
    for (int64_t i = 0; i < count; ++i) listed[place + i] = {uint32_t(members[i].index), members[i].distance};
  }).Run(periodic.data());
  if (total > size) Refuse(kName, "there are ", total.load(), " edges, but 'max_edges' is ", size, ".");

  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  const double per_atom = 1 + double(total) / (atoms + 1);
  ParallelFor(atoms, 10 * per_atom, [&](int64_t begin, int64_t end) {
    auto system = std::partition_point(search.systems.begin(), search.systems.end(),
                                       [=](const auto& each) { return each.first + each.count <= begin; });
    for (int64_t atom = begin; atom < end; ++atom) {
      system += atom == system->first + system->count;  // No system is empty.
      if (const int64_t next = atom + 2; next < end)
        PrefetchToWrite({listed + places[next], DType::kInt64}, 0, starts[next + 1] - starts[next]);
      WriteNeighbours(search, atom, listed + places[atom], starts[atom + 1] - starts[atom], system->first,
                      periodic[system - search.systems.begin()].get(), list, starts[atom]);
    }
  });
  ParallelFor(atoms, 2 * per_atom, [&](int64_t begin, int64_t end) {
    for (int64_t atom = begin; atom < end; ++atom)
      WriteCentre(search, atom, list, starts[atom], starts[atom + 1] - starts[atom]);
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
