// Recording, ordering, splitting and fusing.
#include <random>
#include <thread>

#include "harness.h"

namespace keel::test {
namespace {

runtime::Launch increment(Stream& stream, const View& view) {
  runtime::Launch launch =
      kernel(stream, "Address x;", "store_f32(args.x, group, load_f32(args.x, group) + 1.0);");
  launch.updates(view);
  return launch;
}

TEST(Tape, PutsBarriersOnlyAtHazards) {
  Stream stream(0, plain());
  const Scratch x = put(stream, Floats(3));
  const auto barriers_for = [&](std::initializer_list<int64_t> elements) {
    const int64_t before = stream.counters().barriers;
    for (const int64_t i : elements) increment(stream, x.view().narrow(0, i, 1)).dispatch(1);
    return stream.counters().barriers - before;
  };
  EXPECT_EQ(barriers_for({0, 1, 2}), 0);
  EXPECT_EQ(barriers_for({0, 0, 0}), 2);
  EXPECT_EQ(barriers_for({0, 0, 1, 1, 2, 2}), 1);
  EXPECT_EQ(get(stream, x), (Floats{6, 3, 3}));
}

TEST(Tape, MergesSmallIndependentLaunches) {
  Stream stream(0, plain());
  const Scratch x = put(stream, iota(55));
  const int64_t before = stream.counters().dispatches;
  for (int64_t size = 1, start = 0; size <= 10; start += size++) {
    increment(stream, x.view().narrow(0, start, size)).dispatch(size);
  }
  EXPECT_EQ(get(stream, x), iota(55, 1));
  EXPECT_EQ(stream.counters().dispatches - before, 1);
}

TEST(Tape, SplitsLongWorkAndLargeGrids) {
  Stream stream(0, plain());
  const Scratch x = put(stream, iota(150'000));
  increment(stream, x.view()).dispatch(150'000);
  EXPECT_EQ(stream.counters().dispatches, ceil_div(150'000, stream.capabilities().max_groups));
  const int64_t before = stream.counters().submits;
  increment(stream, x.view()).cost(stream.capabilities().flops_per_second).dispatch(150'000);
  EXPECT_GE(stream.counters().submits - before, 10);
  EXPECT_EQ(get(stream, x), iota(150'000, 2));
}

TEST(Tape, RecyclesATinyIdSpace) {
  Stream stream(0, plain(), 3);
  Scratch total = put(stream, Floats(8));
  for (int i = 0; i < 500; ++i) {
    const Scratch one = put(stream, Floats(8, 1));
    total = apply(stream, kAdd, total.view(), one.view());
  }
  const Scratch second = put(stream, {1});
  const Scratch third = put(stream, {1});
  EXPECT_THROW(stream.allocate(4), OutOfMemory);
  EXPECT_EQ(get(stream, total), Floats(8, 500));
}

TEST(Tape, ServesSeveralThreads) {
  Stream stream(0, plain());
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int t = 0; t < 4; ++t) {
    threads.emplace_back([&stream, t] {
      Scratch x = put(stream, Floats(64, static_cast<float>(t)));
      for (int i = 1; i <= 120; ++i) {
        x = apply(stream, kAdd, x.view(), 1.0);
        increment(stream, x.view()).dispatch(64);
        if (i % 40 == 0) EXPECT_EQ(get(stream, x), Floats(64, static_cast<float>(t + (2 * i))));
        if (i % 50 == 0) stream.wait(*stream.mark());
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST(Tape, BoundsWhatIsQueued) {
  Stream stream(0, plain());
  const Scratch x = put(stream, {0});
  for (int i = 0; i < 20'000; ++i) increment(stream, x.view()).dispatch(1);
  for (const Holding& holding : stream.holdings()) {
    EXPECT_LE(holding.used, holding.bound) << holding.name;
  }
  EXPECT_EQ(get(stream, x), Floats{20'000});
}

TEST(Errors, LeaveTheStreamWorking) {
  Settings apple = plain();
  apple.emulate_apple = true;
  Stream stream(0, apple);
  const Scratch x = put(stream, iota(4));
  const auto next_error = [&] { return message_of<Error>([&] { stream.synchronize(); }); };

  kernel(stream, "Address fault;", "report_bad_index(args.fault, -7l, 4l);")
      .checks_indices("aten::index")
      .dispatch(1);
  EXPECT_MENTIONS(message_of<BadIndex>([&] { stream.synchronize(); }), "aten::index: index -7");
  kernel(stream, "uint n;", "nonsense;").u32(1).dispatch(1);
  EXPECT_MENTIONS(next_error(), "nonsense");
  kernel(stream, "Address a; Address b;", "").reads(x.view()).dispatch(1);
  EXPECT_MENTIONS(next_error(), "takes 16 bytes of arguments");
  stream
      .launch_source("wide",
                     "struct Args { uint n; };\n#include \"codegen/glsl/arguments.glsl\"\n"
                     "shared uint big[9000]; void run(uint group) { big[args.n] = 0; }",
                     512)
      .u32(1)
      .dispatch(1);
  EXPECT_MENTIONS(next_error(), "needs 512 threads and 36000 bytes");
  const std::string too_large = message_of<OutOfMemory>([&] { stream.allocate(4096 * kGiB); });
  EXPECT_MENTIONS(too_large, "largest allocation");
  EXPECT_EQ(too_large.find("KEEL_SPILL"), std::string::npos);
  EXPECT_THROW(stream.fill(x.view().narrow(0, 2, 3), 0), Error);
  EXPECT_EQ(get(stream, x), iota(4));
}

TEST(AccessCheck, CatchesStrayWritesAndReads) {
  Settings checked = plain();
  checked.check_access = true;
  Stream stream(0, checked);
  const Scratch x = put(stream, iota(4));
  increment(stream, x.view().narrow(0, 0, 2)).dispatch(3);
  EXPECT_MENTIONS(message_of<Error>([&] {
                    kernel(stream, "Address x;", "store_f32(args.x, 1, 9.0);")
                        .updates(x.view().narrow(0, 0, 1))
                        .dispatch(1);
                    stream.synchronize();
                  }),
                  "wrote outside");
  kernel(stream, "Address x;", "store_f32(args.x, 0, 9.0);").reads(x.view()).dispatch(1);
  EXPECT_THROW(stream.synchronize(), Error);
  EXPECT_EQ(get(stream, x), (Floats{1, 2, 2, 3}));

  kernel(stream, "Address x;", "store_f32(args.x, 0, load_f32(args.x, 1));")
      .updates(x.view().narrow(0, 0, 1))
      .dispatch(1);
  EXPECT_TRUE(std::isnan(get(stream, x)[0]));

  // What is declared as written, but is not, does not keep its value.
  kernel(stream, "Address x;", "").writes(x.view().narrow(0, 1, 1)).dispatch(1);
  EXPECT_TRUE(std::isnan(get(stream, x)[1]));
}

TEST(Divisor, IsExactForEveryNumerator) {
  Stream stream(0, plain());
  const Scratch wrong = put(stream, {0});
  for (const int64_t divisor : {1LL, 2LL, 3LL, 7LL, 640LL, 65'537LL, 1LL << 31, 0xffffffffLL}) {
    kernel(stream, "Address wrong; Divisor d;",
           "const uint n = group < 2000 ? ~group : (group - 2000) * 2147483u;"
           "if (quotient(n, args.d) != n / args.d.value) store_f32(args.wrong, 0, 1.0);")
        .updates(wrong.view())
        .divisor(divisor)
        .dispatch(4000);
  }
  EXPECT_EQ(get(stream, wrong), Floats{0});
}

// Both remedies for contraction and reassociation: NoContraction, and the XOR of the apple mask.
class Fusion : public testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(Remedies, Fusion, testing::Bool());

TEST_P(Fusion, RoundsEveryStepAndNeverPlacesTemporaries) {
  const Overridden at_once("fusion.at_once", 1);
  Settings chosen = plain();
  chosen.emulate_apple = GetParam();
  Stream stream(0, chosen);
  std::minstd_rand random(1);
  Floats values(3 * kMiB);
  for (float& value : values) value = std::uniform_real_distribution<float>(-9, 9)(random);
  const Scratch x = put(stream, values);
  const runtime::Counters before = stream.counters();

  Scratch y = apply(stream, kMul, x.view(), 3.1);
  y = apply(stream, kMul, y.view(), 0.7);
  y = apply(stream, kAdd, y.view(), x.view());
  y = apply(stream, kSub, y.view(), x.view());
  for (float& value : values) {
    volatile float step = value * 3.1F;
    step = step * 0.7F;
    step = step + value;
    value = step - value;
  }
  EXPECT_TRUE(get(stream, y) == values);
  EXPECT_EQ(stream.counters().dispatches - before.dispatches, 1);
  EXPECT_EQ(stream.memory_stats().reserved_bytes.peak, 24 * kMiB);
}

TEST(Chains, StopWhereAnElementNeedsAnother) {
  const Overridden at_once("fusion.at_once", 1);
  Stream stream(0, plain());
  const Scratch x = put(stream, iota(4));
  const Scratch y = apply(stream, kAdd, x.view(), 1.0);
  const View square = View::contiguous(y.view().data, DType::F32, {2, 2});
  const Scratch z = apply(stream, kSub, square, square.transpose(0, 1));
  EXPECT_EQ(get(stream, z), (Floats{0, -1, 1, 0}));
  EXPECT_EQ(stream.counters().dispatches, 2);
}

}  // namespace
}  // namespace keel::test
