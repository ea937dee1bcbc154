//! Finds out whether threads pay in a loop of short steps, by trying it the other way now and then.
//!
//! What a fork costs depends on how far apart the cores are and on what else they do, and either
//! can change during a run. The choice never changes a result.

use std::marker::PhantomData;
use std::time::{Duration, Instant};

use super::{ALONE, HAS_FORKED};

/// The steps before the first trial. The pause grows fourfold with each that confirms the choice.
const FIRST_PAUSE: u32 = 32;
const MAX_GROWTH: u32 = 3;
/// How many steps each way are timed.
const LAPS: usize = 8;
/// After a switch, helpers need this long to wake, and data two steps to settle in the caches.
const SETTLING: Duration = Duration::from_micros(200);
/// Threads pay in any step that is longer than this.
const SHORT: Duration = Duration::from_millis(1);

/// Chooses between one thread and all of them for the steps of a loop.
#[derive(Default)]
pub struct Trial {
    alone: bool,
    /// The steps since the last trial.
    steps: u32,
    /// How many trials in a row have confirmed the choice.
    confirmed: u32,
    last_start: Option<Instant>,
    /// From one start to the next, so that all that a fork costs the caller counts.
    laps: [Duration; LAPS],
    timed: usize,
    /// Since the switch: when it was, and the usual lap before it.
    switched: Option<(Instant, Duration)>,
}

impl Trial {
    /// Marks the start of a step.
    #[inline]
    pub fn start_step(&mut self) {
        self.steps += 1;
        if self.steps > FIRST_PAUSE << (2 * self.confirmed) {
            self.take_lap();
        }
    }

    /// Keeps this thread's kernels to the chosen threads until the result is dropped.
    #[inline]
    pub fn apply(&self) -> impl Drop + use<> {
        Restore(ALONE.replace(ALONE.get() || self.alone), PhantomData)
    }

    #[inline(never)]
    fn take_lap(&mut self) {
        if !HAS_FORKED.get() {
            return self.end(false, true);
        }
        let now = Instant::now();
        let Some(start) = self.last_start.replace(now) else { return };
        if self.switched.is_some_and(|(when, usual)| start - when < SETTLING.max(2 * usual)) {
            return;
        }
        self.laps[self.timed] = now - start;
        self.timed = (self.timed + 1) % LAPS;
        if self.timed > 0 {
            return;
        }
        // The slowest laps are most likely interruptions.
        self.laps.sort_unstable();
        let usual = self.laps[..LAPS - 2].iter().sum::<Duration>() / (LAPS - 2) as u32;
        match self.switched {
            None if usual > SHORT && !self.alone => self.end(false, true),
            None => (self.alone, self.switched) = (!self.alone, Some((now, usual))),
            Some((_, before)) if usual < before => self.end(self.alone, false),
            Some(_) => self.end(!self.alone, true),
        }
    }

    fn end(&mut self, alone: bool, is_confirmed: bool) {
        let confirmed = if is_confirmed { MAX_GROWTH.min(self.confirmed + 1) } else { 0 };
        *self = Self { alone, confirmed, ..Self::default() };
    }
}

/// Must be dropped on the thread that made it.
struct Restore(bool, PhantomData<*const ()>);

impl Drop for Restore {
    #[inline]
    fn drop(&mut self) {
        ALONE.set(self.0);
    }
}
