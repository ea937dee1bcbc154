//! Instructions so small that setting up their loops would take longer than their arithmetic.
//! Each is written out as lines that make one vector of results, and one loop runs them all.

mod dots;
mod write;

use std::ops::Range;

use dots::Dots;

use super::{Memory, Run};
use crate::cpu::expression::evaluate;
use crate::program::Formula;
use crate::simd::{Element, Entry, Order, Routine, Vector};

/// Numbers that lie together, and are no more than a vector holds.
#[derive(Clone, Copy)]
struct Stretch {
    memory: u32,
    offset: u32,
    len: u16,
    /// How many lines back they were made, or zero unless that is one of the `RECENT`.
    age: u16,
}

/// How many results stay in registers, which are far quicker to read than a fresh store.
const RECENT: usize = 3;

/// What a line adds to its first source. To pick is to load a stretch and put it in an order.
#[derive(Clone, Copy)]
enum Sum {
    Nothing,
    /// From each of `loads` stretches, `each` terms in orders of their own.
    Terms {
        loads: u32,
        each: u32,
    },
    /// The same with the products of pairs.
    Products {
        loads: u32,
        each: u32,
    },
    /// In each lane, the dot product of `depth` numbers from one stretch's start with as many from
    /// the next one's, which moves on by `pitch` from lane to lane. Two more stretches hold the last
    /// two vectors of the first, which are likely to be recent.
    Dots {
        depth: u32,
        pitch: u32,
    },
}

/// Stores `formula(first + sum, others)`. It takes its stretches and orders in that sequence.
struct Line {
    has_first: bool,
    sum: Sum,
    others: u8,
    formula: Formula,
    to: Stretch,
}

/// Lines with all that they take.
#[derive(Default)]
struct Text {
    lines: Vec<Line>,
    stretches: Vec<Stretch>,
    orders: Vec<Order>,
}

/// Instructions that follow one another.
pub(super) struct Script<T> {
    text: Text,
    /// The place of the first among the program's instructions.
    first_number: usize,
    /// The lines of each, its first stretch and its first order.
    instructions: Vec<(Range<usize>, usize, usize)>,
    entry: Entry<Passage<T>>,
}

/// Some lines of a script.
struct Passage<T> {
    lines: *const [Line],
    reader: Reader<T>,
    /// Whether it is the whole script, and so has made the recent results itself.
    is_whole: bool,
}

impl<T: Element> Script<T> {
    pub fn new(first_number: usize) -> Self {
        let entry = <Perform as Routine<T>>::entry();
        Self { text: Text::default(), first_number, instructions: Vec::new(), entry }
    }

    /// # Safety
    /// The script is of this run's program.
    #[inline(always)]
    pub unsafe fn run(&self, run: &Run<'_, T>) {
        let Text { lines, stretches, orders } = &self.text;
        let perform = |lines: &[Line], first_stretch: usize, first_order: usize, is_whole: bool| {
            let reader = Reader {
                stretches: stretches.as_ptr().wrapping_add(first_stretch),
                orders: orders.as_ptr().wrapping_add(first_order),
                memories: run.memories.as_ptr(),
            };
            // SAFETY: the lines touch what their checked instructions do, and what lies between.
            unsafe { (self.entry)(&Passage { lines, reader, is_whole }) }
        };
        if run.nanoseconds.is_empty() {
            return perform(lines, 0, 0, true);
        }
        for (number, (own, stretch, order)) in (self.first_number..).zip(&self.instructions) {
            run.timed(number, || perform(&lines[own.clone()], *stretch, *order, false));
        }
    }
}

/// The next stretch and the next order. Whoever takes one vouches that it is there.
#[derive(Clone, Copy)]
struct Reader<T> {
    stretches: *const Stretch,
    orders: *const Order,
    memories: *const Memory<T>,
}

impl<T> Reader<T> {
    #[inline(always)]
    unsafe fn address(&self, stretch: Stretch) -> *mut T {
        // SAFETY: the caller vouches for the memory, and for the stretch inside it.
        unsafe { (*self.memories.add(stretch.memory as usize)).start.add(stretch.offset as usize) }
    }

    #[inline(always)]
    unsafe fn start(&mut self) -> *const T {
        // SAFETY: passed on from the caller.
        unsafe {
            self.stretches = self.stretches.add(1);
            self.address(*self.stretches.sub(1))
        }
    }

    #[inline(always)]
    unsafe fn load<V: Vector<Element = T>>(&mut self, recent: &Recent<V>) -> V {
        // SAFETY: as above.
        unsafe {
            let Stretch { len, age, .. } = *self.stretches;
            let start = self.start();
            match age & recent.mask {
                0 => V::load_first(start, len.into()),
                1 => recent.results[0],
                2 => recent.results[1],
                _ => recent.results[2],
            }
        }
    }

    #[inline(always)]
    unsafe fn order<V: Vector<Element = T>>(&mut self, loaded: V) -> V {
        // SAFETY: as above.
        unsafe {
            self.orders = self.orders.add(1);
            (*self.orders.sub(1)).of(loaded)
        }
    }

    #[inline(always)]
    unsafe fn pick<V: Vector<Element = T>>(&mut self, recent: &Recent<V>) -> V {
        // SAFETY: as above.
        unsafe {
            let loaded = self.load(recent);
            self.order(loaded)
        }
    }
}

struct Recent<V> {
    /// The latest first.
    results: [V; RECENT],
    /// All ones if they are known, and otherwise zero.
    mask: u16,
}

struct Perform;

impl<T: Element> Routine<T> for Perform {
    type Args = Passage<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(&Passage { lines, mut reader, is_whole }: &Passage<T>) {
        // SAFETY: each line takes the stretches and orders that were written for it.
        unsafe {
            let zero = V::splat(T::zero());
            let recent =
                &mut Recent { results: [zero; RECENT], mask: if is_whole { u16::MAX } else { 0 } };
            for line in &*lines {
                let mut first = if line.has_first { reader.pick(recent) } else { zero };
                match line.sum {
                    Sum::Nothing => {}
                    Sum::Terms { loads, each } => {
                        for _ in 0..loads {
                            let terms = reader.load(recent);
                            for _ in 0..each {
                                first = first + reader.order(terms);
                            }
                        }
                    }
                    Sum::Products { loads, each } => {
                        for _ in 0..loads {
                            let (a, b) = (reader.load(recent), reader.load(recent));
                            for _ in 0..each {
                                first = reader.order(a).mul_add(reader.order(b), first);
                            }
                        }
                    }
                    Sum::Dots { depth, pitch } => {
                        let (a, b) = (reader.start(), reader.start());
                        let ends = [reader.load(recent), reader.load(recent)];
                        let dots =
                            Dots { a, ends, b, depth: depth as usize, pitch: pitch as usize };
                        first = first + dots.of_rows(line.to.len.into());
                    }
                }
                let second = if line.others > 0 { reader.pick(recent) } else { first };
                let third = if line.others > 1 { reader.pick(recent) } else { second };
                let result = evaluate(line.formula, [first, second, third]);
                result.store_first(reader.address(line.to), line.to.len.into());
                recent.results = [result, recent.results[0], recent.results[1]];
            }
        }
    }
}
