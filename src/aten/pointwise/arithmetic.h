// The operators whose formula depends on a number. Single and foreach forms share these, and so
// give the same bits.
#pragma once

#include "aten/pointwise/iterate.h"

namespace keel::aten {

// Each finishes a call that has its tensor operands.
void run_add(MapCall& call, const at::Scalar& alpha);
void run_sub(MapCall& call, const at::Scalar& alpha);
void run_mul(MapCall& call);
void run_div(MapCall& call);
void run_pow(MapCall& call, const at::Scalar& exponent);

}  // namespace keel::aten
