struct Copy { char* target; const char* source; int64 bytes; uint64 value; };

// Copies whole words if all of the addresses and the length allow. Without a source, it stores `value`.
INLINE void transfer(const Copy& copy) {
  const auto [target, source, bytes, value] = copy;
  const int64 first = int64(blockIdx.x) * blockDim.x + threadIdx.x, step = int64(gridDim.x) * blockDim.x;
  const uint64 low_bits = uint64(target) | uint64(source) | bytes;
  if (!source) {
    if (first < bytes) target[first] = value >> 8 * first;
  } else if (low_bits % 16 == 0) {
    for (int64 i = first; i < bytes / 16; i += step) ((Chunk*)target)[i] = ((const Chunk*)source)[i];
  } else if (low_bits % 4 == 0) {
    for (int64 i = first; i < bytes / 4; i += step) ((uint32*)target)[i] = ((const uint32*)source)[i];
  } else {
    for (int64 i = first; i < bytes; i += step) target[i] = source[i];
  }
}
