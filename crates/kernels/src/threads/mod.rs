//! Fork and join on rayon's threads, cheap enough to do several times in a short step.
//!
//! Waking a rayon worker costs microseconds. So a worker that has helped once stays for a moment
//! and watches for the next fork. The caller works too and takes over whatever nobody has begun,
//! so a helper that is late, asleep or pushed off its core costs nothing.
//!
//! The number of threads is that of the current rayon pool: set `RAYON_NUM_THREADS`, or use
//! [`with_threads`].

mod trial;

use std::any::Any;
use std::cell::{Cell, LazyCell};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

pub use trial::Trial;

use crate::simd::prefetch;

/// How long an idle helper watches before it goes back to rayon.
const LINGER: Duration = Duration::from_micros(300);
/// How long a busy helper stays, so that the pool's other users get their turn.
const SHIFT: Duration = Duration::from_millis(100);
/// Spins between offers of the core to another thread.
const SPINS: u32 = 200;

type Job<'a> = &'a (dyn Fn(usize) + Sync);

/// One thread's share of a fork. The same share goes to the same thread each time, which keeps
/// its data in that core's cache.
#[derive(Default)]
#[repr(align(128))]
struct Seat {
    /// The next task in the low half and the end in the high half.
    tasks: AtomicU64,
    job: AtomicPtr<Job<'static>>,
    unfinished: AtomicUsize,
    staffed: AtomicBool,
}

fn any_left(tasks: u64) -> bool {
    tasks as u32 != (tasks >> 32) as u32
}

impl Seat {
    fn has_tasks(&self) -> bool {
        any_left(self.tasks.load(Relaxed))
    }

    fn claim(&self) -> Option<usize> {
        let take = |tasks: u64| any_left(tasks).then_some(tasks + 1);
        self.tasks.try_update(AcqRel, Relaxed, take).ok().map(|tasks| tasks as u32 as usize)
    }
}

/// The seats of one calling thread, which sits in the first.
struct Crew {
    seats: Box<[Seat]>,
    panicked: AtomicBool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

thread_local! {
    static CREW: LazyCell<Arc<Crew>> = LazyCell::new(|| Arc::new(Crew {
        seats: (0..rayon::current_num_threads()).map(|_| Seat::default()).collect(),
        panicked: AtomicBool::new(false),
        panic: Mutex::new(None),
    }));
    /// Set inside a task, and where a [`Trial`] has found that forks do not pay.
    static ALONE: Cell<bool> = const { Cell::new(false) };
    /// How often a fork has had to do without a sleeping thread.
    static MISSED: Cell<u32> = const { Cell::new(0) };
    static HAS_FORKED: Cell<bool> = const { Cell::new(false) };
}

impl Crew {
    /// Runs the tasks left at `seat` and says whether there were any.
    fn drain(&self, seat: &Seat) -> bool {
        let mut worked = false;
        if seat.has_tasks() {
            // The job and what it borrows lie on the caller's stack, and would arrive line by line.
            let job = seat.job.load(Relaxed).cast::<u8>();
            (0..12).for_each(|line| prefetch(job.wrapping_add(64 * line)));
        }
        while let Some(task) = seat.claim() {
            // SAFETY: `fork` stores the job before the tasks and does not return until every
            // claimed task has finished, so the job is alive until the count below drops.
            let job = unsafe { *seat.job.load(Relaxed) };
            ALONE.set(true);
            if let Err(payload) = catch_unwind(AssertUnwindSafe(|| job(task))) {
                *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(payload);
                self.panicked.store(true, Relaxed);
            }
            ALONE.set(false);
            seat.unfinished.fetch_sub(1, Release);
            worked = true;
        }
        worked
    }

    fn tasks_for(&self, cycles: usize) -> usize {
        let awake =
            1 + self.seats[1..].iter().take_while(|seat| seat.staffed.load(Relaxed)).count();
        let wanted = (cycles / CYCLES_PER_TASK).min(self.seats.len());
        if wanted > awake {
            // Work that is too small to wake a thread adds up to a reason for it.
            MISSED.set((MISSED.get() + 1) % MISSES_TO_WAKE);
            let one_more = awake + usize::from(MISSED.get() == 0);
            return (cycles / CYCLES_TO_WAKE).clamp(one_more, wanted);
        }
        wanted
    }

    fn help(&self, own: usize) {
        let arrival = Instant::now();
        let mut last_work = arrival;
        while last_work.elapsed() < LINGER && last_work - arrival < SHIFT {
            for _ in 0..SPINS {
                if self.drain(&self.seats[own]) {
                    for step in 1..self.seats.len() {
                        self.drain(&self.seats[(own + step) % self.seats.len()]);
                    }
                    last_work = Instant::now();
                }
                std::hint::spin_loop();
            }
            std::thread::yield_now();
        }
        self.seats[own].staffed.store(false, Relaxed);
    }

    fn fork(self: &Arc<Self>, tasks: usize, job: Job<'_>) {
        let seats = &self.seats[..self.seats.len().min(tasks)];
        for (number, seat) in seats.iter().enumerate().rev() {
            let Range { start, end } = share(tasks, seats.len(), number);
            seat.job.store((&raw const job).cast_mut().cast(), Relaxed);
            seat.unfinished.store(end - start, Relaxed);
            seat.tasks.store((end as u64) << 32 | start as u64, Release);
            if number > 0 && !seat.staffed.load(Relaxed) {
                seat.staffed.store(true, Relaxed);
                let crew = Arc::clone(self);
                rayon::spawn(move || crew.help(number));
            }
        }
        for seat in seats {
            self.drain(seat);
        }
        let mut spins = 0_u32;
        while seats.iter().any(|seat| seat.unfinished.load(Acquire) > 0) {
            spins = spins.wrapping_add(1);
            if spins.is_multiple_of(SPINS) {
                std::thread::yield_now()
            } else {
                std::hint::spin_loop()
            }
        }
        if self.panicked.swap(false, Relaxed) {
            let payload = self.panic.lock().unwrap_or_else(PoisonError::into_inner).take();
            resume_unwind(payload.expect("the flag is set after the payload"));
        }
    }
}

/// How many threads a fork from here would use. Inside a task it is one.
pub fn available() -> usize {
    if ALONE.get() { 1 } else { CREW.with(|crew| crew.seats.len()) }
}

/// Runs `job(0)` to `job(tasks - 1)`, in parallel if there are threads for it.
pub fn for_each(tasks: usize, job: &(dyn Fn(usize) + Sync)) {
    if tasks < 2 || tasks > u32::MAX as usize || available() < 2 {
        (0..tasks).for_each(job);
    } else {
        HAS_FORKED.set(true);
        CREW.with(|crew| crew.fork(tasks, job));
    }
}

/// Runs `work` with kernels limited to `threads` threads.
///
/// # Panics
/// If the system refuses to start them.
pub fn with_threads<R: Send>(threads: usize, work: impl FnOnce() -> R + Send) -> R {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    pool.unwrap_or_else(|error| panic!("cannot start {threads} threads: {error}")).install(work)
}

/// Part `number` of `0..len` cut into `parts` nearly equal parts.
pub(crate) fn share(len: usize, parts: usize, number: usize) -> Range<usize> {
    let start = |number: usize| (number as u64 * len as u64 / parts as u64) as usize;
    start(number)..start(number + 1)
}

/// Processor cycles of work that make one more thread worth its fork and its cache misses.
pub(crate) const CYCLES_PER_TASK: usize = 3_000;
/// The same if that thread must be woken first.
const CYCLES_TO_WAKE: usize = 4 * CYCLES_PER_TASK;
/// Or the number of smaller forks that would have used it.
const MISSES_TO_WAKE: u32 = 8;

/// What a pass over `len` weights counts for, whether it merges their gradient, checks that or
/// updates them. All three must be cut alike, or the numbers cross between cores.
#[inline]
pub(crate) fn pass_cycles<T>(len: usize) -> usize {
    len * size_of::<T>() / 8
}

/// The most tasks that such a pass is cut into.
#[inline]
pub(crate) fn tasks_for_pass<T>(len: usize) -> usize {
    (pass_cycles::<T>(len) / CYCLES_PER_TASK).max(1)
}

/// How many tasks to cut `cycles` of work into.
#[inline]
pub(crate) fn tasks_for(cycles: usize) -> usize {
    if cycles < 2 * CYCLES_PER_TASK || ALONE.get() {
        1
    } else {
        CREW.with(|crew| crew.tasks_for(cycles))
    }
}

/// Calls `job` on parts of `0..len` that start at multiples of `unit`. For work whose result does
/// not depend on where it is cut.
#[inline(always)]
pub(crate) fn split(len: usize, unit: usize, cycles: usize, job: impl Fn(Range<usize>) + Sync) {
    match tasks_for(cycles) {
        ..2 => job(0..len),
        tasks => split_among(tasks, len, unit, job),
    }
}

#[inline(never)]
fn split_among(tasks: usize, len: usize, unit: usize, job: impl Fn(Range<usize>) + Sync) {
    let units = len.div_ceil(unit);
    let tasks = tasks.min(units);
    for_each(tasks, &|task| {
        let part = share(units, tasks, task);
        job(part.start * unit..len.min(part.end * unit));
    });
}
