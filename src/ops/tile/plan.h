// Chooses how a product is cut into tiles, and configures ops/tile/product.glsl to match.
#pragma once

#include <cstdint>
#include <span>

#include "codegen/variant.h"
#include "gpu/capabilities.h"
#include "support/arithmetic.h"
#include "support/holding.h"

namespace keel::ops {

struct TileShape {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t part_m = 0;  // what one thread accumulates, or one subgroup in the Matrix core
  int64_t part_n = 0;
  int64_t stages = 1;  // shared buffers

  bool operator==(const TileShape&) const = default;
};

struct TileCandidate {
  TileShape shape;
  double
      efficiency;  // of a compute unit that is full of such tiles, relative to the usual large one
  int64_t resident;        // the tiles that fill a compute unit
  bool by_default = true;  // otherwise it runs only where `keel tune` found it fastest
};

// `batch` products C[m, n] = sum over k of A[m, k] * B[k, n]. Only k may be 0.
struct TileProblem {
  const char* family = "matmul";  // begins the names of its tuned parameters
  DType dtype = DType::F32;       // of A and B: F32, F16 or BF16
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t batch = 1;
  bool a_along_k = true;  // neighbours in memory differ in k, rather than in m or n
  bool b_along_k = false;
  bool may_split = false;  // the caller can add up partial sums over k: see ops/tile/output.h
  bool may_pair = false;   // an fp32 element may be taken as the sum of two bf16 values
  int64_t shared_bytes_per_line = 0;  // what the caller keeps for each row and column of a tile
  int64_t loader_registers = 0;  // what loaders that gather take, beyond a cursor for each piece
  // For loaders whose costs favour other shapes than those of ops/tile/candidates.h.
  std::span<const TileCandidate> fma_candidates{};
  std::span<const TileCandidate> matrix_candidates{};
};

enum class TileCore : uint8_t {
  Direct,  // registers only, for software drivers
  Fma,     // fp32 multiply-adds from shared memory
  Matrix,  // cooperative matrices from shared memory
};

// The twin of TileGrid in ops/tile/grid.glsl.
struct TileGrid {
  uint32_t m;
  uint32_t n;
  uint32_t k;
  uint32_t k_per_split;
  uint32_t splits;
};

struct TilePlan {
  TileProblem problem;
  TileCore core = TileCore::Fma;
  TileShape shape;
  gpu::MatrixShape fragment;  // of the Matrix core
  int64_t factor_copies = 1;  // the device's
  // A lean loop reads nothing ahead from shared memory: see product.glsl. The other kind is for
  // NVIDIA's matrix cores, and for FMA units with registers to spare.
  bool lean = false;
  bool few_registers = false;
  int64_t slices_at_once = 1;  // in an iteration of the lean Fma core
  int64_t threads = 0;
  int64_t width = 4;  // the elements in a wide piece
  int64_t splits = 1;
  int64_t k_per_split = 0;  // a multiple of shape.k

  // A wide operand is fetched `width` elements at a time, and another one by one. The result has
  // the same bits either way.
  codegen::Variant variant(const char* shader, bool a_wide, bool b_wide) const;
  bool is_paired() const { return core == TileCore::Matrix && problem.dtype == DType::F32; }
  // A loop among the stores sends the sums of NVIDIA's FMA core to memory for the whole product.
  bool unrolls_stores() const { return core != TileCore::Direct && !few_registers; }
  TileGrid grid() const;
  int64_t groups() const;
  double flops() const;
};

TilePlan plan_tiles(const TileProblem& problem, const gpu::Capabilities& capabilities);

// The same, with that many registers for a thread rather than the device's budget.
TilePlan plan_tiles(const TileProblem& problem, const gpu::Capabilities& capabilities,
                    int64_t registers);

// The choices that are kept for problems that come again.
Holding tile_choices_holding();

}  // namespace keel::ops
