// Every `over_*` kernel asks for more than sm_90 has. No `fits_*` kernel does.
#define KERNEL(name) \
  __global__ void name(int* out) { *out = __LINE__; }
#define NOINLINE __attribute__((noinline, noclone))

constexpr auto kAttribute = cudaFuncAttributeMaxDynamicSharedMemorySize;

KERNEL(over_directly)
KERNEL(over_in_variable)
KERNEL(over_through_helper)
KERNEL(over_in_helper)
KERNEL(over_from_function)
KERNEL(over_for_floats)
KERNEL(over_but_guarded)
KERNEL(fits_for_bytes)
KERNEL(fits_through_helper)
KERNEL(fits_clamped)
KERNEL(fits_by_reference)
KERNEL(fits_other_attribute)

NOINLINE static void raise_to(void (*kernel)(int*), int bytes) {
  cudaFuncSetAttribute(kernel, kAttribute, bytes);
}
NOINLINE static void raise_fully(void (*kernel)(int*)) {
  cudaFuncSetAttribute(kernel, kAttribute, 240004);
}
constexpr int tile_bytes() { return 240005; }
void clamp(int& bytes);

void directly() { cudaFuncSetAttribute((const void*)over_directly, kAttribute, 240001); }

void in_variable(int* out) {
  auto kernel = over_in_variable;
  size_t bytes = 240002;
  if (bytes >= 48 * 1024) cudaFuncSetAttribute(kernel, kAttribute, bytes);
  kernel<<<1, 1, bytes>>>(out);
}

void through_helpers() {
  raise_to(fits_through_helper, 100000);
  raise_to(over_through_helper, 240003);
  raise_fully(over_in_helper);
}

void from_function() {
  int bytes = tile_bytes();
  cudaFuncSetAttribute(over_from_function, kAttribute, bytes);
}

void by_type(bool is_float) {
  if (is_float) {
    cudaFuncSetAttribute(over_for_floats, kAttribute, 240006);
  } else {
    cudaFuncSetAttribute(fits_for_bytes, kAttribute, 60000);
  }
}

void guarded(int limit) {
  if (limit >= 240007) cudaFuncSetAttribute(over_but_guarded, kAttribute, 240007);
}

void clamped(int limit) {
  cudaFuncSetAttribute(fits_clamped, kAttribute, limit > 300000 ? 300000 : limit);
  int bytes = 300000;
  clamp(bytes);
  cudaFuncSetAttribute(fits_by_reference, kAttribute, bytes);
  cudaFuncSetAttribute(fits_other_attribute, cudaFuncAttributePreferredSharedMemoryCarveout,
                       300000);
}
