#include "ops/linalg/blocks.h"

#include <algorithm>

#include "gpu/capabilities.h"
#include "ops/index/walk.h"
#include "ops/pointwise/table.h"
#include "ops/tile/output.h"
#include "support/overrides.h"

namespace keel::ops {
namespace {

const codegen::Formula& kConjugate = formula("conj");

// Batches of small matrices get small workgroups, so that many run side by side.
constexpr int64_t kSmallSide = 16;
constexpr int64_t kFewThreads = 32;
constexpr int64_t kManyThreads = 256;

// A panel's partial sums, one for each column and thread, take 16 KiB.
constexpr int64_t kPanelColumns = 16;
constexpr int64_t kPanelBytesPerColumn = 1024;
// One workgroup walks a whole panel, rows * columns^2 terms. This many take tens of milliseconds.
constexpr int64_t kMostPanelTerms = int64_t{1} << 24U;

// A software driver switches between all threads of a workgroup at each barrier.
bool wants_few_threads(const runtime::Stream& stream) {
  return stream.capabilities().software && overridable("linalg.as_gpu", 0) == 0;
}

// Arithmetic in software, and on pairs, takes this many times the instructions of fp32.
int64_t effort_of(DType dtype) {
  return (part_type(dtype) == DType::F64 ? 32 : 1) * (is_complex(dtype) ? 4 : 1);
}

void append_strides(runtime::Launch& launch, const View& matrix) {
  check_reach(matrix);
  bind_strides(launch, matrix);
  launch.u32(matrix.strides[1] < matrix.strides[2]);
}

}  // namespace

Conjugate::Conjugate(runtime::Stream& stream, const View& matrix) : matrix_(matrix) {
  if (!is_complex(matrix.dtype)) return;
  copy_ = stream.scratch(matrix.dtype, matrix.sizes);
  stream.map(kConjugate, matrix.dtype, copy_->view(), {matrix});
}

// Both fit in 32 KiB, which is all that Apple's GPUs have.
int64_t largest_side(DType dtype) { return overridable("linalg.side", 256 / size_of(dtype)); }

int64_t side_for(DType dtype, int64_t size) {
  return size <= kSmallSide ? std::min(kSmallSide, largest_side(dtype)) : largest_side(dtype);
}

codegen::Variant square_variant(const runtime::Stream& stream, const char* shader, DType dtype,
                                int64_t side) {
  const bool few = side <= kSmallSide || wants_few_threads(stream);
  return codegen::Variant(shader, few ? 2 * kFewThreads : kManyThreads)
      .dtype("X", dtype)
      .define("SIDE", side);
}

Panel::Panel(const runtime::Stream& stream, const View& matrix)
    : dtype(matrix.dtype),
      in_shared_memory(rows_of(matrix) <= kFewThreads),
      capacity(std::min(
          in_shared_memory && columns_of(matrix) > kPanelColumns ? kFewThreads : kPanelColumns,
          largest_side(dtype))),
      width(capacity),
      threads(in_shared_memory || wants_few_threads(stream)
                  ? kFewThreads
                  : kPanelBytesPerColumn / size_of(dtype)) {
  const int64_t most_terms = kMostPanelTerms / effort_of(dtype);
  if (rows_of(matrix) > most_terms) {
    throw Unsupported("a matrix of {} rows is too tall to factor", rows_of(matrix));
  }
  while (rows_of(matrix) * width * width > most_terms) width /= 2;
}

codegen::Variant Panel::variant(const char* shader) const {
  return codegen::Variant(shader, threads)
      .dtype("X", dtype)
      .define("COLUMNS", capacity)
      .define("IN_SHARED_MEMORY", in_shared_memory);
}

void bind_input(runtime::Launch& launch, const View& matrix) {
  append_strides(launch.reads(matrix), matrix);
}

void bind_result(runtime::Launch& launch, const View& matrix) {
  append_strides(launch.writes(matrix), matrix);
}

void bind_in_place(runtime::Launch& launch, const View& matrix) {
  append_strides(launch.updates(matrix), matrix);
}

// With operands in shared memory and a barrier at each step, a term costs what some tens do in a
// tiled product.
double cost_of(int64_t terms, DType dtype) {
  constexpr double kFlopsPerTerm = 32;
  return kFlopsPerTerm * static_cast<double>(terms) * static_cast<double>(effort_of(dtype));
}

}  // namespace keel::ops
