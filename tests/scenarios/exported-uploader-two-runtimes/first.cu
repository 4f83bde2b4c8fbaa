#include "../harness.h"
#include "upload.cuh"

static __constant__ int c_half;
static __global__ void apply(int* out) { *out = 2 * c_half; }

API Outcome run_first() {
  int* slot = new_slot();
  upload(c_half, 6);
  apply<<<1, 1>>>(slot);
  return finish(slot);
}
