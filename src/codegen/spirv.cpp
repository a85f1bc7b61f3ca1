#include "codegen/spirv.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <initializer_list>
#include <string_view>
#include <unordered_map>
#include <utility>

namespace keel::codegen {
namespace {

// Numbers from the SPIR-V specification.
enum Op : uint16_t {
  kSource = 3,
  kName = 5,
  kMemberName = 6,
  kString = 7,
  kExtInst = 12,
  kEntryPoint = 15,
  kCapability = 17,
  kExecutionMode = 16,
  kTypeVoid = 19,
  kTypeBool = 20,
  kTypeInt = 21,
  kTypeFloat = 22,
  kTypeVector = 23,
  kTypeMatrix = 24,
  kTypeArray = 28,
  kTypeStruct = 30,
  kTypePointer = 32,
  kTypeForwardPointer = 39,
  kConstant = 43,
  kFunction = 54,
  kVariable = 59,
  kLoad = 61,
  kDecorate = 71,
  kMemberDecorate = 72,
  kCompositeConstruct = 80,
  kBitcast = 124,
  kFAdd = 129,
  kFSub = 131,
  kFMul = 133,
  kFDiv = 136,
  kVectorTimesScalar = 142,
  kDot = 148,
  kBitwiseXor = 198,
  kLoopMerge = 246,
};
constexpr size_t kHeaderWords = 5;
constexpr size_t kBoundWord = 3;
constexpr uint32_t kDescriptorSetDecoration = 34;
constexpr uint32_t kOffsetDecoration = 35;
constexpr uint32_t kNoContraction = 42;
constexpr uint32_t kWorkgroupStorage = 4;
constexpr uint32_t kGlslFma = 50;
constexpr uint32_t kUnrollControl = 1;

struct FloatMode {
  uint32_t capability;
  uint32_t mode;
};
constexpr std::array kWidths{32U, 16U, 64U};
constexpr FloatMode kDenormPreserve{4464, 4459};
constexpr FloatMode kSignedZeroInfNanPreserve{4466, 4461};
constexpr FloatMode kRoundingModeRte{4467, 4462};

using Words = std::vector<uint32_t>;
using Instruction = std::span<const uint32_t>;

uint32_t opcode(Instruction instruction) { return instruction[0] & 0xffffU; }

std::string_view text_at(Instruction instruction, size_t word) {
  return reinterpret_cast<const char*>(&instruction[word]);
}

// See glsl/arguments.glsl.
bool names_end_of_args(Instruction instruction) {
  return opcode(instruction) == kMemberName && text_at(instruction, 3) == "end_of_args";
}

std::vector<Instruction> split(std::span<const uint32_t> spirv) {
  std::vector<Instruction> instructions;
  for (size_t at = kHeaderWords; at < spirv.size(); at += spirv[at] >> 16U) {
    instructions.push_back(spirv.subspan(at, spirv[at] >> 16U));
  }
  return instructions;
}

void emit(Words& words, Op op, std::span<const uint32_t> operands) {
  words.push_back(static_cast<uint32_t>(operands.size() + 1) << 16U | op);
  words.insert(words.end(), operands.begin(), operands.end());
}

void emit(Words& words, Op op, std::initializer_list<uint32_t> operands) {
  emit(words, op, std::span(operands.begin(), operands.size()));
}

class ExactPass {
 public:
  ExactPass(std::span<const uint32_t> spirv, const gpu::Capabilities& device)
      : device_(device), instructions_(split(spirv)), bound_(spirv[kBoundWord]) {
    out_.assign(spirv.begin(), spirv.begin() + kHeaderWords);
    for (const Instruction instruction : instructions_) survey(instruction);
  }

  Words run() && {
    for_each_mode([&](FloatMode mode, uint32_t width) {
      const auto* first =
          std::ranges::find_if(kWidths, [&](uint32_t w) { return declares(mode, w); });
      if (width == *first) emit(out_, kCapability, {mode.capability});
    });
    bool in_types = false;
    bool in_functions = false;
    for (const Instruction instruction : instructions_) {
      const uint32_t op = opcode(instruction);
      if (op >= kTypeVoid && op <= kTypeForwardPointer && !std::exchange(in_types, true)) {
        decorate();
      }
      if (op == kFunction && !std::exchange(in_functions, true)) declare_bit_types();
      const size_t start = out_.size();
      out_.insert(out_.end(), instruction.begin(), instruction.end());
      if (op == kEntryPoint) {
        for_each_mode([&](FloatMode mode, uint32_t width) {
          emit(out_, kExecutionMode, {instruction[2], mode.mode, width});
        });
      }
      if (device_.fence_arithmetic && rounds(instruction)) fence(start);
    }
    out_[kBoundWord] = bound_;
    return std::move(out_);
  }

 private:
  void survey(Instruction instruction) {
    const uint32_t op = opcode(instruction);
    if (op == kName && text_at(instruction, 2) == "opaque_zero") zero_ = instruction[1];
    if (op == kTypeFloat && instruction[2] == 32) float_lanes_[instruction[1]] = 1;
    if (op == kTypeFloat && instruction[2] == 16 && instruction.size() == 3) has_half_ = true;
    if (op == kTypeFloat && instruction[2] == 64) has_double_ = true;
    if (op == kTypeInt && instruction[2] == 32 && instruction[3] == 0) bits_[1] = instruction[1];
    if (op != kTypeVector) return;
    if (float_lanes_.contains(instruction[2])) float_lanes_[instruction[1]] = instruction[3];
    if (instruction[2] == bits_[1]) bits_.at(instruction[3]) = instruction[1];
  }

  bool declares(FloatMode mode, uint32_t width) const {
    if (width == 16) {
      return has_half_ && device_.float16 &&
             (mode.mode != kDenormPreserve.mode || device_.preserves_half_denormals);
    }
    if (width == 64) {
      return has_double_ &&
             (mode.mode != kDenormPreserve.mode || device_.preserves_double_denormals);
    }
    if (mode.mode == kDenormPreserve.mode) return device_.preserves_denormals;
    if (mode.mode == kRoundingModeRte.mode) return device_.rounds_to_nearest;
    return device_.preserves_special_values;
  }

  template <class Visit>
  void for_each_mode(Visit visit) const {
    for (const FloatMode mode : {kDenormPreserve, kSignedZeroInfNanPreserve, kRoundingModeRte}) {
      for (const uint32_t width : kWidths) {
        if (declares(mode, width)) visit(mode, width);
      }
    }
  }

  // Whether this is fp32 arithmetic that a driver could merge with its neighbours.
  bool rounds(Instruction instruction) const {
    constexpr std::array kArithmetic{kFAdd, kFSub, kFMul, kFDiv, kVectorTimesScalar, kDot};
    return std::ranges::find(kArithmetic, opcode(instruction)) != kArithmetic.end() &&
           float_lanes_.contains(instruction[1]);
  }

  void decorate() {
    if (device_.fence_arithmetic) return;
    std::vector<uint32_t> precise;  // sorted below: `precise` in the source has these already
    for (const Instruction instruction : instructions_) {
      if (opcode(instruction) == kDecorate && instruction[2] == kNoContraction) {
        precise.push_back(instruction[1]);
      }
    }
    std::ranges::sort(precise);
    for (const Instruction instruction : instructions_) {
      const bool fma = opcode(instruction) == kExtInst && instruction[4] == kGlslFma;
      if ((fma || rounds(instruction)) && !std::ranges::binary_search(precise, instruction[2])) {
        emit(out_, kDecorate, {instruction[2], kNoContraction});
      }
    }
  }

  void declare_bit_types() {
    for (uint32_t lanes = 2; device_.fence_arithmetic && lanes < bits_.size(); ++lanes) {
      if (bits_.at(lanes) != 0) continue;
      bits_.at(lanes) = bound_++;
      emit(out_, kTypeVector, {bits_.at(lanes), bits_[1], lanes});
    }
  }

  // Passes the result of the instruction at `start` through an XOR with opaque_zero.
  void fence(size_t start) {
    const uint32_t type = out_[start + 1];
    const uint32_t lanes = float_lanes_.at(type);
    const uint32_t raw = bound_++;
    const uint32_t result = std::exchange(out_[start + 2], raw);
    uint32_t zero = bound_++;
    emit(out_, kLoad, {bits_[1], zero, zero_});
    if (lanes > 1) {
      Words operands{bits_.at(lanes), bound_++};
      operands.resize(2 + lanes, zero);
      emit(out_, kCompositeConstruct, operands);
      zero = operands[1];
    }
    const uint32_t cast = bound_++;
    const uint32_t hidden = bound_++;
    emit(out_, kBitcast, {bits_.at(lanes), cast, raw});
    emit(out_, kBitwiseXor, {bits_.at(lanes), hidden, cast, zero});
    emit(out_, kBitcast, {type, result, hidden});
  }

  const gpu::Capabilities& device_;
  std::vector<Instruction> instructions_;
  uint32_t bound_;
  Words out_;
  std::unordered_map<uint32_t, uint32_t> float_lanes_;  // by type
  std::array<uint32_t, 5> bits_{};                      // uint types, by lanes
  uint32_t zero_ = 0;
  bool has_half_ = false;
  bool has_double_ = false;
};

}  // namespace

std::vector<uint32_t> make_exact(std::span<const uint32_t> spirv, const gpu::Capabilities& device) {
  return ExactPass(spirv, device).run();
}

std::vector<uint32_t> without_names(std::span<const uint32_t> spirv) {
  Words kept(spirv.begin(), spirv.begin() + kHeaderWords);
  for (const Instruction instruction : split(spirv)) {
    const bool is_name = opcode(instruction) == kName || opcode(instruction) == kMemberName;
    if (is_name && !names_end_of_args(instruction)) continue;
    kept.insert(kept.end(), instruction.begin(), instruction.end());
  }
  return kept;
}

void label(std::vector<uint32_t>& spirv, std::string_view name) {
  name = name.substr(0, 1024);
  Words operands(2 + (name.size() / 4));
  operands[0] = spirv[kBoundWord]++;
  std::memcpy(&operands[1], name.data(), name.size());
  Words string;
  emit(string, kString, operands);
  const std::vector<Instruction> instructions = split(spirv);
  const auto source = std::ranges::find(instructions, kSource, opcode);
  if (source == instructions.end()) return;
  spirv.insert(spirv.begin() + (source->data() - spirv.data()), string.begin(), string.end());
}

KernelFacts inspect(std::span<const uint32_t> spirv) {
  KernelFacts facts;
  uint32_t row_type = 0;
  // A type's bytes, a pointer type's target's bytes, or a constant's value.
  std::unordered_map<uint32_t, uint32_t> amount;
  for (const Instruction words : split(spirv)) {
    switch (opcode(words)) {
      case kCapability:
        facts.capabilities.push_back(words[1]);
        break;
      case kDecorate:
        facts.has_descriptors |= words[2] == kDescriptorSetDecoration;
        break;
      case kMemberName:
        if (names_end_of_args(words)) row_type = words[1];
        break;
      case kMemberDecorate:
        if (words[1] == row_type && words[3] == kOffsetDecoration) {
          facts.argument_bytes = std::max(facts.argument_bytes, words[4]);
        }
        break;
      case kLoopMerge:
        facts.asks_to_unroll |= (words[3] & kUnrollControl) != 0;
        break;
      case kTypeBool:
        amount[words[1]] = 4;
        break;
      case kTypeInt:
      case kTypeFloat:
        amount[words[1]] = words[2] / 8;
        break;
      case kTypeVector:
      case kTypeMatrix:
        amount[words[1]] = amount[words[2]] * words[3];
        break;
      case kTypeArray:
        amount[words[1]] = amount[words[2]] * amount[words[3]];
        break;
      case kTypeStruct:
        for (const uint32_t member : words.subspan(2)) amount[words[1]] += amount[member];
        break;
      case kTypePointer:
        amount[words[1]] = amount[words[3]];
        break;
      case kConstant:
        amount[words[2]] = words[3];
        break;
      case kVariable:
        if (words[3] == kWorkgroupStorage) facts.shared_bytes += amount[words[1]];
        break;
      default:
        break;
    }
  }
  return facts;
}

}  // namespace keel::codegen
