#pragma once

// Its name depends only on the variable's type, so both libraries export the same symbol.
template <typename T>
__attribute__((noinline, noclone)) void upload(const T& symbol, T value) {
  cudaMemcpyToSymbol(symbol, &value, sizeof value);
}
