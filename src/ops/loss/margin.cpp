#include "ops/loss/margin.h"

namespace keel::ops {
namespace {

constexpr int64_t kWorkgroupSize = 64;

runtime::Launch start(runtime::Stream& stream, const View& scores, const View& labels,
                      bool backward) {
  runtime::Launch launch = stream.launch(
      codegen::Variant("ops/loss/margin.comp", kWorkgroupSize).define("BACKWARD", backward));
  launch.reads(scores).reads(labels).checks_indices("multilabel_margin_loss");
  launch.u32(scores.numel()).u32(scores.sizes[1]);
  launch.cost(8.0 * static_cast<double>(scores.numel()) * static_cast<double>(scores.sizes[1]));
  return launch;
}

}  // namespace

void multilabel_margin(runtime::Stream& stream, const View& scores, const View& labels,
                       const View& terms, const View& is_label) {
  if (scores.numel() == 0) return;
  start(stream, scores, labels, false)
      .writes(is_label)
      .writes(terms)
      .dispatch(ceil_div(scores.numel(), kWorkgroupSize));
}

void multilabel_margin_slopes(runtime::Stream& stream, const View& scores, const View& labels,
                              const View& is_label, const View& slopes) {
  if (scores.numel() == 0) return;
  start(stream, scores, labels, true)
      .reads(is_label)
      .writes(slopes)
      .dispatch(ceil_div(scores.numel(), kWorkgroupSize));
}

}  // namespace keel::ops
