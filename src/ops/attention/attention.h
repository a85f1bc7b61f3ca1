// Fused scaled dot-product attention, in memory that is linear in the sequence length.
#pragma once

#include <cstdint>
#include <optional>

#include "memory/view.h"
#include "ops/attention/flex.h"
#include "ops/attention/ragged.h"
#include "runtime/stream.h"

namespace keel::ops {

inline constexpr int64_t kMaxAttentionHeadSize = 256;

// No view is empty. All may have any strides, except those called dense.
struct Attention {
  View query;                // [batch, heads, queries, head size]
  View key;                  // [batch, a divisor of heads, keys, head size]
  View value;                // [batch, the key's heads, keys, value size]
  std::optional<View> mask;  // [batch, heads, queries, keys], added to the scaled scores
  bool causal = false;       // query i sees keys 0 to i
  double scale = 1;
  double dropout = 0;
  std::optional<View> dropout_keys;  // dense random I32 [batch, heads, queries], with dropout
  std::optional<Flex> flex;      // in place of a mask. The log-sum-exp of a hidden row is then -inf
  std::optional<Ragged> ragged;  // in place of a mask, `causal` and `flex`. That is then +inf
};

// What the forward pass writes and the backward pass reads.
struct AttentionResult {
  View output;     // [batch, heads, queries, value size]
  View logsumexp;  // dense F32 [batch, heads, queries]
  // The same shape, and only with a mask: what rounding took from logsumexp. A mask value such as
  // -1e9 on a whole row leaves nothing else of the sum. The backward pass can do without.
  std::optional<View> residual;
};

// Each has the inputs' type or F32. Those of the key and the value have the query's heads, which
// the caller adds up, and come together.
struct AttentionGradients {
  std::optional<View> query;
  std::optional<View> key;
  std::optional<View> value;
  std::optional<View> mask;  // F32, not broadcast, and only together with `query`
};

void attention_forward(runtime::Stream& stream, const Attention& attention,
                       const AttentionResult& result);

void attention_backward(runtime::Stream& stream, const Attention& attention,
                        const AttentionResult& result, const View& upstream,
                        const AttentionGradients& gradients,
                        const std::optional<View>& logsumexp_upstream = std::nullopt);

}  // namespace keel::ops
