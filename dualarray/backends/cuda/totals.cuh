// Combines `parts` rows of `kept` partial results. The block is a rectangle, 1 << shift totals across.
// Each thread takes every few parts in order, and the threads of a column then combine pairwise.
template <class Op, class Place>
INLINE void combine(uint64* cells, int64 block, int64 blocks, const char* partials, int64 kept, int64 parts,
                    int shift, Place place) {
  typedef typename Op::T T;
  const int x = threadIdx.x & ((1 << shift) - 1), y = threadIdx.x >> shift, depth = blockDim.x >> shift;
  for (int64 first = block << shift; first < kept; first += blocks << shift) {
    const int64 number = first + x, last = number < kept ? parts : 0;
    T total = Op::identity();
    if constexpr (Op::rounds) {
      // There is no bound on the number of terms here, so the rounding error of each sum is kept.
      double sum = 0, error = 0;
      _Pragma("unroll 4") for (int64 part = y; part < last; part += depth) {
        const double term = ((const T*)partials)[part * kept + number], next = sum + term;
        if (sizeof(T) == sizeof(double)) error += (sum - (next - (next - sum))) + (term - (next - sum));
        sum = next;
      }
      total = error == error ? sum + error : sum;
    } else {
      _Pragma("unroll 4") for (int64 part = y; part < last; part += depth)
        total = Op::of(total, ((const T*)partials)[part * kept + number]);
    }
    T* const cell = (T*)cells + threadIdx.x;
    for (int half = depth / 2; half; half /= 2) {
      // Each round has cells of its own, so one barrier a round is enough.
      if (half <= y && y < 2 * half) *cell = total;
      __syncthreads();
      if (y < half) total = Op::of(total, cell[half << shift]);
    }
    if (y == 0 && number < kept) *(T*)place(number) = total;
    __syncthreads();
  }
}
