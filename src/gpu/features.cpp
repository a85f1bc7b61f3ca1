#include "gpu/features.h"

#include <array>

#include "gpu/quirks.h"

namespace keel::gpu {
namespace {

struct Row {
  Feature feature;
  const char* name;
  bool Capabilities::* flag;  // null where hiding one would not help, or takes more
};

constexpr auto kRows = std::to_array<Row>({
    {Feature::Subgroups, "subgroups", &Capabilities::subgroups},
    {Feature::ExactArithmetic, "exact arithmetic", nullptr},
    {Feature::SpecialValues, "NaN, infinity and signed zero", nullptr},
    {Feature::Denormals, "denormals", &Capabilities::preserves_denormals},
    {Feature::FusedMultiplyAdd, "fused multiply-add", &Capabilities::fused_multiply_add},
    {Feature::Halves, "fp16 conversion", &Capabilities::float16},
    {Feature::Matrices, "matrix cores", nullptr},
    {Feature::MatrixOperations, "VK_NV_cooperative_matrix2", &Capabilities::workgroup_matrices},
    {Feature::DispatchOrder, "dispatches in order", &Capabilities::orders_dispatches},
    {Feature::Doubles, "float64 arithmetic", &Capabilities::float64},
});

}  // namespace

std::string Features::names() const {
  std::string names;
  for (const Row& row : kRows) {
    if (has(row.feature)) names += (names.empty() ? "" : " and ") + std::string(row.name);
  }
  return names;
}

const char* name_of(Feature feature) { return kRows.at(static_cast<size_t>(feature)).name; }

Features features_of(const Capabilities& device) {
  Features features;
  for (const Row& row : kRows) {
    if (row.flag != nullptr && device.*row.flag) features.add(row.feature);
  }
  features.add(Feature::ExactArithmetic);
  if (device.preserves_special_values) features.add(Feature::SpecialValues);
  if (!device.matrix_shapes.empty()) features.add(Feature::Matrices);
  return features;
}

void hide(Features features, Capabilities& device) {
  for (const Row& row : kRows) {
    if (row.flag != nullptr && features.has(row.feature)) device.*row.flag = false;
  }
  if (!device.workgroup_matrices) device.workgroup_matrices_bf16 = false;
  if (features.has(Feature::Subgroups) || features.has(Feature::Matrices)) {
    hide_matrix_cores(device);
  }
  // Some devices can keep denormals only in all widths or in none.
  if (features.has(Feature::Denormals)) device.float16 = device.float64 = false;
}

}  // namespace keel::gpu
