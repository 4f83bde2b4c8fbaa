#pragma once

static __device__ unsigned g_state;

void seed(unsigned value);
