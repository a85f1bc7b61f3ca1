// Chooses the inner product and the tile of each attention kernel. See scores.glsl.
#pragma once

#include <cstdint>

#include "codegen/variant.h"
#include "gpu/capabilities.h"

namespace keel::ops {

enum class AttentionPass : uint8_t { Forward, QueryGradient, KeyGradient };
// Each has a GLSL file of its name.
enum class AttentionProduct : uint8_t {
  Plain,      // fp32 multiply-adds
  Bands,      // cooperative matrices
  Fragments,  // the same, with the operations of VK_NV_cooperative_matrix2
};

// Every tile's rows and columns divide this.
inline constexpr int64_t kLargestAttentionTile = 128;

struct AttentionPlan {
  AttentionPass pass = AttentionPass::Forward;
  AttentionProduct product = AttentionProduct::Plain;
  DType dtype = DType::F32;
  int64_t head = 0;
  int64_t threads = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t slice = 0;
  bool few_registers = false;
  bool has_functions = false;  // flex_attention's or a cap, which need registers too
  int64_t unroll = 1;          // but for Fragments

  // Plain.
  int64_t lanes = 0;
  int64_t panel = 0;
  bool rolls_panels = false;

  // On matrix cores.
  gpu::MatrixShape fragment;
  bool prefetch = true;

  codegen::Variant variant() const;
  int64_t shared_bytes() const;
};

// The head size that kernels are compiled for. Smaller operands are padded with zeros.
int64_t padded_head_size(int64_t size);

// The same for every pass, but for flex_attention. Here and below, `head` is a padded size.
AttentionProduct attention_product(DType dtype, int64_t head,
                                   const gpu::Capabilities& capabilities);

AttentionPlan plan_attention(AttentionPass pass, DType dtype, int64_t head,
                             const gpu::Capabilities& capabilities, bool has_functions = false);

}  // namespace keel::ops
