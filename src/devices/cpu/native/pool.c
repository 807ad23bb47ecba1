// The resident thread pool, and raw memory. Compiled on first start and never unloaded.
//
// A run walks the steps of a program. The calling thread leads: it publishes one step at a time as
// a range of tickets, and every thread, the leader too, draws tickets until none are left. A step
// ends when its tickets are done, not when all threads arrive, so a late thread delays nobody.

#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

typedef void Kernel(const int64_t *arguments, char *const *buffers, int64_t first_tile,
                    int64_t end_tile, char *scratch);

// executable.ts writes these layouts.
typedef struct {
  Kernel *kernel;
  const int64_t *arguments;
  int64_t tiles;
  int64_t tiles_per_ticket;
} Step;

typedef struct {
  int64_t began, nanoseconds;
} Timing;

typedef struct {
  _Atomic int64_t yield;  // set from outside, to get the pool back soon
  const Step *step;       // the next one to run
  const Step *end;
  int64_t tickets_done;   // of that step
  Timing *timing;         // of that step, if the run is profiled
  char *buffers[];
} Run;

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
// The sanitizer watches only what comes from malloc.
#define FROM_MALLOC 1

int pool_is_sanitized(void) { return 1; }

void pool_fence(char *block, size_t size, size_t offset, size_t bytes) {
  __asan_poison_memory_region(block, size);
  __asan_unpoison_memory_region(block + offset, bytes);
}
#else
#define FROM_MALLOC 0

int pool_is_sanitized(void) { return 0; }
#endif

enum { HUGE_PAGE = 2 << 20, SPINS_PER_YIELD = 64, SLICE_NS = 10000000 };

// Waking a core can take most of a millisecond, so helpers wait this long for a loop's next step.
enum { LINGER_NS = 3000000 };

static struct {
  _Alignas(64) _Atomic int64_t drawn;
  _Atomic int64_t limit;
  int64_t first_ticket;
  const Run *run;
  _Alignas(64) _Atomic int64_t done;
  _Alignas(64) _Atomic int awake;
  _Atomic int leader_core;
  _Atomic int allowed;  // threads, the leader included
  _Atomic int helpers;
  pthread_mutex_t lock;
  pthread_cond_t wake;
  char *leader_scratch, *inline_scratch;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};

// Blocks are mapped, so that freeing one returns it to the system at once.
void *pool_allocate(size_t bytes) {
  if (FROM_MALLOC) return aligned_alloc(64, bytes);
  size_t slack = bytes < HUGE_PAGE ? 0 : HUGE_PAGE;
  char *mapped = mmap(0, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return 0;
  if (!slack) {
#ifdef MADV_NOHUGEPAGE
    // Neighbours would be merged into huge pages, which makes their unused parts resident.
    madvise(mapped, bytes, MADV_NOHUGEPAGE);
#endif
    return mapped;
  }
  size_t before = -(uintptr_t)mapped % HUGE_PAGE;
  if (before) munmap(mapped, before);
  munmap(mapped + before + bytes, slack - before);
#ifdef MADV_HUGEPAGE
  madvise(mapped + before, bytes, MADV_HUGEPAGE);
#endif
  return mapped + before;
}

void pool_free(void *block, size_t bytes) {
  if (FROM_MALLOC) free(block);
  else munmap(block, bytes);
}

void pool_discard(void *pages, size_t bytes) { madvise(pages, bytes, MADV_DONTNEED); }

// Writes the pages to a file, and maps that in their place. Returns 0, or -1 with nothing changed.
int pool_page_out(char *pages, size_t bytes, int file, int64_t offset) {
  for (size_t done = 0; done < bytes;) {
    ssize_t written = pwrite(file, pages + done, bytes - done, offset + done);
    if (written <= 0) return -1;
    done += written;
  }
  // The system can drop only the pages that have reached the disk.
  sync_file_range(file, offset, bytes, SYNC_FILE_RANGE_WRITE);
  return -(mmap(pages, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, offset) == MAP_FAILED);
}

// Puts memory back in the place of a file's pages. Returns 0, or -1 with nothing changed.
int pool_page_in(char *pages, size_t bytes, int keeps_values) {
  char *fresh = mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (fresh == MAP_FAILED) return -1;
  if (keeps_values) memcpy(fresh, pages, bytes);
  // A second view of the file, through which its blocks are given back.
  char *file = mremap(pages, 0, bytes, MREMAP_MAYMOVE);
  int failed = mremap(fresh, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, pages) == MAP_FAILED;
  if (failed) munmap(fresh, bytes);
  if (file == MAP_FAILED) return -failed;
  if (!failed) madvise(file, bytes, MADV_REMOVE);
  munmap(file, bytes);
  return -failed;
}

void pool_trim_heap(void) {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

int pool_page_bytes(void) { return sysconf(_SC_PAGESIZE); }

// Linux ends a process that uses AMX's registers without having asked.
int pool_permit_tiles(void) {
#if defined __linux__ && defined __x86_64__
  enum { ARCH_PRCTL = 158, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
  return syscall(ARCH_PRCTL, REQUEST_PERMISSION, TILE_DATA) == 0;
#else
  return 0;
#endif
}

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

// Yields now and then, since the thread that we wait for may need this core.
static void spin(unsigned *spins) {
  if (++*spins % SPINS_PER_YIELD == 0) sched_yield();
#ifdef __x86_64__
  else __builtin_ia32_pause();
#endif
}

static void run_ticket(const Run *run, int64_t ticket, char *scratch) {
  const Step *step = run->step;
  int64_t first = ticket * step->tiles_per_ticket, end = first + step->tiles_per_ticket;
  step->kernel(step->arguments, run->buffers, first, end < step->tiles ? end : step->tiles, scratch);
}

// Holding a ticket keeps the leader on this step, so the step is safe to read after the draw.
static int draw_and_run(char *scratch) {
  int64_t ticket = pool.drawn;
  while (ticket < pool.limit) {
    if (!atomic_compare_exchange_weak(&pool.drawn, &ticket, ticket + 1)) continue;
    run_ticket(pool.run, ticket - pool.first_ticket, scratch);
    pool.done++;
    return 1;
  }
  return 0;
}

static void note_core(void) {
  int core = sched_getcpu();
  if (pool.leader_core != core) pool.leader_core = core;
}

// Linux often wakes a helper on the leader's core, and takes tens of milliseconds to part them.
static void leave_core(int core) {
  cpu_set_t allowed, others;
  if (core < 0 || sched_getcpu() != core || sched_getaffinity(0, sizeof allowed, &allowed)) return;
  others = allowed;
  CPU_CLR(core, &others);
  if (!sched_setaffinity(0, sizeof others, &others)) sched_setaffinity(0, sizeof allowed, &allowed);
}

static void *help(void *scratch) {
  int rank = ++pool.helpers;
  for (unsigned spins = 0;;) {
    pthread_mutex_lock(&pool.lock);
    while (!pool.awake || rank >= pool.allowed) pthread_cond_wait(&pool.wake, &pool.lock);
    pthread_mutex_unlock(&pool.lock);
    for (int64_t needed = now(); rank < pool.allowed && now() - needed < LINGER_NS;) {
      if (pool.awake) leave_core(pool.leader_core);
      if (!draw_and_run(scratch)) spin(&spins);
      if (pool.awake) needed = now();
    }
  }
  return 0;
}

// Takes effect after each helper's present ticket.
void pool_allow(int threads) {
  pthread_mutex_lock(&pool.lock);
  pool.allowed = threads;
  pthread_mutex_unlock(&pool.lock);
  pthread_cond_broadcast(&pool.wake);
}

// Returns 0, or -1 if the system refused a thread or its scratch.
int pool_start(int threads, size_t scratch_bytes) {
  pool.allowed = threads;
  pool.leader_scratch = pool_allocate(scratch_bytes);
  pool.inline_scratch = pool_allocate(scratch_bytes);
  int failed = !pool.leader_scratch || !pool.inline_scratch;
  // Helpers inherit this mask, which leaves signals to Node's own threads.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  for (int i = 1; i < threads && !failed; i++) {
    pthread_t thread;
    char *scratch = pool_allocate(scratch_bytes);
    failed = !scratch || pthread_create(&thread, 0, help, scratch);
  }
  pthread_sigmask(SIG_SETMASK, &before, 0);
  return -failed;
}

static int64_t start_timing(const Run *run) { return run->timing ? now() : 0; }

static void end_timing(Run *run, int64_t began) {
  if (!run->timing) return;
  if (!run->timing->began) run->timing->began = began;
  run->timing->nanoseconds += now() - began;
}

static void next_step(Run *run) {
  run->step++;
  run->tickets_done = 0;
  if (run->timing) run->timing++;
}

// For cheap programs, on the event loop's thread. It may overlap pool_run.
void pool_run_inline(Run *run) {
  for (; run->step < run->end; next_step(run)) {
    int64_t began = start_timing(run);
    run->step->kernel(run->step->arguments, run->buffers, 0, run->step->tiles, pool.inline_scratch);
    end_timing(run, began);
  }
}

static int must_yield(const Run *run, int64_t started) {
  return run->yield && now() - started > SLICE_NS;
}

// Returns how many of the step's tickets are now done.
static int64_t share_step(Run *run, int64_t tickets, int64_t started) {
  note_core();
  pool.run = run;
  pool.first_ticket = pool.limit - run->tickets_done;
  int64_t limit = pool.first_ticket + tickets;
  pool.limit = limit;
  while (draw_and_run(pool.leader_scratch) && !must_yield(run, started)) {}
  int64_t undrawn = limit - atomic_exchange(&pool.drawn, limit);
  pool.done += undrawn;
  for (unsigned spins = 0; pool.done < limit;) spin(&spins);
  return tickets - undrawn;
}

// One call at a time. Returns 1 when the run is complete, or 0 when it yielded and can be resumed.
int pool_run(Run *run) {
  int64_t started = now();
  note_core();
  pthread_mutex_lock(&pool.lock);
  pool.awake = 1;
  pthread_mutex_unlock(&pool.lock);
  if (pool.allowed > 1) pthread_cond_broadcast(&pool.wake);
  while (run->step < run->end && !must_yield(run, started)) {
    int64_t tickets = (run->step->tiles + run->step->tiles_per_ticket - 1) / run->step->tiles_per_ticket;
    int64_t began = start_timing(run);
    if (tickets == 1) run_ticket(run, 0, pool.leader_scratch);
    run->tickets_done = tickets == 1 ? 1 : share_step(run, tickets, started);
    end_timing(run, began);
    if (run->tickets_done < tickets) break;
    next_step(run);
  }
  pool.awake = 0;
  return run->step == run->end;
}
