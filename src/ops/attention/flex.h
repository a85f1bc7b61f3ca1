// What flex_attention adds to attention: functions of a score and its place, and a block mask.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "memory/view.h"
#include "runtime/stream.h"
#include "runtime/tape/entry.h"

namespace keel::ops {

// Writes GLSL functions of maps and of loads from tables. Their numbers and sizes are arguments.
class FlexFunctions {
 public:
  // A local variable of the function in hand.
  using Value = int64_t;
  // The first values are a function's parameters: the score, its batch, head, query and key, and
  // the gradient of the modified score.
  static constexpr Value kParameters = 6;

  // `tensors` has a value for each of the map's inputs that is not a number.
  Value apply(const runtime::Map& map, std::span<const Value> tensors);
  // The table is dense, and has an index for each dimension.
  Value load(int64_t table, const View& like, std::span<const Value> indices);
  // Ends the function, which flex.glsl calls as flex_NAME.
  void define(std::string_view name, Value result);

  // What goes before an attention shader.
  std::string source() const;
  const std::vector<uint32_t>& numbers() const { return numbers_; }

 private:
  std::string number(int64_t bits, DType dtype);

  std::string text_;
  std::string body_;
  std::set<std::string_view> included_;
  std::vector<uint32_t> numbers_;
  Value values_ = kParameters;
  int64_t maps_ = 0;
};

// For each block of one sequence, some blocks of the other. Both are dense I32.
struct BlockList {
  View counts;   // [1 or batch, 1 or heads, blocks]
  View indices;  // the same, and then the list
};

struct BlockRows {
  int64_t block_size = 0;
  BlockList partial;  // where the mask function decides
  std::optional<BlockList> full;
};

struct Flex {
  const FlexFunctions* functions = nullptr;
  std::vector<View> tables;
  BlockRows queries;
  BlockRows keys;  // the forward pass needs only the size
};

// Tells one pass which tiles to visit, and appends flex.glsl's arguments.
class FlexRoute {
 public:
  FlexRoute(runtime::Stream& stream, const Flex& flex, bool by_key, int64_t queries, int64_t keys);

  runtime::Launch launch(runtime::Stream& stream, codegen::Variant variant) const;

 private:
  const Flex* flex_;
  int64_t own_block_;
  int64_t other_block_;
  runtime::Scratch route_;
};

}  // namespace keel::ops
