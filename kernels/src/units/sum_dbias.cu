// Adds up the tiles' column sums, in a fixed order, so that dbias is the same on every run.
#include "device/overlap.cuh"
#include "host/launch.cuh"

namespace mxfp8 {

constexpr unsigned kSumThreads = 512, kLoadsInFlight = 8;

template <class T>
static __global__ void __launch_bounds__(kSumThreads)
    sum_partials(const __grid_constant__ mxfp8_shape shape, const float* partials,
                 unsigned blocks_across, T* dbias) {
  wait_for_previous_kernel();
  const int index = blockIdx.x / blocks_across;
  const int col = blockIdx.x % blocks_across * blockDim.x + threadIdx.x;
  Matrix member;
  if (!read_member(shape, index, member)) return;

  float sum = 0;
  if (col < shape.cols) {
    const float* column = partials + member.first_row / kTileSize * shape.cols + col;
#pragma unroll kLoadsInFlight
    for (int row = threadIdx.y; row < tiles_in(member.rows); row += blockDim.y)
      sum += __ldcs(column + row * shape.cols);  // L2 need not keep it any longer.
  }
  __shared__ float shares[kSumThreads];
  shares[threadIdx.y * blockDim.x + threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y != 0 || col >= shape.cols) return;
  for (int row = 1; row < blockDim.y; ++row) sum += shares[row * blockDim.x + threadIdx.x];
  dbias[index * shape.cols + col] = T(sum);
}

// Several threads share a column only if the average member is tall enough to keep them busy.
static dim3 sum_block(const mxfp8_shape& shape) {
  const int64_t partial_rows = tiles_in(shape.rows / shape.members);
  dim3 block(kSumThreads);
  while (block.x > 32 && block.y * kLoadsInFlight < partial_rows) block.x /= 2, block.y *= 2;
  return block;
}

void sum_dbias(const QuantizeCall& call, void* dbias) {
  const mxfp8_shape& shape = call.shape;
  if (shape.cols == 0) return;
  with_element_type(call.dtype, [&](auto element) {
    using T = decltype(element);
    if (shape.rows == 0) {
      return check_cuda(
          cudaMemsetAsync(dbias, 0, shape.members * shape.cols * sizeof(T), call.stream),
          "cudaMemsetAsync");
    }
    const dim3 block = sum_block(shape);
    const int64_t across = (shape.cols + block.x - 1) / block.x;
    launch_overlapped(sum_partials<T>, {dim3(shape.members * across), block, 0, call.stream}, shape,
                      call.dbias_partials, across, static_cast<T*>(dbias));
  });
}

}  // namespace mxfp8
