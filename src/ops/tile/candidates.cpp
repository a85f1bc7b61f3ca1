#include "ops/tile/candidates.h"

#include <array>

namespace keel::ops {
namespace {

// Efficiencies are from an H200, where the tiles on one unit share 48 KiB of shared memory. The
// shapes that are not used by default are there for other GPUs, and some figures are guesses.
constexpr auto kDirectTiles = std::to_array<TileCandidate>({
    {{16, 32, 4, 16, 4, 1}, 1.0, 1},
    {{8, 32, 4, 8, 4, 1}, 1.0, 1, false},
    {{16, 64, 4, 16, 4, 1}, 1.0, 1, false},
});

constexpr auto kFmaTiles = std::to_array<TileCandidate>({
    {{128, 128, 8, 8, 8, 2}, 1.0, 2},
    {{128, 96, 8, 8, 12, 2}, 0.97, 3},
    {{128, 64, 8, 8, 8, 2}, 0.9, 4},
    {{64, 128, 8, 8, 8, 2}, 0.9, 4},
    {{64, 64, 16, 8, 4, 2}, 0.75, 3},
    {{32, 256, 8, 8, 8, 2}, 0.8, 3},
    {{32, 128, 16, 4, 8, 2}, 0.7, 2},
    {{32, 32, 32, 4, 4, 1}, 0.45, 6},
    {{128, 128, 16, 8, 8, 1}, 0.9, 2, false},
    {{128, 64, 16, 8, 4, 1}, 0.8, 3, false},
    {{64, 64, 8, 8, 8, 1}, 0.7, 6, false},
    {{64, 64, 16, 4, 4, 1}, 0.6, 4, false},
});

constexpr auto kMatrixTiles = std::to_array<TileCandidate>({
    {{128, 256, 32, 64, 64, 1}, 1.0, 1},
    {{256, 128, 32, 64, 64, 1}, 0.98, 1},
    {{192, 192, 32, 64, 48, 1}, 1.03, 1},
    {{128, 192, 64, 64, 48, 1}, 0.93, 1},
    {{192, 128, 64, 48, 64, 1}, 0.91, 1},
    {{192, 160, 64, 48, 80, 1}, 0.95, 1},
    {{128, 128, 32, 64, 64, 1}, 0.9, 2},
    {{128, 128, 64, 64, 32, 1}, 0.8, 1},
    {{96, 128, 32, 48, 64, 1}, 0.75, 2},
    {{128, 64, 32, 64, 32, 1}, 0.6, 3},
    {{64, 64, 64, 32, 32, 1}, 0.5, 4},
    {{32, 32, 64, 16, 16, 1}, 0.22, 5},
    {{32, 16, 128, 16, 16, 1}, 0.13, 4},
    {{16, 32, 128, 16, 16, 1}, 0.13, 4},
    {{128, 128, 32, 64, 32, 1}, 0.8, 2, false},
    {{128, 128, 32, 32, 32, 1}, 0.6, 1, false},
    {{64, 64, 32, 32, 32, 1}, 0.45, 4},
});

constexpr auto kPairedTiles = std::to_array<TileCandidate>({
    {{128, 128, 16, 64, 64, 1}, 1.0, 2},
    {{128, 64, 16, 64, 32, 1}, 0.75, 3},
    {{64, 64, 16, 32, 32, 1}, 0.59, 5},
    {{128, 256, 16, 64, 64, 1}, 1.0, 1, false},
});

// Many threads, each of which fetches little: that is what leaves registers for the sums.
constexpr auto kLeanFmaTiles = std::to_array<TileShape>({
    {128, 128, 8, 8, 8, 2},
    {128, 64, 8, 8, 4, 2},
    {64, 128, 8, 8, 4, 2},
    {64, 64, 8, 8, 4, 2},
    {64, 64, 8, 4, 4, 2},
    {32, 128, 8, 4, 4, 2},
    {128, 32, 8, 4, 4, 2},
    {32, 32, 8, 4, 4, 2},
});

constexpr auto kLeanMatrixTiles = std::to_array<TileShape>({
    {128, 128, 32, 64, 64, 1},
    {128, 128, 32, 64, 32, 1},
    {128, 64, 32, 32, 32, 1},
    {64, 64, 32, 32, 32, 1},
    {128, 128, 32, 16, 32, 1},
    {128, 128, 16, 16, 32, 2},
    {128, 64, 16, 16, 32, 2},
    {64, 128, 16, 16, 32, 2},
    {64, 64, 16, 16, 16, 2},
    {32, 32, 16, 16, 16, 2},
});

}  // namespace

std::span<const TileShape> lean_tiles(TileCore core) {
  if (core == TileCore::Matrix) return kLeanMatrixTiles;
  return kLeanFmaTiles;
}

std::span<const TileCandidate> direct_tiles() { return kDirectTiles; }
std::span<const TileCandidate> fma_tiles() { return kFmaTiles; }
std::span<const TileCandidate> matrix_tiles() { return kMatrixTiles; }
std::span<const TileCandidate> paired_tiles() { return kPairedTiles; }

}  // namespace keel::ops
