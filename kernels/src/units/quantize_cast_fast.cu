// Casts with no activation, in short-lived blocks. Their grids have one dimension, which has no
// limit of 65,535, and go on past the last row to zero the scales' padding.
#include "device/column_sums.cuh"
#include "device/overlap.cuh"
#include "device/patch.cuh"
#include "device/strip.cuh"
#include "host/launch.cuh"

namespace mxfp8 {

// One matrix, rowwise.
template <class T, bool kRagged>
static __global__ void __launch_bounds__(kThreads)
    cast_strip(const T* input, int rows, int cols, const __grid_constant__ mxfp8_tensor output) {
  const unsigned first_row = blockIdx.x * kSlabRows;
  const auto cursor = strip_cursor<T, kRagged>(rows, cols, first_row);
  const Slab<T> values = load_slab(input, cursor, 0);
  uint32_t scale;
  with_fp8(output.dtype, [&](auto format) {
    scale = quantize_rows<decltype(format)>(values, bytes(output.rowwise_data), cursor, 0);
  });

  const unsigned across = tiles_in(cols), strip_row = first_row + Slab<T>::scale_row();
  const ScalePlace place =
      rowwise_place({0, 0, rows, cols}, output.layout == MXFP8_SWIZZLED, strip_row / across,
                    strip_row % across * kTileSize + Slab<T>::first_col());
  bytes(output.rowwise_scales)[place.index] = scale;
}

template <class T>
static __global__ void __launch_bounds__(kThreads, SlabLine<T>::kResidentBlocks)
    cast_slab_line(const __grid_constant__ mxfp8_shape shape, const T* input,
                   const __grid_constant__ mxfp8_tensor output) {
  SlabLine<T> line;
  if (!find_member(shape, line.tile_number(), line.member)) return;
  TeamSlabs<T, SlabLine<T>>(line, input).quantize(output);
}

template <class T>
static __global__ void __launch_bounds__(kThreads* TilePair::kTeams, TilePair::kResidentBlocks)
    cast_tile_pair(const __grid_constant__ mxfp8_shape shape, const T* input,
                   const __grid_constant__ mxfp8_tensor output, float* dbias_partials) {
  if (dbias_partials) let_next_kernel_start();
  const unsigned number = TilePair::tile_number(shape.cols);
  Matrix member;
  if (!find_member(shape, number, member)) return;
  const TilePair pair = {tile_of(member, number)};
  const TeamSlabs<T, TilePair> slabs(pair, input);
  slabs.quantize(output);
  if (!dbias_partials) return;

  ColumnSums<T> sums;
#pragma unroll
  for (const Slab<T>& slab : slabs.values) sums.add(slab);
  sums.template store<TilePair::kTeams>(dbias_partials, slabs.place(0));
}

template <class Kernel, class... Arguments>
static bool try_kernel(const QuantizeCall& call, Kernel kernel, int64_t blocks, dim3 threads,
                       const Arguments&... arguments) {
  if (!fits_cap(call, kernel)) return false;
  plan_or_launch(call, MXFP8_PATH_FAST, kernel, blocks, threads, arguments...);
  return true;
}

// False if the call has to take one of the general kernels.
template <class T>
static bool try_cast(const QuantizeCall& call) {
  const mxfp8_shape& shape = call.shape;
  const mxfp8_tensor& output = call.output;
  const T* input = static_cast<const T*>(call.inputs[0]);
  const bool single = shape.mode == MXFP8_SINGLE, both = output.direction == MXFP8_BOTH;

  // Column sums and swizzled scales go by whole tiles. One of FP32 does not fit a team's registers.
  if constexpr (sizeof(T) == 2) {
    const bool by_tile = call.dbias_partials || (single && both && output.layout == MXFP8_SWIZZLED);
    if (by_tile && TilePair::suits(shape)) {
      return try_kernel(call, cast_tile_pair<T>, TilePair::count(shape),
                        {kThreads, TilePair::kTeams}, shape, input, output, call.dbias_partials);
    }
  }
  if (call.dbias_partials) return false;
  if (both) {
    return try_kernel(call, cast_slab_line<T>, SlabLine<T>::count(shape), kThreads, shape, input,
                      output);
  }
  const auto kernel = shape.cols % kTileSize ? cast_strip<T, true> : cast_strip<T, false>;
  return single && try_kernel(call, kernel, count_tiles(shape) * kSlabsPerTile, kThreads, input,
                              int(shape.rows), int(shape.cols), output);
}

bool try_fast_cast(const QuantizeCall& call) {
  if (call.options.force_generic || call.output.direction == MXFP8_COLWISE) return false;
  return with_element_type(call.dtype,
                           [&](auto element) { return try_cast<decltype(element)>(call); });
}

}  // namespace mxfp8
