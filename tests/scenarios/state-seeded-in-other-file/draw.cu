#include "../harness.h"
#include "state.cuh"

static __global__ void draw(int* out) { *out = g_state *= 48271; }

API Outcome run_draw() {
  int* slot = new_slot();
  seed(1);
  draw<<<1, 1>>>(slot);
  return finish(slot);
}
