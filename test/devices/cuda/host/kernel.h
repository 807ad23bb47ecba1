// What CUDA C has built in, so that a host compiler accepts our kernels unchanged.
#include <math.h>

struct Index { unsigned x; };
extern "C" Index threadIdx, blockIdx, gridDim;
extern "C" void __syncthreads();

#define __global__
#define __launch_bounds__(threads)
#define __shared__ static

inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

struct Entry { void (*run)(const void *); unsigned long bytes; };
template <class Launch> Launch launch_of(void (*)(Launch));

#define ENTRY(kernel) extern "C" const Entry kernel##_entry = { \
  [](const void *launch) { kernel(*(const decltype(launch_of(kernel)) *)launch); }, \
  sizeof(launch_of(kernel))};
