#include "../harness.h"
#include "kernels.cuh"

API Outcome run_first() {
  int* slot = new_slot();
  kernels[0]<<<1, 1>>>(slot, 6);
  return finish(slot);
}
