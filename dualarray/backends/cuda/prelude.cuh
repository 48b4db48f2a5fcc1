// No header is included: NVRTC ships none, and CuPy's take seconds to parse.
#define INLINE __device__ __forceinline__

// How many blocks a processor must have registers for. Unless one is said to be enough, ptxas spills.
#ifndef MIN_BLOCKS
#define MIN_BLOCKS 1
#endif

// A kernel does nothing once a replay has missed, since its indices may then be out of range.
#define RETURN_IF_MISSED if (a.missed && *(const uint32*)a.missed) return

typedef signed char int8;
typedef short int16;
typedef int int32;
typedef long long int64;
typedef unsigned char uint8;
typedef unsigned short uint16;
typedef unsigned int uint32;
typedef unsigned long long uint64;

struct alignas(16) Chunk { uint64 low, high; };

template <class To, class From> INLINE To bitcast(From x) {
  union { From from; To to; } both;
  both.from = x;
  return both.to;
}

// 1 / cosh(x)^2, from an exponential that cannot overflow.
INLINE float sech2f(float x) {
  const float e = expf(-2.0f * fabsf(x));
  return 4.0f * e / fmaf(e, 2.0f + e, 1.0f);
}

INLINE double sech2(double x) {
  const double e = exp(-2.0 * fabs(x));
  return 4.0 * e / fma(e, 2.0 + e, 1.0);
}
