#include "../harness.h"
#include "state.cuh"

API Outcome run_first() {
  int* slot = new_slot();
  const int offset = 1;
  cudaMemcpyToSymbol(c_offset, &offset, sizeof offset);
  read_sum<int><<<1, 1>>>(slot);
  return finish(slot);
}
