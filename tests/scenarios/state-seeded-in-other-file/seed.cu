#include "state.cuh"

static __global__ void store(unsigned value) { g_state = value; }

void seed(unsigned value) { store<<<1, 1>>>(value); }
