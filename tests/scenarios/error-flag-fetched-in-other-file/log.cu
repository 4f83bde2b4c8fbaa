#include "../harness.h"
#include "error.cuh"

static __global__ void take_log(int* value) {
  if (*value <= 0) g_error = 2;
}

API Outcome run_log() {
  int* slot = new_slot();
  take_log<<<1, 1>>>(slot);
  Outcome outcome = finish(slot);
  outcome.value = last_error();
  return outcome;
}
