// Runs a grid on one host thread. Each CUDA thread is a fiber, and each warp runs as far ahead of the next
// as the barriers let it, which is the order most likely to show that one is missing.
#undef _FORTIFY_SOURCE  // it forbids a longjmp to another stack
#include <setjmp.h>
#include <ucontext.h>

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <map>

#include "device.h"

Coordinates threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr unsigned WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 256 << 10;

enum State { FRESH, READY, SHUFFLING, WAITING, FINISHED };

struct Fiber {
  jmp_buf start, resume;
  bool created;
  State state;
  uint64_t offered, received;
  int partner;
};

struct Allocation { uintptr_t stop; int device; };

Fiber fibers[MOST_THREADS];
alignas(64) char stacks[MOST_THREADS][STACK_BYTES];
jmp_buf scheduler, launcher;
const Entry* entry;
alignas(16) char arguments[32768];
int device;
char message[256];
std::map<uintptr_t, Allocation> allocations;

[[noreturn]] void fault(const char* what) {
  snprintf(message, sizeof message, "%s, in thread %u of block %u", what, threadIdx.x, blockIdx.x);
  _longjmp(launcher, 1);
}

void park(State state) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.state = state;
  if (!_setjmp(fiber.resume)) _longjmp(scheduler, 1);
}

void run_kernel() {
  _setjmp(fibers[threadIdx.x].start);
  entry->run(arguments);
  park(FINISHED);
}

// swapcontext makes a system call, so contexts serve only to put a fiber on its stack the first time.
void switch_to(unsigned thread) {
  threadIdx = {thread, 0, 0};
  if (_setjmp(scheduler)) return;
  Fiber& fiber = fibers[threadIdx.x];
  if (fiber.created) _longjmp(fiber.state == FRESH ? fiber.start : fiber.resume, 1);
  fiber.created = true;
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {};
  context.uc_stack.ss_sp = stacks[threadIdx.x];
  context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, run_kernel, 0);
  setcontext(&context);
}

unsigned count(State state, unsigned first, unsigned threads) {
  unsigned found = 0;
  for (unsigned thread = first; thread < first + threads; ++thread) found += fibers[thread].state == state;
  return found;
}

unsigned nth(unsigned n, unsigned total, bool backwards) { return backwards ? total - 1 - n : n; }

void run_warp(unsigned first, bool backwards) {
  while (true) {
    for (unsigned n = 0; n < WARP; ++n) switch_to(first + nth(n, WARP, backwards));
    const unsigned shuffling = count(SHUFFLING, first, WARP);
    if (!shuffling) return;
    if (shuffling < WARP) fault("only part of a warp reached a shuffle");
    for (Fiber* fiber = fibers + first; fiber < fibers + first + WARP; ++fiber)
      fiber->received = fibers[first + fiber->partner].offered;
  }
}

void run_block(bool backwards) {
  const unsigned warps = blockDim.x / WARP;
  if (entry->shared_start) memset(entry->shared_start, 0xff, entry->shared_stop - entry->shared_start);
  for (unsigned thread = 0; thread < blockDim.x; ++thread) fibers[thread].state = FRESH;
  while (true) {
    for (unsigned n = 0; n < warps; ++n) run_warp(nth(n, warps, backwards) * WARP, backwards);
    const unsigned waiting = count(WAITING, 0, blockDim.x);
    if (!waiting) return;
    if (waiting < blockDim.x) fault("only part of a block reached a barrier");
  }
}

inline bool within(uintptr_t address, const void* start, size_t bytes) {
  return address - uintptr_t(start) < bytes;
}

void check_global(uintptr_t address, size_t bytes) {
  if (within(address, arguments, sizeof arguments)) return;
  if (within(address, entry->shared_start, entry->shared_stop - entry->shared_start)) return;
  for (const Coordinates* each : {&threadIdx, &blockIdx, &blockDim, &gridDim})
    if (within(address, each, sizeof *each)) return;
  auto next = allocations.upper_bound(address);
  if (next == allocations.begin() || address + bytes > (--next)->second.stop) fault("illegal address");
  if (next->second.device != device) fault("illegal address, on another device");
  if (address % (bytes < 16 ? bytes : 16)) fault("misaligned address");
}

inline void check(uintptr_t address, size_t bytes) {
  if (!within(address, stacks[threadIdx.x], STACK_BYTES)) check_global(address, bytes);
}

}  // namespace

extern "C" {

void __syncthreads() { park(WAITING); }

unsigned long long emulated_shuffle(unsigned mask, unsigned long long bits, int partner) {
  if (mask != 0xffffffff || unsigned(partner) >= WARP) fault("a shuffle of other than the whole warp");
  Fiber& fiber = fibers[threadIdx.x];
  fiber.offered = bits;
  fiber.partner = partner;
  park(SHUFFLING);
  return fiber.received;
}

void emulated_allocate(uintptr_t start, size_t bytes, int owner) { allocations[start] = {start + bytes, owner}; }

void emulated_free(uintptr_t start) { allocations.erase(start); }

// Returns null, or what went wrong.
const char* emulated_launch(const Entry* kernel, const char* packed, size_t bytes, unsigned columns,
                            unsigned rows, unsigned threads, int on_device, bool backwards) {
  if (bytes != kernel->argument_bytes) return "the packed arguments are not of the size that the kernel takes";
  entry = kernel, device = on_device, gridDim = {columns, rows, 1}, blockDim = {threads, 1, 1};
  memcpy(arguments, packed, bytes);
  if (_setjmp(launcher)) return message;
  for (unsigned n = 0; n < columns * rows; ++n) {
    const unsigned block = nth(n, columns * rows, backwards);
    blockIdx = {block % columns, block / columns, 0};
    run_block(backwards);
  }
  return nullptr;
}

// The compiler's sanitizers call these. Their own runtimes would end the process at the first report, and
// know neither which memory is the device's nor that a GPU faults on a misaligned access.
#define ACCESS(bytes)                                                              \
  void __asan_load##bytes##_noabort(uintptr_t address) { check(address, bytes); }  \
  void __asan_store##bytes##_noabort(uintptr_t address) { check(address, bytes); }
ACCESS(1) ACCESS(2) ACCESS(4) ACCESS(8) ACCESS(16)
void __asan_loadN_noabort(uintptr_t address, size_t bytes) { check(address, bytes); }
void __asan_storeN_noabort(uintptr_t address, size_t bytes) { check(address, bytes); }
void __asan_handle_no_return() {}
void __asan_before_dynamic_init(const char*) {}
void __asan_after_dynamic_init() {}

#define UNDEFINED(name) void __ubsan_handle_##name() { fault("undefined behaviour: " #name); }
UNDEFINED(add_overflow) UNDEFINED(sub_overflow) UNDEFINED(mul_overflow) UNDEFINED(negate_overflow)
UNDEFINED(divrem_overflow) UNDEFINED(shift_out_of_bounds)
}
