#pragma once

static __device__ int g_error;

int last_error();
