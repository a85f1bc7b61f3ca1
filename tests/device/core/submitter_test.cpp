// When a batch is submitted, on a device that seems never to finish one.
#include "runtime/submit/submitter.h"

#include "harness.h"

namespace keel::test {
namespace {

TEST(Submitter, ShortWindowsShareABatchOnlyWhileTheDeviceHasWork) {
  const auto faults = std::make_shared<gpu::Faults>();
  const gpu::Device device(0, plain(), faults);
  runtime::Pace pace;
  runtime::Meter meter;
  runtime::Failures failures;
  const std::atomic<bool> closing = false;
  runtime::Submitter submitter(device, pace, meter, failures, closing, false);
  faults->schedule("stall@1");
  const auto submits_after = [&](double seconds, const std::shared_ptr<runtime::Mark>& mark = {}) {
    submitter.reserve({.seconds = seconds});
    if (mark) submitter.attach(mark);
    submitter.submit_if_due();
    return meter.counters.submits;
  };
  EXPECT_EQ(submits_after(1e-4), 1);
  EXPECT_EQ(submits_after(1e-4), 2);
  for (int i = 0; i < 5; ++i) EXPECT_EQ(submits_after(1e-4), 2);
  EXPECT_EQ(submits_after(0.01), 3);
  EXPECT_EQ(submits_after(1e-4, std::make_shared<runtime::Mark>()), 4);
}

}  // namespace
}  // namespace keel::test
