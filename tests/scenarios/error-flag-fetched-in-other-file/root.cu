#include "error.cuh"

static __global__ void take_root(int* value) {
  if (*value < 0) g_error = 1;
}

void root(int* value) { take_root<<<1, 1>>>(value); }

int last_error() {
  int error = 0, none = 0;
  cudaMemcpyFromSymbol(&error, g_error, sizeof error);
  cudaMemcpyToSymbol(g_error, &none, sizeof none);
  return error;
}
