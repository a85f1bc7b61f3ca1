// Stream::map and its relatives: from views to a tape entry.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "gpu/capabilities.h"
#include "runtime/reach.h"
#include "runtime/stream.h"
#include "runtime/tape/cost.h"
#include "runtime/tape/entry.h"
#include "runtime/tape/pattern.h"

namespace keel::runtime {
namespace {

using Views = InlineVector<const View*, codegen::kMaxArity + 1>;

// Kernels count elements in 32 bits, with room to overshoot the end.
constexpr int64_t kMaxElements = int64_t{1} << 31U;
constexpr int64_t kMaxExtent = int64_t{1} << 32U;

int64_t wrap(int64_t value, DType dtype) {
  switch (dtype) {
    case DType::Bool:
      return static_cast<int64_t>(value != 0);
    case DType::U8:
      return static_cast<uint8_t>(value);
    case DType::I8:
      return static_cast<int8_t>(value);
    case DType::I16:
      return static_cast<int16_t>(value);
    case DType::U16:
      return static_cast<uint16_t>(value);
    case DType::I32:
      return static_cast<int32_t>(value);
    case DType::U32:
      return static_cast<uint32_t>(value);
    default:
      return value;
  }
}

int64_t encode_number(const Operand& operand, DType compute) {
  if (is_complex(compute)) {
    const auto* complex = std::get_if<ComplexNumber>(&operand);
    const int64_t real =
        encode_number(complex != nullptr ? complex->real : operand, part_type(compute));
    if (compute == DType::C128) return real;
    const double imaginary = complex != nullptr ? complex->imaginary : 0;
    return std::bit_cast<int64_t>(std::array{
        static_cast<int32_t>(real), std::bit_cast<int32_t>(static_cast<float>(imaginary))});
  }
  const auto* integer = std::get_if<int64_t>(&operand);
  if (is_real(compute)) {
    return std::bit_cast<int32_t>(integer != nullptr ? static_cast<float>(*integer)
                                                     : static_cast<float>(get<double>(operand)));
  }
  const double real = integer != nullptr ? static_cast<double>(*integer) : get<double>(operand);
  if (compute == DType::F64) return std::bit_cast<int64_t>(real);
  if (compute == DType::Bool) return static_cast<int64_t>(real != 0);
  if (integer != nullptr) return wrap(*integer, compute);
  if (real >= 0x1p63 && real < 0x1p64) return static_cast<int64_t>(static_cast<uint64_t>(real));
  return wrap(std::abs(real) < 0x1p63 ? static_cast<int64_t>(real) : INT64_MIN, compute);
}

// A map's number has 64 bits, too few for a complex128 that is not real.
bool needs_memory(const Operand& operand, DType compute) {
  const auto* complex = std::get_if<ComplexNumber>(&operand);
  return compute == DType::C128 && complex != nullptr &&
         std::bit_cast<int64_t>(complex->imaginary) != 0;
}

void map_with_stored_number(Stream& stream, const codegen::Formula& formula, const View& output,
                            std::vector<Operand> inputs, size_t index) {
  const auto number = get<ComplexNumber>(inputs[index]);
  const Scratch parts = stream.scratch(DType::F64, {2});
  stream.fill(parts.view().select(0, 0), number.real);
  stream.fill(parts.view().select(0, 1), number.imaginary);
  inputs[index] = View::contiguous(parts.view().data, DType::C128, {}).expand(output.sizes);
  stream.map(formula, DType::C128, output, inputs);
}

// Maps are bound by memory, but for float64, whose arithmetic is some hundred integer instructions
// and whose functions are thousands, or for the special ones a hundred thousand. A formula that is
// more than arithmetic names a file, and a special one names its own.
double flops_per_element(const codegen::Formula& formula, DType compute) {
  constexpr double kSoftwareArithmetic = 200;
  constexpr double kSoftwareFunction = 5000;
  constexpr double kSpecialFunction = 100000;
  if (part_type(compute) != DType::F64 || &formula == &codegen::kCopy) return 0;
  if (formula.include != nullptr &&
      std::string_view(formula.include).find("/math/") != std::string_view::npos) {
    return kSpecialFunction;
  }
  return (formula.include != nullptr ? kSoftwareFunction : kSoftwareArithmetic) *
         (is_complex(compute) ? 4 : 1);
}

// Orders the dimensions as the output lies in memory, and merges those that every view allows.
void lay_out(const Views& views, Map& map) {
  const View& output = *views[0];
  InlineVector<uint8_t, kMaxRank> order;
  for (size_t dim = output.rank(); dim-- > 0;) {
    if (output.sizes[dim] == 1) continue;
    size_t at = order.size();
    while (at > 0 && output.strides[order[at - 1]] > output.strides[dim]) --at;
    order.insert(at, dim);
  }
  Dims sizes;
  InlineVector<uint8_t, kMaxRank> kept;
  for (const uint8_t dim : order) {
    const bool merges = !kept.empty() && std::ranges::all_of(views, [&](const View* view) {
      return view->strides[dim] == view->strides[kept.back()] * sizes.back();
    });
    if (merges) {
      sizes.back() *= output.sizes[dim];
    } else {
      sizes.push_back(output.sizes[dim]);
      kept.push_back(dim);
    }
  }
  map.rank = std::max<size_t>(kept.size(), 1);
  map.layout.resize((views.size() + 1) * map.rank, 1);
  for (size_t dim = 0; dim < kept.size(); ++dim) {
    map.layout[dim] = sizes[dim];
    for (size_t i = 0; i < views.size(); ++i) {
      map.layout[((i + 1) * map.rank) + dim] = views[i]->strides[kept[dim]];
    }
  }
}

// The dimension that spans the most memory in any of the views.
size_t widest_of_all(const Views& views) {
  size_t widest = 0;
  int64_t span = 0;
  for (const View* view : views) {
    for (size_t dim = 0; dim < view->rank(); ++dim) {
      const int64_t reach = (view->sizes[dim] - 1) * std::max<int64_t>(view->strides[dim], 1);
      if (reach > span) std::tie(span, widest) = std::pair(reach, dim);
    }
  }
  return widest;
}

void map_in_halves(Stream& stream, const codegen::Formula& formula, DType compute,
                   const View& output, std::span<const Operand> inputs, size_t dim) {
  for (const auto& [start, length] : halves(output.sizes[dim])) {
    std::vector<Operand> parts(inputs.begin(), inputs.end());
    for (Operand& part : parts) {
      if (auto* view = std::get_if<View>(&part)) *view = view->narrow(dim, start, length);
    }
    stream.map(formula, compute, output.narrow(dim, start, length), parts);
  }
}

}  // namespace

void Stream::map(const codegen::Formula& formula, DType compute, const View& output,
                 std::span<const Operand> inputs) {
  if (formula.text(compute) == nullptr) {
    throw Unsupported("no {} kernel for {}", formula.name, name_of(compute));
  }
  if (inputs.size() != formula.arity) {
    throw Error("keel: {} takes {} inputs, not {}", formula.name, formula.arity, inputs.size());
  }
  Entry entry;
  Map& map = entry.work.emplace<Map>();
  map.formula = &formula;
  map.compute = compute;
  map.values.push_back({0, output.dtype});
  Views views{&output};
  for (const Operand& input : inputs) {
    const auto* view = std::get_if<View>(&input);
    if (needs_memory(input, compute)) {
      return map_with_stored_number(*this, formula, output, {inputs.begin(), inputs.end()},
                                    &input - inputs.data());
    }
    if (view == nullptr) {
      map.values.push_back({.dtype = compute, .number = encode_number(input, compute)});
      continue;
    }
    if (view->sizes != output.sizes) {
      throw Error("keel: {} got an input of sizes {} for an output of {}", formula.name,
                  view->sizes, output.sizes);
    }
    map.values.push_back({static_cast<int8_t>(views.size()), view->dtype});
    views.push_back(view);
  }
  const int64_t count = output.numel();
  if (count == 0) return;

  entry.accesses.reserve(views.size());
  int64_t bytes = 0;
  for (const View* view : views) {
    const int64_t extent = view->extent();
    if (count > kMaxElements || extent > kMaxExtent) {
      map_in_halves(*this, formula, compute, output, inputs, widest_of_all(views));
      return;
    }
    const Use use = entry.accesses.empty() ? Use::Write : Use::Read;
    entry.accesses.push_back(access(view->data, extent * size_of(view->dtype), use));
    bytes += std::min(extent, count) * size_of(view->dtype);
  }
  entry.accesses[0].pattern = pattern_of(output);
  lay_out(views, map);
  entry.seconds = estimate_seconds(capabilities(),
                                   static_cast<double>(count) * flops_per_element(formula, compute),
                                   static_cast<double>(bytes));
  record(std::move(entry));
}

void Stream::copy(const View& output, const View& input) {
  map(codegen::kCopy, output.dtype, output,
      {input.sizes == output.sizes ? input : input.expand(output.sizes)});
}

void Stream::fill(const View& output, double value) {
  map(codegen::kCopy, output.dtype, output, {value});
}

void Stream::fill_integer(const View& output, int64_t value) {
  map(codegen::kCopy, output.dtype, output, {value});
}

}  // namespace keel::runtime
