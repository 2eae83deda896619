# The instruction-set targets, in the order of kernlet::Target. Every *.simd.cc file is compiled once
# for each, inside that target's namespace.

# The compiler is asked, since the machine may be another: a Raspberry Pi often runs 32-bit programs.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ cstddef KERNLET_IS_X86)
check_cxx_symbol_exists(__aarch64__ cstddef KERNLET_IS_ARM)
set(KERNLET_TARGETS portable)
if(KERNLET_IS_X86)
  list(APPEND KERNLET_TARGETS avx2_base avx2_vnni avx512_base avx512_vnni avx512_bf16)
elseif(KERNLET_IS_ARM)
  list(APPEND KERNLET_TARGETS neon_base neon_dotprod neon_i8mm)
endif()

# For each: its SIMD header, its register size in bytes, and its compiler flags.
set(avx2_flags -mavx2 -mfma -mf16c)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512dq -mavx512bw -mavx512vl)
set(portable_settings portable.h 16)
set(avx2_base_settings avx2.h 32 ${avx2_flags})
set(avx2_vnni_settings ${avx2_base_settings} -mavxvnni)
set(avx512_base_settings avx512.h 64 ${avx512_flags})
set(avx512_vnni_settings avx512.h 64 ${avx512_flags} -mavx512vnni)
set(avx512_bf16_settings ${avx512_vnni_settings} -mavx512bf16)
# Scheduling before registers are given out hoists a tile's loads until its sums spill. The variant is named
# apart from the flags, since Apple's baseline already has dotprod.
set(neon_base_settings neon.h 16 $<IF:$<CXX_COMPILER_ID:GNU>,-fno-schedule-insns,SHELL:-mllvm\ -enable-misched=false>)
if(NOT KERNLET_ARM_BASELINE)
  set(KERNLET_ARM_BASELINE -march=armv8.2-a)
endif()
set(neon_dotprod_settings ${neon_base_settings} ${KERNLET_ARM_BASELINE}+dotprod -DKERNLET_NEON_DOTPROD)
set(neon_i8mm_settings ${neon_base_settings} ${KERNLET_ARM_BASELINE}+dotprod+i8mm
  -DKERNLET_NEON_DOTPROD -DKERNLET_NEON_I8MM)

# A variant that few kernels gain from compiles only their files, which keeps the build short.
set(avx2_vnni_only "/(ceiling|linear|matmul|quant)/")
set(avx512_vnni_only ${avx2_vnni_only})
set(neon_dotprod_only ${avx2_vnni_only})
set(neon_i8mm_only ${avx2_vnni_only})
set(avx512_bf16_only "/(bf16_dot|epilogue)\\.simd\\.cc$")

if(KERNLET_MAX_ISA)
  string(REPLACE "-" "_" ceiling "${KERNLET_MAX_ISA}")
  set(named ${KERNLET_TARGETS})
  list(FILTER named INCLUDE REGEX "^${ceiling}(_|$)")
  if(NOT named)
    list(JOIN KERNLET_TARGETS ", " valid)
    string(REPLACE "_" "-" valid "${valid}")
    message(FATAL_ERROR "KERNLET_MAX_ISA: unknown target '${KERNLET_MAX_ISA}'; expected one of ${valid}")
  endif()
  list(GET named -1 top)
  list(FIND KERNLET_TARGETS ${top} top_index)
  math(EXPR count "${top_index} + 1")
  list(SUBLIST KERNLET_TARGETS 0 ${count} KERNLET_TARGETS)
endif()
list(GET KERNLET_TARGETS -1 KERNLET_TOP_TARGET)

# Appends the objects to the list that `list_name` names.
function(kernlet_compile_for_each_target list_name)
  add_custom_target(kernlet_loops)
  foreach(target IN LISTS KERNLET_TARGETS)
    set(flags ${${target}_settings})
    list(POP_FRONT flags header register_bytes)
    set(sources ${ARGN})
    if(${target}_only)
      list(FILTER sources INCLUDE REGEX "${${target}_only}")
    endif()
    add_library(kernlet_${target} OBJECT ${sources})
    target_link_libraries(kernlet_${target} PRIVATE kernlet_options)
    target_compile_options(kernlet_${target} PRIVATE ${flags} -fno-exceptions)
    # Not for AVX-512: GCC 12 would forget the pragmas that avx512.h puts around that header.
    if(target STREQUAL "avx2_base")
      kernlet_precompile(kernlet_${target} <immintrin.h>)
    elseif(NOT ${target}_only)
      kernlet_precompile(kernlet_${target})
    endif()
    if(KERNLET_SANITIZE MATCHES "address")
      # On vectors inlined many deep, these triple the build's time. ASan finds the faults of the last three anyway.
      set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS
        -fno-sanitize-address-use-after-scope -fno-sanitize=null,object-size,vptr)
    endif()
    target_compile_definitions(kernlet_${target} PRIVATE
      KERNLET_TARGET=${target} KERNLET_SIMD_HEADER="simd/${header}" KERNLET_REGISTER_BYTES=${register_bytes})
    list(APPEND ${list_name} $<TARGET_OBJECTS:kernlet_${target}>)
    add_dependencies(kernlet_loops kernlet_${target})
  endforeach()
  set(${list_name} ${${list_name}} PARENT_SCOPE)
endfunction()
