#include "ops/attention/flex.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <memory>

#include "codegen/program_writer.h"
#include "ops/attention/plan.h"

namespace keel::ops {
namespace {

using codegen::Program;

constexpr int64_t kRouteThreads = 64;

// Without a block mask, PyTorch gives one block of 2^30.
int64_t block_size(const BlockRows& rows, int64_t length) {
  return std::min(rows.block_size, round_up(length, kLargestAttentionTile));
}

Dims route_sizes(const BlockRows& own, int64_t other_blocks) {
  Dims sizes = own.partial.counts.sizes;
  sizes.push_back(other_blocks);
  return sizes;
}

}  // namespace

std::string FlexFunctions::number(int64_t bits, DType dtype) {
  const auto word = [&](uint64_t value) {
    numbers_.push_back(static_cast<uint32_t>(value));
    return fmt::format("flex_number({}u)", numbers_.size() - 1);
  };
  const std::string low = word(bits);
  if (!codegen::is_wide(dtype)) {
    return fmt::format("{}({})", is_real(dtype) ? "uintBitsToFloat" : "int", low);
  }
  return fmt::format("packInt2x32(ivec2({}, {}))", low, word(static_cast<uint64_t>(bits) >> 32U));
}

FlexFunctions::Value FlexFunctions::apply(const runtime::Map& map, std::span<const Value> tensors) {
  using From = Program::Input::From;
  Program program;
  Program::Node node{.formula = map.formula, .compute = map.compute, .output = map.values[0].dtype};
  std::vector<std::string> arguments;
  for (size_t i = 1; i < map.values.size(); ++i) {
    const runtime::Map::Value& input = map.values[i];
    if (input.access == runtime::Map::Value::kNumber) {
      node.inputs.push_back({From::Number, static_cast<uint8_t>(arguments.size())});
      arguments.push_back(number(input.number, map.compute));
    } else {
      node.inputs.push_back({From::Given, static_cast<uint8_t>(program.given.size())});
      program.given.push_back(input.dtype);
    }
  }
  program.nodes.push_back(node);
  program.results.push_back(0);
  const std::string prefix = fmt::format("flex{}_", maps_++);
  codegen::ProgramWriter writer(program, prefix, "", text_);
  writer.includes(included_);
  writer.functions();

  for (const Value value : tensors) arguments.push_back(fmt::format("v{}", value));
  arguments.push_back(fmt::format("v{}", values_));
  fmt::format_to(std::back_inserter(body_), "  VALUE({}) v{};\n  {}compute_element({});\n",
                 name_of(node.output), values_, prefix, fmt::join(arguments, ", "));
  return values_++;
}

FlexFunctions::Value FlexFunctions::load(int64_t table, const View& like,
                                         std::span<const Value> indices) {
  std::string offset = "0u";
  for (size_t dim = 0; dim < indices.size(); ++dim) {
    offset = fmt::format("flex_step({}, v{}, {})", offset, indices[dim],
                         number(like.sizes[dim], DType::I32));
  }
  fmt::format_to(std::back_inserter(body_),
                 "  const VALUE({0}) v{1} = LOAD({0}, flex_table({2}u), {3});\n",
                 name_of(like.dtype), values_, table, offset);
  return values_++;
}

void FlexFunctions::define(std::string_view name, Value result) {
  fmt::format_to(std::back_inserter(text_),
                 "float flex_{}(float v0, int v1, int v2, int v3, int v4, float v5) {{\n"
                 "{}  return float(v{});\n}}\n",
                 name, body_, result);
  if (result == kParameters - 1) text_ += fmt::format("#define FLEX_KEEPS_{}\n", name);
  body_.clear();
  values_ = kParameters;
}

std::string FlexFunctions::source() const {
  return fmt::format(
      "#define FLEX_NUMBERS {}\n"
      "uint flex_number(uint i);\n"
      "Address flex_table(uint i);\n"
      "uint flex_step(uint offset, int index, int size);\n"
      "uint flex_step(uint offset, int64_t index, int size);\n{}",
      numbers_.size() | 1U, text_);
}

FlexRoute::FlexRoute(runtime::Stream& stream, const Flex& flex, bool by_key, int64_t queries,
                     int64_t keys)
    : flex_(&flex),
      own_block_(by_key ? block_size(flex.keys, keys) : block_size(flex.queries, queries)),
      other_block_(by_key ? block_size(flex.queries, queries) : block_size(flex.keys, keys)),
      route_(stream, DType::I32,
             route_sizes(by_key ? flex.keys : flex.queries,
                         ceil_div(by_key ? queries : keys, other_block_))) {
  const BlockRows& own = by_key ? flex.keys : flex.queries;
  const View& route = route_.view();
  const BlockList& full = own.full.value_or(own.partial);
  stream.launch(codegen::Variant("ops/attention/route.comp", kRouteThreads))
      .writes(route)
      .reads(own.partial.counts)
      .reads(own.partial.indices)
      .reads(full.counts)
      .reads(full.indices)
      .u32(own.partial.indices.sizes[3])
      .u32(own.full ? full.indices.sizes[3] : 0)
      .u32(route.numel())
      .divisor(route.sizes[3])
      .cost(static_cast<double>(route.numel() * route.sizes[3]))
      .dispatch(ceil_div(route.numel(), kRouteThreads));
}

runtime::Launch FlexRoute::launch(runtime::Stream& stream, codegen::Variant variant) const {
  const FlexFunctions& functions = *flex_->functions;
  variant.define("FLEX_TABLES", std::ssize(flex_->tables))
      .define("FLEX_ALIGNED", (own_block_ | other_block_) % kLargestAttentionTile == 0);
  runtime::Launch launch(stream, std::make_shared<codegen::Kernel>(
                                     variant.label(), functions.source() + variant.source(),
                                     variant.workgroup_size()));
  const View& route = route_.view();
  launch.checks_indices("flex_attention").reads(route);
  for (const View& table : flex_->tables) launch.reads(table);
  for (const size_t dim : {0, 1}) launch.u32(route.sizes[dim] > 1 ? route.strides[dim] : 0);
  launch.u32(route.sizes[3]).u32(own_block_).u32(other_block_);
  for (const uint32_t word : functions.numbers()) launch.arg(word);
  if (functions.numbers().size() % 2 == 0) launch.u32(0);  // to a multiple of 8 bytes
  return launch;
}

}  // namespace keel::ops
