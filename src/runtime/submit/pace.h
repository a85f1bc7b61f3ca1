// How much work one submission may hold, so that no watchdog resets the device.
#pragma once

#include <algorithm>

namespace keel::runtime {

class Pace {
 public:
  // In estimated time.
  double budget_seconds() const { return target_seconds_ / slowness_; }
  double expected_seconds(double estimated) const { return estimated * slowness_; }

  // Slowness rises at once and falls gradually, since overrunning costs more than a short batch.
  void observe(double measured, double estimated) {
    if (estimated < budget_seconds() * kTellingShare) return;
    slowness_ = std::clamp(std::max(measured / estimated, slowness_ * kDecay), kLeastSlowness,
                           kMostSlowness);
  }

  // After a loss: if a watchdog was the cause, shorter submissions may satisfy it.
  void shorten() { target_seconds_ = std::max(target_seconds_ / 2, kShortestSeconds); }

 private:
  // Far below every watchdog, and short enough that a desktop on the same GPU stays usable.
  static constexpr double kUsualSeconds = 0.05;
  // Below this, submitting would cost a noticeable share of the time.
  static constexpr double kShortestSeconds = 0.005;
  // A batch with less of the budget is mostly latency, and says nothing of the device's speed.
  static constexpr double kTellingShare = 0.02;
  static constexpr double kDecay = 0.9;
  // Estimates are not trusted to be generous, and one freak batch must not shred the later ones.
  static constexpr double kLeastSlowness = 0.5;
  static constexpr double kMostSlowness = 50;

  double target_seconds_ = kUsualSeconds;
  double slowness_ = 1;  // measured over estimated time
};

}  // namespace keel::runtime
