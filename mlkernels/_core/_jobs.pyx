"""The one parallel loop of the package: threads, scratch, Ctrl-C, progress and fork safety."""

import operator
import os

from .machine import cpu_quota

cimport openmp
from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport parallel, threadid
from libc.stdlib cimport free, malloc


cdef extern from "<fenv.h>" nogil:
    ctypedef struct fenv_t:
        pass
    int fegetenv(fenv_t*)
    int fesetenv(const fenv_t*)


cdef extern from * nogil:
    """
    #include <chrono>
    #include <thread>
    static void mlk_nap() { std::this_thread::sleep_for(std::chrono::microseconds(100)); }

    // Workers do not survive a fork, and a child that counts on them hangs. Dismissed before it,
    // they are started afresh on both sides.
    #ifdef _WIN32
    static void mlk_make_fork_safe() {}
    #else
    #include <pthread.h>
    static void mlk_make_fork_safe() {
        pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
    }
    #endif
    """
    void nap "mlk_nap"()
    void make_fork_safe "mlk_make_fork_safe"()
    void yield_core "std::this_thread::yield"()


cdef double POLL_SECONDS = 0.1
cdef double SPIN_SECONDS = 0.005
# Waking a thread takes some microseconds, so it is given no less work than this.
cdef double NANOSECONDS_PER_THREAD = 15_000

make_fork_safe()
cdef int cpus_at_import = openmp.omp_get_num_procs()
cdef int quota = 0 if "OMP_NUM_THREADS" in os.environ else cpu_quota() or cpus_at_import


cpdef int default_threads() except -1:
    """OpenMP's limit for this thread. Unless someone has set it, affinity and the CPU quota cap it."""
    cdef int limit = openmp.omp_get_max_threads()
    if quota and limit == cpus_at_import:
        return min(limit, quota, openmp.omp_get_num_procs())
    return limit


cpdef int threads_for(double nanoseconds, object n_jobs) except -1:
    """How many threads suit this much serial work. A negative n_jobs counts back from the default."""
    cdef double useful = nanoseconds / NANOSECONDS_PER_THREAD, cap = -1
    if n_jobs is not None:
        if not hasattr(n_jobs, "__index__"):
            raise TypeError(f"n_jobs must be an integer or None, not {n_jobs!r}")
        cap = operator.index(n_jobs)
        if cap == 0:
            raise ValueError("n_jobs must be positive, negative or None, not 0")
    if useful < 2:
        return 1
    cdef int threads = default_threads()
    return <int>max(1, min(useful, threads, cap if cap > 0 else threads + 1 + cap))


cdef class Job:
    """Independent tasks, which threads share out as they go. Subclasses define `task`, and call `run`.

    What a task computes must not depend on its thread. One that may take longer than a tenth of a
    second calls `stopped` as it goes, and returns if that is true.
    """

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        pass

    cdef int run(self, Size n_tasks, int threads, Size scratch_bytes=0) except -1:
        cdef fenv_t callers_mode
        cdef int thread
        threads = max(1, min(threads, n_tasks))
        scratch_bytes = round_up(scratch_bytes, 64)
        cdef void* scratch = malloc(threads * (scratch_bytes + 64) + 64)
        if scratch == NULL:
            raise MemoryError(f"out of memory for {threads} x {scratch_bytes:,} bytes of scratch")
        cdef uintptr_t start = (<uintptr_t>scratch + 63) & ~<uintptr_t>63

        self.n_tasks, self.threads, self.queues = n_tasks, threads, <char*>start + threads * scratch_bytes
        for thread in range(threads):
            self.queue_of(thread).store(n_tasks * thread // threads)
        self.tasks_done.store(0)
        self.stopping.store(False)
        self.next_poll = openmp.omp_get_wtime() + POLL_SECONDS
        with nogil:
            if threads == 1:
                self.work(Worker(0, Arena(start, 0)))
            else:
                fegetenv(&callers_mode)
                with parallel(num_threads=threads):
                    join(self, Worker(threadid(), Arena(start + threadid() * scratch_bytes, 0)), &callers_mode)
            free(scratch)

        if self.error is not None:
            raise self.error
        if self.out_of_memory.load():
            raise MemoryError("out of memory for the results")
        return PyErr_CheckSignals()  # a native loop over short jobs would otherwise never look

    cdef atomic[Size]* queue_of(self, int thread) noexcept nogil:
        return <atomic[Size]*>(self.queues + 64 * thread)

    cdef void work(self, Worker worker) noexcept nogil:
        """Does this thread's share, whose data may still be in its cache from the last job, then helps the others."""
        cdef Size index
        cdef int turn, owner
        for turn in range(self.threads):
            owner = (worker.thread + turn) % self.threads
            index = self.queue_of(owner).fetch_add(1)
            while index < self.n_tasks * (owner + 1) // self.threads and not self.stopped(&worker):
                worker.scratch.used = 0
                self.task(index, &worker)
                self.tasks_done.fetch_add(1)
                index = self.queue_of(owner).fetch_add(1)

    cdef bint stopped(self, Worker* worker) noexcept nogil:
        if worker.thread == 0 and openmp.omp_get_wtime() > self.next_poll:
            with gil:
                self.poll()
        return self.stopping.load()

    cdef void poll(self) noexcept:
        try:
            PyErr_CheckSignals()
            if self.progress is not None and not self.stopping.load():
                self.progress(self.tasks_done.load() / <double>self.n_tasks)
        except BaseException as error:
            self.error = error
            self.stop()
        self.next_poll = openmp.omp_get_wtime() + POLL_SECONDS

    cdef void stop(self) noexcept nogil:
        self.stopping.store(True)

    cdef void fail_to_allocate(self) noexcept nogil:
        self.out_of_memory.store(True)
        self.stop()


cdef void join(Job job, Worker worker, const fenv_t* callers_mode) noexcept nogil:
    """One thread's part in a parallel job."""
    cdef fenv_t own_mode
    cdef double idle_since
    if worker.thread != 0:
        # Workers borrow the caller's flush-to-zero mode, so that it cannot matter who runs a task.
        fegetenv(&own_mode)
        fesetenv(callers_mode)
        job.work(worker)
        fesetenv(&own_mode)
        return

    job.work(worker)
    # Only this thread sees signals, so it keeps watch while the others finish.
    idle_since = openmp.omp_get_wtime()
    while job.tasks_done.load() < job.n_tasks and not job.stopped(&worker):
        if openmp.omp_get_wtime() - idle_since > SPIN_SECONDS:
            nap()
        else:
            yield_core()
