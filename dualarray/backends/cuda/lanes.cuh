// A thread computes WIDTH lanes at a time. They are neighbours if ADJACENT, so that one instruction can
// move them all; otherwise they are a row of threads apart, so that each access of the warp coalesces.
#define EACH_LANE _Pragma("unroll") for (int j = 0; j < WIDTH; ++j)

template <class T> struct alignas(sizeof(T) * WIDTH) Pack { T at[WIDTH]; };

// Only the first `count` lanes exist. The others repeat lanes that do, so they can be read and computed.
struct Lanes { Index at[WIDTH]; int count; };

INLINE Lanes lanes_of(Index stretch, int x, int shift, Index extent) {
  const Index start = (stretch << shift) * WIDTH;
  Lanes lanes;
  lanes.count = 0;
  EACH_LANE {
    const Index lane = start + (ADJACENT ? x * WIDTH + j : x + (j << shift));
    const bool exists = (RAGGED ? lane : lane - j) < extent;
    lanes.at[j] = exists ? lane : RAGGED ? 0 : j;
    lanes.count += exists;
  }
  return lanes;
}

template <class T> INLINE Pack<T> load_each(const char* row, Index stride, const Lanes& lanes) {
  Pack<T> pack;
  EACH_LANE pack.at[j] = *(const T*)(row + lanes.at[j] * stride);
  return pack;
}

template <class T> INLINE Pack<T> load_pack(const char* row, Index stride, const Lanes& lanes) {
  if (RAGGED && lanes.count < WIDTH) return load_each<T>(row, stride, lanes);
  return *(const Pack<T>*)(row + lanes.at[0] * stride);
}

template <class T>
INLINE void store_each(char* row, Index stride, const Lanes& lanes, int count, const Pack<T>& pack) {
  EACH_LANE if (j < count) *(T*)(row + lanes.at[j] * stride) = pack.at[j];
}

template <class T>
INLINE void store_pack(char* row, Index stride, const Lanes& lanes, int count, const Pack<T>& pack) {
  if (count == WIDTH) *(Pack<T>*)(row + lanes.at[0] * stride) = pack;
  else if (RAGGED) store_each(row, stride, lanes, count, pack);
}

template <class Op> INLINE typename Op::T fold(const Pack<typename Op::T>& pack, int count) {
  typename Op::T total = count ? pack.at[0] : Op::identity();
  EACH_LANE if (j && j < count) total = Op::of(total, pack.at[j]);
  return total;
}

// Combines the threads of a warp whose numbers differ only in the bits from `low` up to `high`.
// The whole warp must call it.
template <class Op> INLINE typename Op::T across(typename Op::T total, int low, int high) {
  _Pragma("unroll") for (int bit = 0; bit < 5; ++bit)
    if (low <= bit && bit < high)
      total = Op::of(total, (typename Op::T)__shfl_xor_sync(0xffffffffu, total, 1 << bit));
  return total;
}
