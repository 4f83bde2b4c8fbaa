// Rowwise blocks do not depend on where rows end, so a matrix can be read as a strip that is one
// tile wide. The strip's tiles and compact scales are contiguous, which memory takes fastest.
#pragma once

#include "device/slab.cuh"

namespace mxfp8 {

// Whether every member gives the same bytes as its `as_strip`.
inline bool equals_its_strip(const mxfp8_shape& shape, const mxfp8_tensor& output) {
  const bool whole_tiles =
      width_varies(shape) || (shape.rows % kTileSize == 0 && shape.cols % kTileSize == 0);
  return whole_tiles && output.direction == MXFP8_ROWWISE && output.layout == MXFP8_COMPACT;
}

__device__ inline Matrix as_strip(const Matrix& matrix) {
  return {matrix.offset, matrix.scale_offset, matrix.rows * (matrix.cols / kTileSize), kTileSize};
}

// The same as tile_of(as_strip(member), number), without a division.
__device__ inline Tile strip_tile_of(const Matrix& member, unsigned number) {
  return {as_strip(member), int((number - first_tile(member)) * kTileSize), 0};
}

// A thread's place in one slab of the strip of a matrix of any size. Each of the matrix's rows is
// padded to whole rows of the strip, as its scales are.
template <class T>
class StripCursor {
 public:
  __device__ StripCursor(int rows, int cols, unsigned first_strip_row) {
    const unsigned across = tiles_in(cols), strip_row = first_strip_row + Slab<T>::first_row();
    int row = strip_row / across, col = strip_row % across * kTileSize;
    first_ = int64_t{row} * cols + col + Slab<T>::first_col();
    int step = 0;
#pragma unroll
    for (int i = 0; i < Slab<T>::kRows; ++i) {
      steps_[i] = row < rows && col + Slab<T>::first_col() < cols ? step : kOutOfRange;
      step += min(kTileSize, cols - col);
      col += kTileSize;
      if (col >= cols) col = 0, ++row;
    }
  }

  __device__ bool in_range(int, int row) const { return steps_[row] != kOutOfRange; }

  template <class Item>
  __device__ Item* at(Item* data, int, int row) const {
    return data + first_ + steps_[row];
  }

 private:
  static constexpr unsigned kOutOfRange = ~0u;
  int64_t first_;
  unsigned steps_[Slab<T>::kRows];
};

// Only a ragged matrix, whose width is no multiple of a tile's, needs a division before its loads.
// That would cost a small matrix a twentieth of its time.
template <class T, bool kRagged>
__device__ auto strip_cursor(int rows, int cols, unsigned first_strip_row) {
  if constexpr (kRagged) {
    return StripCursor<T>(rows, cols, first_strip_row);
  } else {
    return Cursor<T>({as_strip({0, 0, rows, cols}), int(first_strip_row), 0}, kTileSize, kTileSize);
  }
}

}  // namespace mxfp8
