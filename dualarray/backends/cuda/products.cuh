// Each thread has one entry of the product. It COMPUTES that, or else finds it there from cuBLAS.
// Where the entry is NaN and zeros are strong, the terms that have a zero factor are left out.
extern "C" __global__ void __launch_bounds__(THREADS) product(const Product a) {
  RETURN_IF_MISSED;
  EACH_TASK(i) {
    T* const entry = (T*)a.out + i;
    if (!COMPUTES && *entry == *entry) continue;
    const char* const row = a.left + left_offset(a, i);
    const char* const column = a.right + right_offset(a, i);
    if (COMPUTES) {
      T sum = 0;
      _Pragma("unroll 8") for (int64 k = 0; k < a.terms; ++k)
        sum = FMA(*(const T*)(row + k * a.left_step), *(const T*)(column + k * a.right_step), sum);
      *entry = sum;
      if (sum == sum || !a.strong_zero) continue;
    }
    double total = 0;
    for (int64 k = 0; k < a.terms && total == total; ++k) {
      const T x = *(const T*)(row + k * a.left_step), y = *(const T*)(column + k * a.right_step);
      if (x != 0 && y != 0) total += x * y;
    }
    *entry = total;
  }
}
