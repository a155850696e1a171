// Calls the library's kernels as MindSpore does, on buffers of exactly the right size.
#pragma once

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <random>

#include "base/boundary.h"

namespace cdist {

using Entry = int(int, void**, int*, int64_t**, const char**, void*, Attributes*);
extern "C" Entry Cdist, Pdist, Nearest, NearestAmong, BallQuery, FarthestPoints, RadiusGraphSize, RadiusGraph,
    PaddedRadiusGraph, EdgeVectors, EdgeVectorsGrad, Gather, SegmentSum, EdgeGrad, DistanceGrad,
    DistanceTangent, DistanceCurvature, Softmin, SoftminGrad, SoftminTangent, SoftminCurvature, DiagFlat,
    DiagFlatGrad, FloorDiv;
extern "C" const char* InstructionSet();

// A tensor with its own dtype conversions, so that the kernels' conversions are checked too.
class Buffer {
 public:
  Buffer(DType dtype, Shape shape) : dtype(dtype), shape(shape), bytes(size() * Info(dtype).size, 0x7b) {}

  int64_t size() const { return ElementCount(shape); }

  double operator[](int64_t i) const {
    if (dtype == DType::kFloat16) return Decode(Get<uint16_t>(i), 10, 15);
    if (dtype == DType::kBFloat16) return Decode(Get<uint16_t>(i), 7, 127);
    return WithZero([&](auto zero) { return double(Get<decltype(zero)>(i)); });
  }

  uint64_t Bits(int64_t i) const { return dtype == DType::kFloat64 ? Get<uint64_t>(i) : Get<uint32_t>(i); }

  // Half types round towards zero.
  void Set(int64_t i, double value) {
    if (dtype == DType::kFloat16) return Put(i, Encode(value, 10, 15));
    if (dtype == DType::kBFloat16) return Put(i, Encode(value, 7, 127));
    WithZero([&](auto zero) { Put<decltype(zero)>(i, value); });
  }

  DType dtype;
  Shape shape;
  std::vector<char> bytes;

 private:
  // Returns use(a zero of the element type), which is not a half type.
  template <typename Use>
  std::invoke_result_t<Use, double> WithZero(Use use) const {
    if (IsFloat(dtype)) return dtype == DType::kFloat64 ? use(0.0) : use(0.0f);
    if (dtype == DType::kInt64) return use(int64_t());
    return dtype == DType::kInt32 ? use(int32_t()) : dtype == DType::kInt16 ? use(int16_t()) : use(int8_t());
  }

  template <typename T>
  T Get(int64_t i) const {
    T value;
    std::memcpy(&value, &bytes[i * sizeof value], sizeof value);
    return value;
  }

  template <typename T>
  void Put(int64_t i, T value) {
    std::memcpy(&bytes[i * sizeof value], &value, sizeof value);
  }

  static double Decode(uint16_t bits, int fraction_bits, int bias) {
    const int exponent = (bits & 0x7fff) >> fraction_bits, one = 1 << fraction_bits,
              fraction = bits & (one - 1);
    const double sign = bits >> 15 ? -1 : 1;
    if (exponent == 2 * bias + 1) return fraction == 0 ? sign * INFINITY : NAN;
    return sign * std::ldexp(fraction + (exponent > 0) * one, std::max(exponent, 1) - bias - fraction_bits);
  }

  static uint16_t Encode(double value, int fraction_bits, int bias) {
    if (!std::isfinite(value))
      return std::signbit(value) << 15 | (2 * bias + 1) << fraction_bits | std::isnan(value);
    const int exponent = std::max(value == 0 ? -bias : std::ilogb(value), 1 - bias);
    const int digits = std::ldexp(std::abs(value), fraction_bits - exponent);
    return std::signbit(value) << 15 | (((exponent + bias - 1) << fraction_bits) + digits);
  }
};

class GivenAttributes : public Attributes {
 public:
  GivenAttributes(std::map<std::string, std::string> values) : values_(values) {
    values_.emplace("mapped", "0");
  }
  bool Has(std::string name) override { return values_.count(name) > 0; }
  bool Bool(std::string name) override { return Int(name) != 0; }
  int64_t Int(std::string name) override { return std::stoll(String(name)); }
  float Float(std::string name) override { return std::stof(String(name)); }
  std::string String(std::string name) override { return values_.at(name); }

 private:
  std::map<std::string, std::string> values_;
};

inline void Launch(Entry* entry, std::vector<Buffer*> buffers, GivenAttributes settings) {
  std::vector<void*> data;
  std::vector<int> ranks;
  std::vector<int64_t*> sizes;
  std::vector<const char*> dtypes;
  for (Buffer* buffer : buffers) {
    data.push_back(buffer->bytes.data());
    ranks.push_back(buffer->shape.size());
    sizes.push_back(buffer->shape.data());
    dtypes.push_back(Info(buffer->dtype).launch_name.data());
  }
  entry(buffers.size(), data.data(), ranks.data(), sizes.data(), dtypes.data(), nullptr, &settings);
}

class Random {
 public:
  explicit Random(int seed) : seed_(seed), engine_(seed) {}

  int64_t Below(int64_t limit) { return engine_() % limit; }
  double Uniform() { return std::ldexp(double(engine_() >> 11), -52) - 1; }

  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }

  Buffer Filled(DType dtype, Shape shape, double scale = 1, double offset = 0) {
    Buffer buffer(dtype, shape);
    for (int64_t i = 0; i < buffer.size(); ++i) buffer.Set(i, (Uniform() + offset) * scale);
    return buffer;
  }

  void Expect(const char* what, int64_t index, double got, double want, double tolerance = 0) const {
    if (got == want || std::abs(got - want) <= tolerance) return;
    std::printf("seed %d, %s[%ld]: got %.17g, want %.17g\n", seed_, what, long(index), got, want);
    std::exit(1);
  }

 private:
  int seed_;
  std::mt19937_64 engine_;
};

void CheckDistances(int seed);
void CheckSearch(int seed);
void CheckSampling(int seed);
void CheckRadiusGraph(int seed);
void CheckGather(int seed);
void CheckSoftmin(int seed);
void CheckSkipping();
void CheckFloorDivide(int seed);
void CheckDiagFlat(int seed);

}  // namespace cdist
