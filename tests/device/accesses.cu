// A kernel's name says what it does with each variable: `verb_variable[_and_verb_variable]`.
// Anything after a double underscore only tells kernels apart.

static __device__ int table[64] = {1, 2};
static __device__ int other[64] = {3, 4};
static __device__ float sums[8] = {1};
static __device__ int4 wide[8];
static __device__ int pointee[4] = {5};
static __device__ int* pointer = pointee;
static __constant__ int first[16], second[16];
static __constant__ int4 third[16];
static __constant__ int left, right;

static __device__ __noinline__ void put(int* at, int value) { *at = value; }
static __device__ __noinline__ int get(const int* at) { return *at; }
static __device__ __noinline__ int* entry(int index) { return table + index; }

extern "C" {
__global__ void none(int* out) { *out = 1; }
__global__ void none__empty(int* out, char flag) {}
__global__ void reads_table(int* out) { *out = table[3]; }
__global__ void reads_table__as_index(int* out) { out[table[threadIdx.x]] = 1; }
__global__ void reads_table__in_callee(int* out, int i) { *out = get(table + i) + get(out); }
__global__ void reads_table__in_loop(int* out, int n) {
  for (int i = threadIdx.x; i < n; i += 3) out[i] += table[i];
}
__global__ void reads_table__asynchronously(int* out) {
  __shared__ int staged[64];
#if __CUDA_ARCH__ >= 800
  const unsigned to = __cvta_generic_to_shared(staged + threadIdx.x);
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(table + threadIdx.x));
#else
  staged[threadIdx.x] = table[threadIdx.x];
#endif
  *out = staged[1];
}
__global__ void reads_left_and_reads_right(int* out) { *out = left + right; }
__global__ void reads_left__converted(double* out) { *out = left; }
__global__ void reads_right__counting_bits(int* out) { *out = __popc(right); }
__global__ void writes_table() { table[3] = 1; }
__global__ void writes_table__by_index(long i) { table[i + threadIdx.x] = 1; }
__global__ void writes_table__atomically() { atomicExch(table + 3, threadIdx.x); }
__global__ void writes_table__by_swap(int* out, int i) { *out = atomicCAS(table + i, 1, 2); }
__global__ void writes_table__or_the_argument(int* out, int i) {
  (i ? table : out)[threadIdx.x] = 1;
}
__global__ void writes_table__in_callee(int* out, int i) { put(table + i, 1), put(out, 2); }
__global__ void writes_table__through_result(int i) { *entry(i) = 1; }
__global__ void writes_table__after_loop(int* out, int n) {
  int* at = out;
  for (int i = 0; i < n; ++i) at = out[i] ? table + i : at + 1;
  *at = 1;
}
__global__ void writes_table_and_reads_other(int i) { table[other[i]] = other[threadIdx.x]; }
__global__ void writes_sums() { atomicAdd(sums + threadIdx.x, 1.0f); }
__global__ void writes_wide(int4 value) { wide[threadIdx.x] = value; }
__global__ void leaks_table(int** out) { *out = table + table[0]; }
__global__ void reads_pointer_and_writes_pointee() { pointer[1] = 1; }
__global__ void reads_pointer_and_reads_pointee(int* out) { *out = pointer[1]; }
__global__ void reads_pointer_and_leaks_pointee(int** out) { *out = pointer; }
__global__ void reads_pointee(int* out) { *out = pointee[1]; }
__global__ void writes_pointer_and_leaks_pointee(int* to) { pointer = to; }
__global__ void reads_second(int* out) { *out = second[3]; }
__global__ void reads_first__by_index(int* out) { *out = first[threadIdx.x]; }
__global__ void reads_second__by_index(int* out, int i) { *out = second[i]; }
__global__ void reads_third__by_field(int* out) { *out = third[threadIdx.x].y; }
__global__ void reads_second__in_loop(int* out, int n) {
  for (int i = 0; i < n; ++i) out[i] += second[i];
}
__global__ void reads_first_and_reads_second__by_branch(int* out, int i) {
  const int* chosen = first;
  if (out[1]) chosen = second, atomicAdd(out + 2, 1), __syncthreads();
  *out = chosen[i];
}
__global__ void reads_first_and_reads_second__next_time_round(int* out, int n) {
  const int* current = first;
#pragma unroll 1
  for (int i = 0; i < n; ++i, current = second) out[i] = current[out[i]];
}
__global__ void reads_second__by_mask(int* out) { *out = second[*out & 15]; }
__global__ void reads_first_and_reads_third(int* out, int i) { *out = first[i] + third[i].w; }
}
