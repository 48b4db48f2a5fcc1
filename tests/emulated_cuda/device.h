// What NVRTC predefines, for the host's compiler. It includes no header, since each kernel pays for it.
#pragma once

struct Coordinates { unsigned x, y, z; };

extern "C" {
extern Coordinates threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();
unsigned long long emulated_shuffle(unsigned mask, unsigned long long bits, int partner);

#define UNARY(name) float name##f(float); double name(double);
#define BINARY(name) float name##f(float, float); double name(double, double);
UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p) UNARY(cbrt)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh) UNARY(erf) UNARY(erfc)
UNARY(sqrt) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(fabs)
BINARY(pow) BINARY(atan2) BINARY(hypot) BINARY(fmod) BINARY(nextafter) BINARY(copysign)
float fmaf(float, float, float);
double fma(double, double, double);
}

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
// A section of its own lets the runtime poison shared memory before each block.
#define __shared__ static __attribute__((section("shared_memory")))

template <class T> T __shfl_xor_sync(unsigned mask, T value, int distance) {
  union { unsigned long long bits; T value; } word = {0};
  word.value = value;
  word.bits = emulated_shuffle(mask, word.bits, threadIdx.x % 32 ^ distance);
  return word.value;
}

// A kernel as the runtime sees it.
struct Entry {
  void (*run)(const void* arguments);
  unsigned long argument_bytes;
  char* shared_start;
  char* shared_stop;
};

extern char __start_shared_memory[] __attribute__((weak, visibility("hidden")));
extern char __stop_shared_memory[] __attribute__((weak, visibility("hidden")));

template <class Arguments> Arguments argument_of(void (*kernel)(Arguments));

#define ENTRY(name, kernel)                                                                      \
  extern "C" __attribute__((visibility("default"))) const Entry name = {                         \
      [](const void* arguments) { kernel(*(const decltype(argument_of(kernel))*)arguments); },   \
      sizeof(argument_of(kernel)), __start_shared_memory, __stop_shared_memory};
