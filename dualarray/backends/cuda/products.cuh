extern "C" __global__ void __launch_bounds__(THREADS) redo_nans(const Product a) {
  EACH_TASK(i) {
    T* const entry = (T*)a.product + i;
    if (*entry == *entry) continue;
    const char* const row = a.left + left_offset(a, i);
    const char* const column = a.right + right_offset(a, i);
    double total = 0;
    for (int64 k = 0; k < a.terms && total == total; ++k) {
      const T x = *(const T*)(row + k * a.left_step), y = *(const T*)(column + k * a.right_step);
      if (x != 0 && y != 0) total += x * y;
    }
    *entry = total;
  }
}
