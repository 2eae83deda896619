#include "kernels/matmul/plan.h"

#include <algorithm>
#include <cstdlib>

#include "core/os.h"
#include "core/parallel.h"

namespace kernlet {
namespace {

// Up to here, packing B costs more than it saves. Bytes are zipped again for each pair of rows.
constexpr int64_t kSkinnyRows = 32;
// Half types are widened again for each tile's rows.
constexpr int64_t kSkinnyHalfRows = 12;
constexpr int64_t kSkinnyIntegerRows = 2;
constexpr int64_t kSkinnyColumns = 8;
// One tile's rows, which read B once.
constexpr int64_t kOneSweepRows = 6;

// Dots end in a sum across lanes, which costs about as much as 32 steps for each row.
constexpr int64_t kDotDepthPerRow = 8;
constexpr int64_t kMinDotDepth = 32;

// A narrow B up to this size stays in L2 while A streams by, in runs long enough for the CPU's prefetcher.
constexpr int64_t kNarrowPanelBytes = int64_t{128} << 10;
constexpr int64_t kNarrowPanelSlice = 1024;

// A few rows of A meet this many rows of B at a time. Each is a stream to the CPU's prefetcher, and may
// take a way of the same set of L1.
constexpr int64_t kShortSlab = 8;
constexpr int64_t kLongSlab = 64;
// From here on, one row's sums no longer fit a tile's registers a few times over, and pass through L1.
constexpr int64_t kLongRowBytes = 1024;

// A smaller operand is likely to be in a cache already.
constexpr int64_t kPrefetchedBytes = int64_t{2} << 20;
// A larger one is likely to come from DRAM.
constexpr int64_t kUncachedBytes = int64_t{16} << 20;

// On Intel's AVX-512 cores, a row or two by a large half constant gain a tenth from prefetches in runs this
// long. Types that need no widening gain nothing.
constexpr int64_t kAidedSlice = 2048;

// A model's constants come from DRAM even if each is small. A smaller one is too few panels to gain.
constexpr int64_t kWalkedBytes = int64_t{256} << 10;

constexpr int64_t kColumnsThatRepayPacking = 256;

constexpr int64_t kMinPartDepth = 1024;
constexpr int64_t kMaxParts = 16;
constexpr int64_t kMaxDeepSide = 64;
static_assert(kMaxParts * kMaxDeepSide * kMaxDeepSide <= kMaxPartialSums);
// The caller adds the parts up alone, so a long row has fewer.
constexpr int64_t kRowParts = 8;

// The widest block is a multiple of the widest tile of any target.
constexpr int64_t kColumnMultiple = 64;
// An output with no longer side fits the scratch sums whole.
constexpr int64_t kSmallSide = 256;
static_assert((kSmallSide + 1) * (kSmallSide * 8 + 64) <= kSumBytes);

int64_t l2_bytes() {
  static const int64_t bytes = os::l2_cache_bytes();
  return bytes;
}

int64_t half_of_l2() { return std::clamp(l2_bytes() / 2, kPackedBBytes / 4, kPackedBBytes); }

void transpose(Problem& problem, Batch& batch) {
  std::swap(problem.m, problem.n);
  const auto trade = [](auto& operands) {
    std::swap(operands[kA], operands[kB]);
    std::swap(operands[kAZero], operands[kBZero]);
  };
  trade(problem.operands);
  for (int axis = 0; axis < batch.rank; ++axis) trade(batch.strides[axis]);
  for (Matrix& matrix : problem.operands) matrix = matrix.transposed();
}

bool suits_dots(int64_t rows, int64_t depth) { return depth >= larger(kMinDotDepth, kDotDepthPerRow * rows); }

// If few columns fill most of a panel, as f64 does on AVX2, a tile loads half as much as dots would.
bool is_one_narrow_panel(const Problem& p) {
  const auto is_row_major = [&](int operand) { return p.operands[operand].column_stride == 1; };
  return p.n <= kSkinnyColumns && p.m > kSkinnyRows && !p.constant_b && element_bytes(p[kB].dtype) >= 4 &&
         2 * p.n > arithmetic_for(p[kB].dtype).panel_columns && suits_dots(p.n, p.k) && is_row_major(kA) &&
         is_row_major(kB) && is_row_major(kOut) && p.k * std::abs(p[kB].row_bytes()) <= kNarrowPanelBytes;
}

// Few columns are few rows of the transposed product.
bool has_few_columns(const Problem& p) {
  if (is_one_narrow_panel(p)) return false;
  if (p.n > (p.is_integer() ? kSkinnyIntegerRows : kSkinnyColumns)) return false;
  if (p[kA].column_stride != 1) return p[kA].row_stride == 1 && p.n < p.m;
  // Rows of B this short would leave most of a register idle.
  return suits_dots(p.n, p.k) && (p.n < p.m || (p.n <= 4 && p[kB].row_stride != 1));
}

bool is_one_long_row(const Problem& p) {
  return p.m == 1 && p.n * element_bytes(p[kB].dtype) >= kLongRowBytes;
}

bool is_deep(const Problem& p) { return larger(p.m, p.n) <= kMaxDeepSide && p.k >= 4 * kMinPartDepth; }

// Threads take parts of K where the output is too small to share, or where sharing it would cut B's rows
// into runs too short for the CPU's prefetcher.
int64_t choose_part(const Plan& plan, const Problem& p, int64_t products) {
  if (products > 1 || p.constant_b) return p.k;
  if (is_deep(p)) return round_up(ceil_div(p.k, kMaxParts), kMinPartDepth);
  if (plan.b_source != BSource::rows_in_place || !is_one_long_row(p) || p.n > kMaxPartialSums / kRowParts)
    return p.k;
  return smaller(p.k, round_up(ceil_div(p.k, kRowParts), kSliceSteps));
}

const Arithmetic* bf16_dot(DType dtype) {
  const auto* loops = dtype == DType::bf16 ? bf16_dot_loops<Bf16DotLoops>() : nullptr;
  return loops != nullptr ? &loops->pairs : nullptr;
}

// Up to a quarter of L2, packing gains less than it costs. From half of that, it gains 5-50% if threads share
// B or its rows straddle cache lines. The bits are the same either way.
bool is_small(const Problem& p, bool threads_share_b) {
  const int64_t row_bytes = std::abs(p[kB].row_bytes()), bytes = p.k * row_bytes;
  if (element_bytes(p[kB].dtype) < 4 || bytes > half_of_l2() / 2) return false;
  return bytes < half_of_l2() / 4 || (!threads_share_b && row_bytes % 64 == 0);
}

// A lone thread on Intel's AVX-512 cores gains 4-17% by reading long rows from L2 in slabs, for up to twice
// the skinny rows. Within one slice, slabs can resume their sums, and so keep the bits of packing.
bool suits_resumed_slabs(const Problem& p, bool threads_share_b) {
  const int64_t row_bytes = std::abs(p[kB].row_bytes());
  return p.m > kSkinnyRows && p.m <= 2 * kSkinnyRows && p.k <= kSliceSteps && !threads_share_b &&
         element_bytes(p[kB].dtype) >= 4 && row_bytes >= 2 * kLongRowBytes && row_bytes % 64 == 0 &&
         p.k * row_bytes <= l2_bytes() && !is_small(p, false) && active_target() >= Target::avx512_base &&
         !streams_best_unaided();
}

BSource choose_source(const Problem& p, bool has_bf16_dot, bool threads_share_b) {
  // The dot instruction needs pairs, and is worth packing them for once B is read twice.
  const bool converts =
      has_bf16_dot ? p.m > kOneSweepRows : element_bytes(p[kB].dtype) == 2 && p.m > kSkinnyHalfRows;
  if (p.constant_b) return converts ? BSource::packed_here : BSource::constant;
  const Matrix& b = p[kB];
  const bool few_rows = p.m <= (p.is_integer() ? kSkinnyIntegerRows : kSkinnyRows);
  if (few_rows && b.row_stride == 1 && suits_dots(p.m, p.k)) return BSource::columns_in_place;
  if (b.column_stride != 1 || converts) return BSource::packed_here;
  const bool in_place = few_rows || is_small(p, threads_share_b) || suits_resumed_slabs(p, threads_share_b) ||
                        is_one_narrow_panel(p);
  return in_place ? BSource::rows_in_place : BSource::packed_here;
}

// The farther away B is, the more it depends on the CPU's prefetcher, which follows few streams.
int64_t slab_of_several_sweeps(const Problem& p) {
  const int64_t bytes = p.k * p.n * element_bytes(p[kB].dtype);
  return bytes >= kUncachedBytes ? 16 : bytes >= kPrefetchedBytes ? 32 : kLongSlab;
}

bool has_long_rows_beyond_l2(const Problem& p) {
  const int64_t row_bytes = p.n * element_bytes(p[kB].dtype);
  return !p.is_integer() && row_bytes >= 2 * kLongRowBytes && p.k * row_bytes >= 2 * half_of_l2();
}

bool is_large_and_packed(const Plan& plan) {
  return plan.b_source == BSource::packed_here && plan.prefetches;
}

// These few rows of A would pass through L1 for each tile. In short slices they stay there, which gains a
// fifth.
bool suits_short_dots(const Plan& plan, const Problem& p) {
  return plan.b_source == BSource::columns_in_place && p[kA].dtype == DType::f64 && p.m >= kOneSweepRows &&
         p.m <= kSkinnyColumns;
}

// Otherwise the first tiles wait for all of a slice of B, and memory idles during the rest. From DRAM on Zen
// 3, this gains half at 16 rows and 5% at 128.
bool suits_panel_walk(const Problem& p, Target target) {
  return (target == Target::avx2_base || target == Target::avx2_vnni) && p[kB].dtype == DType::f32 &&
         p.m > kOneSweepRows && p.k * p.n * element_bytes(DType::f32) >= kWalkedBytes;
}

void choose_kernel(Plan& plan, const Problem& p, bool threads_share_b) {
  const Arithmetic& plain = arithmetic_for(p[kA].dtype);
  const Arithmetic* pairs = bf16_dot(p[kA].dtype);
  plan.b_source = choose_source(p, pairs != nullptr, threads_share_b);
  const bool dots = plan.b_source == BSource::columns_in_place;
  const Arithmetic& math =
      pairs != nullptr && (dots || plan.b_source == BSource::packed_here) ? *pairs : plain;
  plan.arithmetic = &math;
  plan.prefetches = larger(p.m, p.n) * p.k * element_bytes(p[kA].dtype) >= kPrefetchedBytes;
  // An odd count of bf16 lacks the second half of its last pair.
  plan.packs_a = p[kA].column_stride != 1 || (&math == pairs ? p.k % 2 != 0 : p[kA].dtype != math.sum_type);
  // A panel of one cache line has A's rows read so often that a compact copy of them pays.
  const bool thin_panels = math.panel_columns * element_bytes(math.sum_type) <= 64;
  plan.packs_a |= is_large_and_packed(plan) && thin_panels && p.n >= kColumnsThatRepayPacking;
  plan.slice = plan.slab = kSliceSteps * math.step_values;
  switch (plan.b_source) {
    case BSource::constant:
      plan.multiply = math.constant;
      plan.aids_streams = plan.prefetches && p.m <= 2 && element_bytes(p[kB].dtype) == 2 &&
                          math.target >= Target::avx512_base && !streams_best_unaided();
      if (plan.aids_streams) plan.slice = plan.slab = kAidedSlice;
      plan.walks_panels = suits_panel_walk(p, math.target);
      break;
    case BSource::packed_here: plan.multiply = math.packed; break;
    case BSource::columns_in_place:
      plan.multiply = math.dots;
      // Long runs of B suit the CPU's prefetcher: 32 KB, or what the buffer for A's rows allows.
      if (!p.is_integer())
        plan.slice = plan.slab = smaller(kSkinnyRows / p.m, 8) * 4096 / math.a_step_bytes * math.step_values;
      if (suits_short_dots(plan, p)) plan.slice = plan.slab = kSliceSteps;
      break;
    case BSource::rows_in_place:
      if (is_one_long_row(p)) {
        plan.multiply = math.one_row;
        break;
      }
      plan.multiply = math.stream;
      if (is_one_narrow_panel(p)) {
        plan.slice = plan.slab = kNarrowPanelSlice;
        plan.prefetches = false;
      }
      if (suits_resumed_slabs(p, threads_share_b)) {
        plan.slab = kLongSlab;
        plan.resumes_slabs = plan.prefetches_along_rows = true;
      }
      if (p.m > kSkinnyRows || p.k <= kShortSlab) break;
      plan.prefetches_along_rows = has_long_rows_beyond_l2(p);
      // More rows of A have more sums to load and store for each slab. Short rows of B go as many as fit L1.
      const int64_t fewest = p.m <= kOneSweepRows ? kShortSlab : slab_of_several_sweeps(p);
      const int64_t fit = kL1Bytes / larger(1, std::abs(p[kB].row_bytes()));
      plan.slab = std::clamp(fit / fewest * fewest, fewest, plan.slice);
      break;
  }
}

// Then a thread's prefetcher would keep taking the lines of `out` that its neighbour is adding to.
bool revisits_sums(const Problem& p, const Plan& plan) {
  const bool adds_bias_soon = (p[kC].data != nullptr || p.visitor != nullptr) && p.k <= plan.slice;
  return adds_bias_soon || plan.slab < smaller(plan.slice, p.k) || plan.multiply == plan.arithmetic->one_row;
}

const char* name_path(const Plan& plan, const Problem& p, bool few_columns, int64_t products) {
  if (p.visitor != nullptr) return "prepacked-chain";
  if (plan.walks_panels) return "prepacked-walk";
  if (p.constant_b) return plan.aids_streams ? "prepacked-aided" : "prepacked";
  if (plan.part < p.k && is_deep(p)) return "deep";
  if (products > 1 && p.m * p.n * p.k <= 128 * 128 * 128) return "batched";
  if (plan.b_source == BSource::packed_here) return "packed";
  if (suits_short_dots(plan, p)) return "short-dots";
  // "-t" is for a large operand that is column-major.
  const bool flipped = (plan.b_source == BSource::columns_in_place) != few_columns;
  if (p.m == 1) return flipped ? "gemv-t" : "gemv";
  if (few_columns) return flipped ? "skinny-n-t" : "skinny-n";
  if (plan.resumes_slabs) return "skinny-m";
  if (p.m > kSkinnyRows) return is_one_narrow_panel(p) ? "skinny-n" : "small";
  return flipped ? "skinny-m-t" : "skinny-m";
}

int64_t held_bytes_per_column(const Plan& plan, const Problem& p) {
  const int64_t sum_bytes = element_bytes(plan.arithmetic->sum_type);
  const int64_t steps = ceil_div(smaller(plan.slice, p.k), plan.arithmetic->step_values);
  // What has to stay in L2: a block of B that is read more than once, or else the sums.
  const bool holds_b = plan.b_source == BSource::packed_here ||
                       (plan.b_source == BSource::constant && p.m > kOneSweepRows) || p.m > kSkinnyRows;
  return sum_bytes * (holds_b ? steps : plan.b_source == BSource::rows_in_place ? 2 * p.m : 1);
}

// Dots add in an order that depends on how many rows a block has, which threads must not change.
bool keeps_rows_together(const Plan& plan) { return plan.b_source == BSource::columns_in_place; }

int64_t most_block_columns(const Plan& plan, const Problem& p) {
  // Zen's L2 of 512 KB is better filled: its L3 keeps up with a tile, and a large A passes half as often.
  const bool fills_l2 = is_large_and_packed(plan) && 2 * half_of_l2() >= kPackedBBytes;
  int64_t fit = (fills_l2 ? kPackedBBytes : half_of_l2()) / held_bytes_per_column(plan, p);
  // What the CPU fetches past the end of a slice is then still in L2 for the next, which gains a tenth.
  if (suits_short_dots(plan, p)) fit = 2 * half_of_l2() / (p.k * element_bytes(DType::f64));
  if (keeps_rows_together(plan))
    fit = smaller(fit, (kSumBytes / (p.m + 1) - 64) / element_bytes(plan.arithmetic->sum_type));
  return std::clamp(fit / kColumnMultiple * kColumnMultiple, kColumnMultiple, kMaxBlockSide);
}

// Tries a few grids, and takes the one whose slowest thread finishes first.
void choose_blocks(Plan& plan, const Problem& p, int64_t products) {
  plan.block_rows = p.m;
  plan.block_columns = p.n;
  // The divisions below would take as long as a small product.
  if (plan.team == 1 && larger(p.m, p.n) <= kSmallSide &&
      p.n * held_bytes_per_column(plan, p) <= half_of_l2())
    return;
  const int64_t multiple = plan.b_source == BSource::columns_in_place
                               ? 4
                               : larger(plan.arithmetic->panel_columns, kConstantPanelColumns);
  const int64_t fewest_across = ceil_div(p.n, most_block_columns(plan, p));
  const int64_t sum_bytes = element_bytes(plan.arithmetic->sum_type);
  const bool unbounded = plan.part == p.k && sums_in_out(p, plan) && !p.is_integer();
  // Packing an element costs about as much as 16 multiply-adds, and reading it again in place 4.
  const double per_row = plan.packs_a ? 16 : 4, per_column = plan.b_source == BSource::packed_here ? 16 : 4;
  // Threads that write to one row take lines from each other. That costs about 8192, spread over K.
  const double per_shared_row = 8192 / static_cast<double>(p.k);
  double best = 0;
  for (int64_t across = fewest_across; across < fewest_across + plan.team; ++across) {
    const int64_t columns = round_up(ceil_div(p.n, across), multiple),
                  blocks = ceil_div(p.n, columns) * products;
    const int64_t most_rows =
        unbounded ? p.m : smaller(kSumBytes / (round_up(columns, 16) * sum_bytes + 64) - 1, kMaxBlockSide);
    const int64_t fewest_down = ceil_div(p.m, most_rows);
    // As few as fit, or as many as fill the last round of threads.
    for (const int64_t down : {fewest_down, round_up(fewest_down * blocks, plan.team) / blocks,
                               round_up(fewest_down, plan.team)}) {
      const int64_t rows = keeps_rows_together(plan) ? p.m : ceil_div(p.m, down);
      const auto height = static_cast<double>(rows), width = static_cast<double>(smaller(columns, p.n));
      const double cost =
          static_cast<double>(ceil_div(blocks * ceil_div(p.m, rows), plan.team)) *
          (height * width + (per_row + (columns < p.n ? per_shared_row : 0)) * height + per_column * width);
      if (best != 0 && cost >= best) continue;
      best = cost;
      plan.block_rows = rows;
      plan.block_columns = columns;
      if (plan.team == 1) return;
    }
  }
}

}  // namespace

const Arithmetic& arithmetic_for(DType dtype) {
  if (element_bytes(dtype) == 1) return active_loops<IntegerProductLoops>().bytes;
  return active_loops<FloatProductLoops>().types[static_cast<int>(dtype)];
}

bool needs_column_sums(const Problem& problem) {
  if (!problem.is_integer()) return false;
  const auto& loops = active_loops<IntegerProductLoops>();
  return loops.has_byte_dot && (problem[kA].dtype != loops.bytes.a_bytes || problem[kAZero].data != nullptr);
}

bool sums_in_out(const Problem& problem, const Plan& plan) {
  const Matrix& out = problem[kOut];
  return out.dtype == plan.arithmetic->sum_type && out.column_stride == 1 && problem[kC].data != out.data &&
         !needs_column_sums(problem) && !(plan.team > 1 && revisits_sums(problem, plan));
}

bool needs_no_plan(const Problem& p) {
  const auto is_row_major = [&](Operand operand) { return p[operand].column_stride == 1; };
  return p.m == 1 && p.n > kSkinnyColumns && p.k <= kSliceSteps && !p.constant_b &&
         element_bytes(p[kB].dtype) >= 4 && !is_one_long_row(p) && p[kC].data == nullptr && p.alpha == 1 &&
         is_row_major(kA) && is_row_major(kB) && is_row_major(kOut) &&
         round_up(p.k, kShortSlab) * std::abs(p[kB].row_bytes()) <= kL1Bytes;
}

Plan make_plan(Problem& problem, Batch& batch, int most_threads) {
  const bool few_columns = !problem.constant_b && has_few_columns(problem);
  const bool column_major = problem[kOut].row_stride == 1 && problem[kOut].column_stride != 1;
  if (few_columns || (column_major && !problem.constant_b && problem.m > kSkinnyRows))
    transpose(problem, batch);
  const Problem& p = problem;

  Plan plan{};
  const int64_t products = batch.count();
  choose_kernel(plan, p, most_threads > 1 && products == 1);
  plan.part = choose_part(plan, p, products);

  // About 64 bytes of operands are multiplied in a cycle, and 16 arrive from the caches.
  const auto size = [](int64_t count) { return static_cast<double>(count); };
  const double cycles = size(products) * size(p.k) * size(element_bytes(plan.arithmetic->sum_type)) /
                        plan.arithmetic->step_values * (size(p.m * p.n) / 64 + size(p.m + p.n) / 16);
  plan.team = static_cast<int>(std::clamp(cycles / kMinCyclesPerTask, 1.0, size(most_threads)));
  choose_blocks(plan, p, plan.part == p.k ? products : ceil_div(p.k, plan.part));
  plan.path = name_path(plan, p, few_columns, products);
  return plan;
}

}  // namespace kernlet
