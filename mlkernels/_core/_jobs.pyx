"""The one parallel loop of the package: threads, scratch, Ctrl-C, progress and fork safety.

An OpenMP region ends when all its threads have arrived, which on a busy machine takes a time slice. So an
iterative algorithm holds one region open, with `together`. Its threads are a crew: the first posts jobs and
starts on them, and waits only for those of the others that have joined in.
"""

import operator
import os

from ._table import CPUS_AT_IMPORT
from .machine import cpu_quota

cimport openmp
from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport PyObject
from cython cimport final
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
    static thread_local void* mlk_crew;
    static void mlk_relax() {
    #ifdef __x86_64__
        __builtin_ia32_pause();
    #endif
    }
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
    void* own_crew "mlk_crew"  # the one that this thread leads
    void relax "mlk_relax"()
    void nap "mlk_nap"()
    void make_fork_safe "mlk_make_fork_safe"()
    void yield_core "std::this_thread::yield"()


cdef double POLL_SECONDS = 0.1
# A waiting thread spins, then offers its core to other processes, and at last sleeps.
cdef double SPIN_SECONDS = 20e-6, YIELD_SECONDS = 0.005
# Waking a thread takes some microseconds, so it is given no less work than this.
cdef double NANOSECONDS_PER_THREAD = 15_000

make_fork_safe()
cdef int cpus_at_import = CPUS_AT_IMPORT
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
        self.stopping.store(False)
        self.next_poll = openmp.omp_get_wtime() + POLL_SECONDS
        with nogil:
            self.perform(n_tasks, threads, scratch_bytes)
        return self.check()

    cdef void perform(self, Size n_tasks, int threads, Size scratch_bytes) noexcept nogil:
        """`run` without the GIL. Once the job has stopped it does nothing, and `check` says why."""
        cdef Crew* crew = <Crew*>own_crew
        cdef int thread
        if crew != NULL:
            threads = min(threads, crew.threads if crew.job.load() == 0 else 1)
        threads, scratch_bytes = max(1, min(threads, n_tasks)), round_up(scratch_bytes, 64)
        cdef void* room = malloc(threads * (scratch_bytes + 64) + 64)
        if room == NULL:
            self.fail_to_allocate()
            return
        self.thread_room, self.thread_bytes = (<uintptr_t>room + 63) & ~<uintptr_t>63, scratch_bytes
        self.n_tasks, self.threads = n_tasks, threads
        for thread in range(threads):
            self.queue_of(thread).store(n_tasks * thread // threads)
        self.tasks_done.store(0)
        if threads == 1:
            self.work(0)
        elif crew == NULL:
            gather_crew(self)
        else:
            self.lead()
        free(room)

    cdef int check(self) except -1:
        if self.error is not None:
            raise self.error
        if self.out_of_memory.load():
            raise MemoryError("out of memory for the results, or the room to work them out")
        return PyErr_CheckSignals()  # a native loop over short jobs would otherwise never look

    cdef void lead(self) noexcept nogil:
        cdef Crew* crew = <Crew*>own_crew
        cdef Worker worker = Worker(0, measuring_arena())
        crew.job.store(<uintptr_t><PyObject*>self)
        crew.posted.fetch_add(1)
        self.work(0)
        crew.job.store(0)
        cdef double since = openmp.omp_get_wtime()
        while crew.at_work.load():
            self.stopped(&worker)  # only this thread sees signals
            idle(since)

    cdef atomic[Size]* queue_of(self, int thread) noexcept nogil:
        return <atomic[Size]*>(self.thread_room + self.threads * self.thread_bytes + 64 * thread)

    cdef void work(self, int thread) noexcept nogil:
        """Does this thread's share, whose data may still be in its cache from the last job, then helps the others."""
        cdef Size index
        cdef int turn, owner
        cdef Worker worker = Worker(thread, Arena(self.thread_room + thread * self.thread_bytes, 0))
        for turn in range(self.threads if thread < self.threads else 0):
            owner = (thread + turn) % self.threads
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


cdef struct Crew:
    int threads
    atomic[uintptr_t] job  # or 0 between jobs
    atomic[Size] posted  # counts the jobs, and is negative once there will be no more
    atomic[int] at_work


cdef void idle(double since) noexcept nogil:
    cdef double waited = openmp.omp_get_wtime() - since
    if waited < SPIN_SECONDS:
        relax()
    elif waited < YIELD_SECONDS:
        yield_core()
    else:
        nap()


cdef void gather_crew(Job first) noexcept nogil:
    """Opens a region, in which this thread leads the first job."""
    cdef Crew crew
    cdef fenv_t callers_mode
    crew.threads = first.threads
    crew.job.store(0)
    crew.posted.store(0)
    crew.at_work.store(0)
    fegetenv(&callers_mode)
    with parallel(num_threads=first.threads):
        if threadid() == 0:
            lead_crew(&crew, first)
        else:
            follow(&crew, threadid(), &callers_mode)


cdef void lead_crew(Crew* crew, Job first) noexcept nogil:
    global own_crew
    own_crew = crew
    first.lead()
    own_crew = NULL
    crew.posted.store(-1)


cdef void follow(Crew* crew, int thread, const fenv_t* leaders_mode) noexcept nogil:
    cdef fenv_t own_mode
    cdef Size seen = 0
    cdef uintptr_t job
    cdef double since
    # In the leader's flush-to-zero mode, so that it cannot matter who runs a task.
    fegetenv(&own_mode)
    fesetenv(leaders_mode)
    while seen >= 0:
        since = openmp.omp_get_wtime()
        while crew.posted.load() == seen:
            idle(since)
        seen = crew.posted.load()
        crew.at_work.fetch_add(1)  # first, so that a job which is still posted cannot end under this thread
        job = crew.job.load()
        if job:
            (<Job><PyObject*>job).work(thread)
        crew.at_work.fetch_sub(1)
    fesetenv(&own_mode)


cdef class Calling(Job):
    cdef object function, results

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        with gil:
            try:
                self.results[index] = self.function(index)
            except BaseException as error:
                self.error = error
                self.stop()


@final
cdef class Leading(Calling):
    cdef void lead(self) noexcept nogil:
        self.task(0, NULL)


def together(int threads, function):
    """Calls a function, all of whose jobs share one crew of this many threads."""
    if threads < 2 or own_crew != NULL:
        return function()
    cdef Leading job = Leading.__new__(Leading)
    job.function, job.results, job.threads = lambda _: function(), [None], threads
    with nogil:
        gather_crew(job)
    job.check()
    return job.results[0]


def parallel_map(function, Size count, int threads):
    """[function(0), function(1), ...], for a function that spends its time without the GIL."""
    cdef Calling job = Calling.__new__(Calling)
    job.function, job.results = function, [None] * count
    job.run(count, threads)
    return job.results
