#pragma once

static __constant__ int c_base = 10;
static __constant__ int c_offset = 5;

template <typename T>
__global__ void read_sum(T* out) {
  *out = c_base + c_offset;
}
