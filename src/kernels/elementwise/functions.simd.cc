#include "kernels/elementwise/functions.simd.h"

#include "kernels/elementwise/loops.h"
#include "simd/memory.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

using HalfOfFlags = int8_t __attribute__((vector_size(native::kWidth / 2)));
using HalfOfInts = int32_t __attribute__((vector_size(native::kBytes / 2)));

// Booleans, as integers that are as wide as T's lanes.
template <class T>
KERNLET_INLINE auto load_flags(const std::byte* from) {
  if constexpr (sizeof(T) == 8) {
    return __builtin_convertvector(__builtin_convertvector(load_as<HalfOfFlags>(from), HalfOfInts),
                                   native::Longs);
  } else {
    return native::load_i8(from);
  }
}

KERNLET_INLINE void store_flags(std::byte* to, native::Ints mask) {
  native::store_i8(to, mask ? native::splat(1) : native::Ints{});
}
KERNLET_INLINE void store_flags(std::byte* to, native::Longs mask) {
  store_as(to, __builtin_convertvector(__builtin_convertvector(mask & 1, HalfOfInts), HalfOfFlags));
}

// Four registers of 16 bytes. Lane by lane, `portable` would take three times as long.
template <class Mask>
KERNLET_INLINE void store_sixteen_flags(std::byte* to, const Mask (&masks)[4]) {
  using Flags = int8_t __attribute__((vector_size(16)));
  auto flags = Flags((masks[0] & 1) | (masks[1] & 1 << 8) | (masks[2] & 1 << 16) | (masks[3] & 1 << 24));
  // Zipping the halves twice transposes four by four bytes.
  KERNLET_UNROLL
  for (int round = 0; round < 2; ++round) {
    const auto upper = Flags(__builtin_shufflevector(Mask(flags), Mask(flags), 2, 3, 2, 3));
    flags = __builtin_shufflevector(flags, upper, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  }
  store_as(to, flags);
}

// Fetching inputs and output this many elements ahead gains a seventh on arrays in L3.
constexpr int64_t kAhead = 512;

template <class Apply, Form kForm, class T, bool kStreams>
KERNLET_INLINE void map_steps(const Lanes* inputs, std::byte* out, int64_t count, bool prefetches) {
  // A step is a cache line of floats. On `portable` that only adds to the build, unless the work is light.
  constexpr bool kIsUnrolled = kParts <= 2 || (Apply::kIsLight && std::is_same_v<T, float>);
  constexpr int kWidth = kRegisterLanes<T>, kArity = arity(kForm), kRegisters = kIsUnrolled ? kParts : 1,
                kStep = kRegisters * kWidth;
  Lanes in[kArity];
  KERNLET_UNROLL
  for (int i = 0; i < kArity; ++i) in[i] = {inputs[i].data, inputs[i].step * kStep};
  constexpr int64_t kOutSize = kForm == Form::comparison ? 1 : sizeof(T);
  for (const std::byte* end = out + count * kOutSize; out < end; out += kStep * kOutSize) {
    const auto result_at = [&](int first) KERNLET_LAMBDA_INLINE {
      const auto value = [&](int i) KERNLET_LAMBDA_INLINE {
        return load_register(reinterpret_cast<const T*>(in[i].data) + first);
      };
      if constexpr (kArity == 1) return Apply::to(value(0));
      if constexpr (kArity == 2) return Apply::to(value(0), value(1));
      if constexpr (kForm == Form::ternary) return Apply::to(value(0), value(1), value(2));
      if constexpr (kForm == Form::choice)
        return Apply::to(load_flags<T>(in[0].data + first), value(1), value(2));
    };
    decltype(result_at(0)) results[kRegisters];
    KERNLET_UNROLL
    for (int r = 0; r < kRegisters; ++r) results[r] = result_at(r * kWidth);
    KERNLET_UNROLL
    for (int r = 0; r < kRegisters; ++r) {
      if constexpr (kStreams) {
        native::stream(out + r * native::kBytes, native::Ints(results[r]));
      } else if constexpr (kForm == Form::comparison && kRegisters == 4) {
        if (r == 0) store_sixteen_flags(out, results);
      } else if constexpr (kForm == Form::comparison) {
        store_flags(out + r * kWidth,
                    std::conditional_t<sizeof(T) == 8, native::Longs, native::Ints>(results[r]));
      } else {
        store_register(reinterpret_cast<T*>(out) + r * kWidth, results[r]);
      }
    }
    if (prefetches) {
      if constexpr (!kStreams) prefetch(out, kAhead * kOutSize);
      KERNLET_UNROLL
      for (const Lanes& lanes : in) prefetch(lanes.data, lanes.step * (kAhead / kStep));
    }
    KERNLET_UNROLL
    for (Lanes& lanes : in) lanes.data += lanes.step;
  }
}

template <class Apply, Form kForm, class T>
void map(const Lanes* inputs, std::byte* out, int64_t count, Traffic traffic) {
  // A loop of its own, since the jumps of a shared one cost exp a quarter. Only AVX2 and AVX-512 have the
  // stores.
  if constexpr (kParts <= 2 && Apply::kMayStream && kForm != Form::comparison &&
                sizeof(T) >= kNarrowestStreamed) {
    if (traffic == Traffic::streamed) return map_steps<Apply, kForm, T, true>(inputs, out, count, true);
  }
  map_steps<Apply, kForm, T, false>(inputs, out, count, traffic != Traffic::plain);
}

template <class Apply, Form kForm, class... T>
consteval void add_loops(MapLoop* loops) {
  ((loops[static_cast<int>(dtype_of(static_cast<T*>(nullptr)))] = map<Apply, kForm, T>), ...);
}

template <class Apply, Form kForm, Takes kTakes>
consteval void add_function(MapLoop* loops) {
  add_loops<Apply, kForm, float, Float16, BFloat16, double>(loops);
  if constexpr (kTakes == Takes::numbers) add_loops<Apply, kForm, int32_t, int64_t>(loops);
}

#define KERNLET_FUNCTION(name, form, takes, cycles)                                 \
  struct Apply_##name {                                                             \
    static constexpr bool kIsLight = is_light(Form::form, cycles);                  \
    static constexpr bool kMayStream = (cycles) <= kMostStreamedCycles;             \
    KERNLET_INLINE static auto to(auto... x) { return KERNLET_TARGET::name(x...); } \
  };
#include "kernels/elementwise/functions.inc"
#undef KERNLET_FUNCTION

consteval FunctionLoops::Table all_functions() {
  FunctionLoops::Table table{};
#define KERNLET_FUNCTION(name, form, takes, cycles) \
  add_function<Apply_##name, Form::form, Takes::takes>(table.loops[static_cast<int>(Function::name)]);
#include "kernels/elementwise/functions.inc"
#undef KERNLET_FUNCTION
  return table;
}

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(FunctionLoops, all_functions())

}  // namespace kernlet
