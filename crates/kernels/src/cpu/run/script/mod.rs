//! Instructions so small that setting up their loops would take longer than their arithmetic.
//! Each is written out as lines that make one vector of results, and one loop runs them all.

mod write;

use std::ops::Range;

use super::{Memory, Run};
use crate::cpu::expression::evaluate;
use crate::program::Formula;
use crate::simd::{Element, Entry, MAX_LANES, Order, Routine, Vector};

/// Where numbers start.
#[derive(Clone, Copy)]
struct Spot {
    memory: u32,
    offset: u32,
}

/// A vector to load.
#[derive(Clone, Copy)]
struct Pick {
    from: Spot,
    order: Order,
}

/// What a line adds to its first source.
#[derive(Clone, Copy)]
enum Sum {
    /// This many picks.
    Terms(u32),
    /// The products of this many pairs of picks.
    Products(u32),
    /// In each lane, the dot product of `depth` numbers from one pick's start with as many from
    /// the next one's, which moves on by `pitch` from lane to lane.
    Dots { depth: u32, pitch: u32 },
}

/// Stores `formula(first + sum, others)`. It takes its picks in that order.
struct Line {
    has_first: bool,
    sum: Sum,
    others: u8,
    formula: Formula,
    to: Spot,
    count: u8,
}

/// Instructions that follow one another.
pub(super) struct Script<T> {
    lines: Vec<Line>,
    picks: Vec<Pick>,
    /// The place of the first among the program's instructions.
    first_number: usize,
    /// The lines of each, and its first pick.
    instructions: Vec<(Range<usize>, usize)>,
    entry: Entry<Passage<T>>,
}

/// Some lines of a script.
struct Passage<T> {
    lines: *const [Line],
    picks: *const Pick,
    memories: *const Memory<T>,
}

impl<T: Element> Script<T> {
    pub fn new(first_number: usize) -> Self {
        let entry = <Perform as Routine<T>>::entry();
        Self { lines: Vec::new(), picks: Vec::new(), first_number, instructions: Vec::new(), entry }
    }

    /// # Safety
    /// The script is of this run's program.
    #[inline(always)]
    pub unsafe fn run(&self, run: &Run<'_, T>) {
        let perform = |lines: &[Line], first_pick: usize| {
            let picks = self.picks.as_ptr().wrapping_add(first_pick);
            // SAFETY: the lines touch what their checked instructions do, and what lies between.
            unsafe { (self.entry)(&Passage { lines, picks, memories: run.memories.as_ptr() }) }
        };
        if run.nanoseconds.is_empty() {
            return perform(&self.lines, 0);
        }
        for (number, (lines, first_pick)) in (self.first_number..).zip(&self.instructions) {
            run.timed(number, || perform(&self.lines[lines.clone()], *first_pick));
        }
    }
}

/// Reads the picks of a passage in order.
struct Reader<T> {
    next: *const Pick,
    memories: *const Memory<T>,
}

impl<T> Reader<T> {
    #[inline(always)]
    unsafe fn address(&self, spot: Spot) -> *mut T {
        // SAFETY: the caller vouches for the memory, and for the spot inside it.
        unsafe { (*self.memories.add(spot.memory as usize)).start.add(spot.offset as usize) }
    }

    #[inline(always)]
    unsafe fn start(&mut self) -> *const T {
        // SAFETY: the caller vouches for one more pick.
        unsafe {
            self.next = self.next.add(1);
            self.address((*self.next.sub(1)).from)
        }
    }

    #[inline(always)]
    unsafe fn vector<V: Vector<Element = T>>(&mut self) -> V {
        // SAFETY: as above.
        unsafe { (*self.next).order.load(self.start()) }
    }
}

struct Perform;

impl<T: Element> Routine<T> for Perform {
    type Args = Passage<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(&Passage { lines, picks, memories }: &Passage<T>) {
        let reader = &mut Reader { next: picks, memories };
        // SAFETY: each line takes the picks that were written for it.
        unsafe {
            for line in &*lines {
                let mut first = if line.has_first { reader.vector() } else { V::splat(T::zero()) };
                match line.sum {
                    Sum::Terms(count) => {
                        for _ in 0..count {
                            first = first + reader.vector();
                        }
                    }
                    Sum::Products(count) => {
                        for _ in 0..count {
                            first = reader.vector::<V>().mul_add(reader.vector(), first);
                        }
                    }
                    Sum::Dots { depth, pitch } => {
                        let (a, b, count) = (reader.start(), reader.start(), line.count.into());
                        first = first + dots(a, b, [count, depth as usize], pitch as usize);
                    }
                }
                let second = if line.others > 0 { reader.vector() } else { first };
                let third = if line.others > 1 { reader.vector() } else { second };
                let result = evaluate(line.formula, [first, second, third]);
                result.store_first(reader.address(line.to), line.count.into());
            }
        }
    }
}

/// The dot product of `a` with each of at most a vector of rows.
#[inline(always)]
unsafe fn dots<V: Vector>(
    a: *const V::Element,
    b: *const V::Element,
    [rows, depth]: [usize; 2],
    pitch: usize,
) -> V {
    // SAFETY: the caller vouches for `depth` numbers of `a` and of each row. Spare rows repeat the last.
    unsafe {
        let mut results = [[num_traits::zero(); 4]; MAX_LANES / 4];
        for (four, results) in results.iter_mut().enumerate().take(V::LANES.div_ceil(4)) {
            if 4 * four >= rows {
                break;
            }
            let starts = [0, 1, 2, 3].map(|i| b.add((4 * four + i).min(rows - 1) * pitch));
            let (mut sums, mut k) = ([V::splat(num_traits::zero()); 4], 0);
            while k < depth {
                let count = V::LANES.min(depth - k);
                let left = V::load_first(a.add(k), count);
                for (sum, start) in sums.iter_mut().zip(starts) {
                    *sum = left.mul_add(V::load_first(start.add(k), count), *sum);
                }
                k += V::LANES;
            }
            *results = V::lane_sums(sums);
        }
        V::load(results.as_ptr().cast())
    }
}
