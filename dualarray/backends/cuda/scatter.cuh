// `places` are byte offsets into the target, `order` sorts them stably, and `values` has a row for each.
// A run is a stretch of `order` with one place. One thread writes each column of each run.
INLINE int64 place_at(const Scatter& a, int64 position) {
  return ((const int64*)a.places)[((const int64*)a.order)[position]];
}

INLINE T value_at(const Scatter& a, int64 position, int64 column) {
  return ((const T*)a.values)[((const int64*)a.order)[position] * a.columns + column];
}

// Adds the run's values to `total`, from `position` to the end of the chunk at most.
INLINE T add_within_chunk(const Scatter& a, T total, int64 position, int64 column) {
  const int64 place = place_at(a, position), end = (position / a.chunk + 1) * a.chunk;
  for (; position < end && position < a.count && place_at(a, position) == place; ++position)
    total = Add::of(total, value_at(a, position, column));
  return total;
}

// With `a.prepares`, sums the start of each chunk that a run continues into, so that no thread need walk
// the whole of a long run.
extern "C" __global__ void __launch_bounds__(THREADS) scatter(const Scatter a) {
  RETURN_IF_MISSED;
  T* const sums = (T*)a.sums;
  EACH_TASK(i) {
    const int64 column = i % a.columns, position = i / a.columns * (a.prepares ? a.chunk : 1);
    const int64 place = place_at(a, position);
    const bool continues = position > 0 && place_at(a, position - 1) == place;
    T* const target = (T*)(a.target + place + column_offset(a, column));
    if (!ADDS) {
      if (position + 1 == a.count || place_at(a, position + 1) != place) *target = value_at(a, position, column);
    } else if (a.prepares) {
      if (continues) sums[i] = add_within_chunk(a, Add::identity(), position, column);
    } else if (!continues) {
      T total = add_within_chunk(a, *target, position, column);
      for (int64 n = position / a.chunk + 1; n * a.chunk < a.count && place_at(a, n * a.chunk) == place; ++n)
        total = Add::of(total, sums[n * a.columns + column]);
      *target = total;
    }
  }
}
