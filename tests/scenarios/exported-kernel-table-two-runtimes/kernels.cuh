#pragma once

static __global__ void double_it(int* out, int x) { *out = 2 * x; }
static __global__ void square_it(int* out, int x) { *out = x * x; }

// One table serves both libraries, and it holds the first one's launchers.
inline void (*kernels[])(int*, int) = {double_it, square_it};
