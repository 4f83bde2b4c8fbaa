#include "../harness.h"
#include "upload.cuh"

static __constant__ int c_side;
static __global__ void apply(int* out) { *out = c_side * c_side; }

API Outcome run_second() {
  int* slot = new_slot();
  upload(c_side, 6);
  apply<<<1, 1>>>(slot);
  return finish(slot);
}
