#include "../harness.h"
#include "state.cuh"

API Outcome run_second() {
  int* slot = new_slot();
  const int offset = 12;
  cudaMemcpyToSymbol(c_offset, &offset, sizeof offset);
  read_sum<int><<<1, 1>>>(slot);
  return finish(slot);
}
