#include "../harness.h"
#include "kernels.cuh"

API Outcome run_second() {
  int* slot = new_slot();
  kernels[1]<<<1, 1>>>(slot, 6);
  return finish(slot);
}
