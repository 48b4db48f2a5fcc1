; The native half of `instructions.py`, `threads.py`, `blas.py` and `lapack.py`, which describe the layouts.
; Upper-case names after a dollar sign are filled in by `runtime.py`.

declare i32 @memcmp(ptr, ptr, i64)
declare i64 @llvm.smin.i64(i64, i64)
declare i64 @llvm.smax.i64(i64, i64)

define internal ptr @at(ptr %words, i64 %index) alwaysinline {
  %place = getelementptr i64, ptr %words, i64 %index
  ret ptr %place
}

define internal i64 @word(ptr %words, i64 %index) alwaysinline {
  %place = call ptr @at(ptr %words, i64 %index)
  %value = load i64, ptr %place
  ret i64 %value
}

define internal ptr @pointer(ptr %words, i64 %index) alwaysinline {
  %place = call ptr @at(ptr %words, i64 %index)
  %value = load ptr, ptr %place
  ret ptr %value
}

; Runs instructions until one returns true, and gives that one's address.
define ptr @run(ptr %code, i64 %threads) nounwind {
entry:
  br label %next
next:
  %instruction = phi ptr [%code, %entry], [%following, %next]
  %function = load ptr, ptr %instruction
  %length = call i64 @word(ptr %instruction, i64 1)
  %arguments = call ptr @at(ptr %instruction, i64 2)
  %following = call ptr @at(ptr %instruction, i64 %length)
  %stops = call i1 %function(ptr %arguments, i64 %threads)
  br i1 %stops, label %leave, label %next
leave:
  ret ptr %instruction
}

define i1 @stop(ptr %arguments, i64 %threads) nounwind {
  ret i1 true
}

; Stops only so that Python can handle signals.
define i1 @pause(ptr %arguments, i64 %threads) nounwind {
  ret i1 true
}

; (address, address, bytes): stops if the two differ.
define i1 @differ(ptr %arguments, i64 %threads) nounwind {
  %a = load ptr, ptr %arguments
  %b = call ptr @pointer(ptr %arguments, i64 1)
  %bytes = call i64 @word(ptr %arguments, i64 2)
  %order = call i32 @memcmp(ptr %a, ptr %b, i64 %bytes)
  %differs = icmp ne i32 %order, 0
  ret i1 %differs
}

; (team, kernel, useful threads, frame ...): runs the kernel on as many threads as are free and allowed.
define i1 @launch(ptr %arguments, i64 %threads) nounwind {
  call void @launch_from(ptr %arguments, i64 %threads, i64 0)
  ret i1 false
}

; (items done, items of a part, all items, a launch's arguments ...): runs one more part of a launch, and pauses
; unless that was the last.
define i1 @launch_in_parts(ptr %arguments, i64 %threads) nounwind {
  %done = load i64, ptr %arguments
  %part = call i64 @word(ptr %arguments, i64 1)
  %all = call i64 @word(ptr %arguments, i64 2)
  %launch = call ptr @at(ptr %arguments, i64 3)
  %frame = call ptr @at(ptr %launch, i64 3)
  %items = call ptr @at(ptr %frame, i64 $ITEMS)
  %further = add i64 %done, %part
  %stop = call i64 @llvm.smin.i64(i64 %further, i64 %all)
  store i64 %stop, ptr %items
  call void @launch_from(ptr %launch, i64 %threads, i64 %done)
  %more = icmp slt i64 %stop, %all
  %following = select i1 %more, i64 %stop, i64 0
  store i64 %following, ptr %arguments
  ret i1 %more
}

define internal void @launch_from(ptr %arguments, i64 %threads, i64 %first) {
entry:
  %team = load ptr, ptr %arguments
  %kernel = call ptr @pointer(ptr %arguments, i64 1)
  %useful = call i64 @word(ptr %arguments, i64 2)
  %frame = call ptr @at(ptr %arguments, i64 3)
  %next = call ptr @at(ptr %frame, i64 $NEXT)
  %abandoned = call ptr @at(ptr %frame, i64 $ABANDONED)
  %grain = call ptr @at(ptr %frame, i64 $GRAIN)
  %stop = call i64 @word(ptr %frame, i64 $ITEMS)
  %items = sub i64 %stop, %first
  store i64 %first, ptr %next
  store i64 0, ptr %abandoned
  %wanted = call i64 @llvm.smin.i64(i64 %useful, i64 %threads)
  %several = icmp sgt i64 %wanted, 1
  br i1 %several, label %ask, label %alone
ask:
  %taken = atomicrmw xchg ptr %team, i64 1 acquire
  %free = icmp eq i64 %taken, 0
  br i1 %free, label %share, label %alone
alone:
  store i64 %items, ptr %grain
  call void %kernel(ptr %frame)
  ret void
share:
  %spawned = call i64 @word(ptr %team, i64 $SPAWNED)
  %others = sub i64 %wanted, 1
  %count = call i64 @llvm.smin.i64(i64 %others, i64 %spawned)
  %claims = mul i64 %wanted, $CLAIMS
  %each = udiv i64 %items, %claims
  %claimed = call i64 @llvm.smax.i64(i64 %each, i64 1)
  store i64 %claimed, ptr %grain
  call void @each_worker(ptr %team, i64 %count, ptr @dispatch, ptr %kernel, ptr %frame)
  call void %kernel(ptr %frame)
  call void @each_worker(ptr %team, i64 %count, ptr @join, ptr %kernel, ptr %frame)
  store atomic i64 0, ptr %team release, align 8
  ret void
}

define internal void @each_worker(ptr %team, i64 %count, ptr %action, ptr %kernel, ptr %frame) {
entry:
  br label %test
test:
  %done = phi i64 [0, %entry], [%number, %body]
  %more = icmp slt i64 %done, %count
  br i1 %more, label %body, label %leave
body:
  %number = add i64 %done, 1
  %index = mul i64 %number, $SLOT_WORDS
  %slot = call ptr @at(ptr %team, i64 %index)
  call void %action(ptr %slot, ptr %kernel, ptr %frame)
  br label %test
leave:
  ret void
}

define internal void @dispatch(ptr %slot, ptr %kernel, ptr %frame) {
entry:
  %kernel.at = call ptr @at(ptr %slot, i64 $KERNEL)
  %frame.at = call ptr @at(ptr %slot, i64 $FRAME)
  store ptr %kernel, ptr %kernel.at
  store ptr %frame, ptr %frame.at
  %before = atomicrmw xchg ptr %slot, i64 $DISPATCHED seq_cst
  %asleep = icmp eq i64 %before, $ASLEEP
  br i1 %asleep, label %wake, label %leave
wake:
  %release = call ptr @pointer(ptr %slot, i64 $RELEASE)
  %park_lock = call ptr @pointer(ptr %slot, i64 $PARK_LOCK)
  call void %release(ptr %park_lock)
  br label %leave
leave:
  ret void
}

; Withdraws the kernel, or waits for the worker that took it. A long wait is spent asleep, in case that
; worker needs this core.
define internal void @join(ptr %slot, ptr %kernel, ptr %frame) {
entry:
  %outcome = cmpxchg ptr %slot, i64 $DISPATCHED, i64 $IDLE seq_cst seq_cst
  br label %poll
poll:
  %polls = phi i64 [0, %entry], [%again, %busy], [%again, %sleep]
  %state = load atomic i64, ptr %slot acquire, align 8
  %working = icmp eq i64 %state, $WORKING
  br i1 %working, label %busy, label %leave
busy:
  $PAUSE
  %again = add i64 %polls, 1
  %spins = icmp slt i64 %polls, $POLLS
  br i1 %spins, label %poll, label %sleep
sleep:
  %wait = call ptr @pointer(ptr %slot, i64 $SHORT_WAIT)
  %timer_lock = call ptr @pointer(ptr %slot, i64 $TIMER_LOCK)
  %status = call i32 %wait(ptr %timer_lock, i64 20, i32 0)
  br label %poll
leave:
  ret void
}

; The life of a worker.
define void @worker_main(ptr %slot) nounwind {
entry:
  br label %poll
poll:
  %polls = phi i64 [0, %entry], [%again, %idle], [0, %take], [0, %work], [0, %park], [0, %sleep]
  %state = load atomic i64, ptr %slot monotonic, align 8
  %dispatched = icmp eq i64 %state, $DISPATCHED
  br i1 %dispatched, label %take, label %idle
take:
  %taking = cmpxchg ptr %slot, i64 $DISPATCHED, i64 $WORKING seq_cst seq_cst
  %taken = extractvalue {i64, i1} %taking, 1
  br i1 %taken, label %work, label %poll
work:
  %kernel = call ptr @pointer(ptr %slot, i64 $KERNEL)
  %frame = call ptr @pointer(ptr %slot, i64 $FRAME)
  call void %kernel(ptr %frame)
  store atomic i64 $IDLE, ptr %slot release, align 8
  br label %poll
idle:
  $PAUSE
  %again = add i64 %polls, 1
  %spins = icmp slt i64 %polls, $POLLS
  br i1 %spins, label %poll, label %park
park:
  %retiring = cmpxchg ptr %slot, i64 $IDLE, i64 $ASLEEP seq_cst seq_cst
  %retired = extractvalue {i64, i1} %retiring, 1
  br i1 %retired, label %sleep, label %poll
sleep:
  %acquire = call ptr @pointer(ptr %slot, i64 $ACQUIRE)
  %park_lock = call ptr @pointer(ptr %slot, i64 $PARK_LOCK)
  %status = call i32 %acquire(ptr %park_lock, i64 -1, i32 0)
  br label %poll
}

; A kernel whose items are calls of NumPy's matmul loop. See `blas.py`.
define void @products(ptr %frame) nounwind {
entry:
  %next = call ptr @at(ptr %frame, i64 $NEXT)
  %items = call i64 @word(ptr %frame, i64 $ITEMS)
  %header = call ptr @at(ptr %frame, i64 $EXTENTS)
  %loop = load ptr, ptr %header
  %data = call ptr @pointer(ptr %header, i64 1)
  %mask = call i64 @word(ptr %header, i64 2)
  %high = call i64 @word(ptr %header, i64 3)
  %steps = call ptr @at(ptr %header, i64 4)
  %operands = alloca [3 x ptr]
  br label %claim
claim:
  %number = atomicrmw add ptr %next, i64 1 monotonic
  %exists = icmp slt i64 %number, %items
  br i1 %exists, label %multiply, label %leave
multiply:
  %skipped = mul i64 %number, 7
  %index = add i64 %skipped, 13
  %item = call ptr @at(ptr %header, i64 %index)
  %extents = call ptr @at(ptr %item, i64 3)
  %addresses = load [3 x ptr], ptr %item ; a copy, since the loop advances them
  store [3 x ptr] %addresses, ptr %operands
  call void %loop(ptr %operands, ptr %extents, ptr %steps, ptr %data)
  %checks = icmp ne i64 %mask, 0
  br i1 %checks, label %check, label %claim
check:
  %matrix = phi i64 [0, %multiply], [%following, %check]
  %out = call ptr @pointer(ptr %item, i64 2)
  %matrix.step = call i64 @word(ptr %steps, i64 2)
  %before = mul i64 %matrix, %matrix.step
  %offset = add i64 %before, %high
  %corner = getelementptr i8, ptr %out, i64 %offset
  %rows = call i64 @word(ptr %extents, i64 1)
  %row.step = call i64 @word(ptr %steps, i64 7)
  call void @scan(ptr %frame, ptr %corner, i64 %rows, i64 %row.step, i64 %mask)
  %columns = call i64 @word(ptr %extents, i64 3)
  %column.step = call i64 @word(ptr %steps, i64 8)
  call void @scan(ptr %frame, ptr %corner, i64 %columns, i64 %column.step, i64 %mask)
  %following = add i64 %matrix, 1
  %matrices = load i64, ptr %extents
  %more = icmp slt i64 %following, %matrices
  br i1 %more, label %check, label %claim
leave:
  ret void
}

; Abandons the launch if one of these 32-bit words has all the bits of the mask.
define internal void @scan(ptr %frame, ptr %first, i64 %count, i64 %step, i64 %mask) {
entry:
  %bits = trunc i64 %mask to i32
  br label %look
look:
  %index = phi i64 [0, %entry], [%following, %finite]
  %offset = mul i64 %index, %step
  %place = getelementptr i8, ptr %first, i64 %offset
  %value = load i32, ptr %place
  %exponent = and i32 %value, %bits
  %full = icmp eq i32 %exponent, %bits
  br i1 %full, label %abandon, label %finite
finite:
  %following = add i64 %index, 1
  %more = icmp slt i64 %following, %count
  br i1 %more, label %look, label %leave
abandon:
  %abandoned = call ptr @at(ptr %frame, i64 $ABANDONED)
  store atomic i64 1, ptr %abandoned monotonic, align 8
  br label %leave
leave:
  ret void
}

; (address, count, step, mask): stops if one of these 32-bit words has all the bits of the mask.
define i1 @check_exponents(ptr %arguments, i64 %threads) nounwind {
  %frame = alloca [$EXTENTS x i64]
  %abandoned = call ptr @at(ptr %frame, i64 $ABANDONED)
  store i64 0, ptr %abandoned
  %first = load ptr, ptr %arguments
  %count = call i64 @word(ptr %arguments, i64 1)
  %step = call i64 @word(ptr %arguments, i64 2)
  %mask = call i64 @word(ptr %arguments, i64 3)
  call void @scan(ptr %frame, ptr %first, i64 %count, i64 %step, i64 %mask)
  %found = load i64, ptr %abandoned
  %stops = icmp ne i64 %found, 0
  ret i1 %stops
}

; The same as a launch, but it stops if the kernel abandoned it.
define i1 @attempt(ptr %arguments, i64 %threads) nounwind {
  %stops = call i1 @launch(ptr %arguments, i64 %threads)
  %frame = call ptr @at(ptr %arguments, i64 3)
  %abandoned = call i64 @word(ptr %frame, i64 $ABANDONED)
  %failed = icmp ne i64 %abandoned, 0
  ret i1 %failed
}

; (loop, data, three addresses, three extents, strides ...): calls a loop of NumPy's. See `lapack.py`.
define i1 @apply(ptr %arguments, i64 %threads) nounwind {
  %operands = alloca [3 x ptr]
  %loop = load ptr, ptr %arguments
  %data = call ptr @pointer(ptr %arguments, i64 1)
  %given = call ptr @at(ptr %arguments, i64 2)
  %extents = call ptr @at(ptr %arguments, i64 5)
  %steps = call ptr @at(ptr %arguments, i64 8)
  %addresses = load [3 x ptr], ptr %given ; a copy, since the loop advances them
  store [3 x ptr] %addresses, ptr %operands
  call void %loop(ptr %operands, ptr %extents, ptr %steps, ptr %data)
  ret i1 false
}

; (address, count): stops if one of these doubles is not finite.
define i1 @check_finite(ptr %arguments, i64 %threads) nounwind {
entry:
  %first = load ptr, ptr %arguments
  %count = call i64 @word(ptr %arguments, i64 1)
  br label %test
test:
  %index = phi i64 [0, %entry], [%following, %look]
  %more = icmp slt i64 %index, %count
  br i1 %more, label %look, label %leave
look:
  %value = call i64 @word(ptr %first, i64 %index)
  %exponent = and i64 %value, u0x7FF0000000000000
  %full = icmp eq i64 %exponent, u0x7FF0000000000000
  %following = add i64 %index, 1
  br i1 %full, label %leave, label %test
leave:
  ret i1 %more
}
