//! Wins back cache lines that other cores have read, a few at a time while this one computes.
//!
//! Writing such a line takes five times as long as reading it did. Asking early hides that, but a
//! core has room for only a few dozen requests and drops the rest, so they must be paced.

use std::cell::Cell;
use std::ops::Range;

use crate::simd::prefetch_to_write;

const LINE: usize = 64;
/// The work behind which one line arrives from a distant core.
const CYCLES_PER_LINE: usize = 32;
/// The most lines to ask for at once.
const BURST: usize = 48;
/// The most ranges that can wait. Further ones are forgotten, as any hint may be.
const ROOM: usize = 32;

/// The cycles from one call of [`advance`] to the next that suit it best.
pub(super) const PERIOD: usize = CYCLES_PER_LINE * BURST / 2;

struct Queue {
    /// Each range's next address and its end.
    ranges: [Cell<[usize; 2]>; ROOM],
    done: Cell<usize>,
    posted: Cell<usize>,
}

thread_local! {
    static QUEUE: Queue = const {
        Queue { ranges: [const { Cell::new([0; 2]) }; ROOM], done: Cell::new(0), posted: Cell::new(0) }
    };
}

/// The work behind which `len` numbers can be won back.
pub(super) fn cycles<T>(len: usize) -> usize {
    (len * size_of::<T>()).div_ceil(LINE) * CYCLES_PER_LINE
}

/// Says that this thread will write `part` of the numbers at `start`, which need not be valid.
pub(super) fn post<T>(start: *const T, part: Range<usize>) {
    QUEUE.with(|Queue { ranges, posted, .. }| {
        if let Some(range) = ranges.get(posted.get()).filter(|_| !part.is_empty()) {
            range.set([part.start, part.end].map(|i| start.wrapping_add(i).addr()));
            posted.set(posted.get() + 1);
        }
    });
}

/// Drops whatever has not been asked for yet.
pub(super) fn forget() {
    QUEUE.with(|queue| (queue.done.set(0), queue.posted.set(0)));
}

#[inline(always)]
pub(super) fn is_pending() -> bool {
    QUEUE.with(|queue| queue.done < queue.posted)
}

/// Asks for as many lines as can arrive during the next `cycles` of work.
pub(super) fn advance(cycles: usize) {
    QUEUE.with(|Queue { ranges, done, posted }| {
        let mut bytes = cycles.div_ceil(CYCLES_PER_LINE).min(BURST) * LINE;
        while done < posted && bytes > 0 {
            let [next, end] = ranges[done.get()].get();
            let taken = bytes.min((end - next).next_multiple_of(LINE));
            for address in (next..next + taken).step_by(LINE) {
                prefetch_to_write(std::ptr::without_provenance::<u8>(address));
            }
            ranges[done.get()].set([next + taken, end]);
            done.set(done.get() + usize::from(next + taken >= end));
            bytes -= taken;
        }
    });
}
