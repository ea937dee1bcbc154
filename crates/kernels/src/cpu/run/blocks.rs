//! Runs a stage block by block, and tells the caches what is coming.

use std::cmp::Reverse;

use super::{Address, Position, Range, Run, Step};
use crate::cpu::scratch::with_scratch;
use crate::program::{Blocks, Buffer, Operand, Place};
use crate::simd::{Element, prefetch, prefetch_far, prefetch_to_write};
use crate::threads;

/// Buffers up to this many bytes in all are fetched from another core's cache ahead of their use.
const WARMED_BYTES: usize = 16 << 10;
/// How many inputs are fetched a block ahead.
const STREAMS: usize = 3;
/// The most cache lines of one of them to ask for between two steps. More would stall.
const LINES_AHEAD: usize = 64;

pub(super) struct InBlocks<T> {
    rows: usize,
    block_rows: usize,
    groups: usize,
    /// The setup, the body and the tail.
    lists: [Vec<Step<T>>; 3],
    /// What every block reads, and the partial sums, if they are small.
    reads: Vec<Range>,
    sums: Vec<Range>,
    /// The first block of what other stages read, if it is small.
    results: Vec<Range>,
    /// The first block of the largest inputs whose rows lie one after another.
    streams: Vec<Range>,
}

impl<T: Element> InBlocks<T> {
    pub fn new(
        stage: &Blocks,
        buffers: &[Buffer],
        lists: [Vec<Step<T>>; 3],
        address: impl Fn(u32, usize, usize) -> Address,
    ) -> Self {
        let &Blocks { rows, block_rows, groups, ref body, .. } = stage;
        // `first` limits the operands of each instruction. `len` says how much is wanted of one.
        let ranges = |first: usize, len: &dyn Fn(&Buffer, usize) -> Option<usize>| {
            let wanted = |&Operand { buffer, advance, .. }: &Operand| {
                Some((Reverse(len(&buffers[buffer as usize], advance)?), buffer, advance))
            };
            let operands = body.iter().flat_map(|it| it.operands.iter().take(first));
            let mut found: Vec<_> = operands.filter_map(wanted).collect();
            found.sort_unstable();
            found.dedup();
            let range = |(Reverse(len), buffer, advance)| (address(buffer, 0, advance), len);
            found.into_iter().map(range).collect::<Vec<Range>>()
        };
        let if_small = |ranges: Vec<Range>| {
            let bytes: usize = ranges.iter().map(|range| range.1 * size_of::<T>()).sum();
            if bytes <= WARMED_BYTES { ranges } else { Vec::new() }
        };
        let block = |it: &Buffer, advance: usize| {
            (it.place != Place::Partial && it.len == advance * rows).then_some(advance * block_rows)
        };
        let mut streams = ranges(usize::MAX, &|it, advance| {
            block(it, advance).filter(|_| matches!(it.place, Place::Input(_)))
        });
        // With few steps there is nothing to overlap, and the processor streams well by itself.
        streams.truncate(if body.len() < 6 { 0 } else { STREAMS });
        let is_shared = |it: &Buffer, advance| it.place != Place::Local && advance == 0;
        Self {
            reads: if_small(ranges(usize::MAX, &|it, by| is_shared(it, by).then_some(it.len))),
            sums: if_small(ranges(1, &|it, _| (it.place == Place::Partial).then_some(it.len))),
            results: if_small(ranges(1, &block)),
            streams,
            rows,
            block_rows,
            groups,
            lists,
        }
    }

    /// The time of a block if `threads` share each of its steps.
    fn cycles(&self, threads: usize) -> usize {
        let shared = |cycles: usize| cycles / (cycles / threads::CYCLES_PER_TASK).clamp(1, threads);
        self.lists[1].iter().map(|step| shared(step.kernel.cycles())).sum()
    }

    /// Whether the groups should run side by side. Far more threads had better share each step.
    fn forks(&self) -> bool {
        let threads = threads::available();
        let has_too_few = threads >= 2 * self.groups;
        threads > 1 && !(has_too_few && self.cycles(threads) * self.groups < self.cycles(1))
    }

    /// # Safety
    /// The stage is of this run's program, and `local_len` is what that needs for a block.
    pub unsafe fn run(&self, run: &Run<'_, T>, local_len: usize) {
        let &Self { rows, block_rows, groups, lists: [ref setup, ref body, ref tail], .. } = self;
        let forks = self.forks();
        let group = |group: usize| {
            let blocks = threads::share(rows.div_ceil(block_rows), groups, group);
            if forks {
                run.fetch(&self.reads, 0, |len| 0..len, prefetch);
                let own = |len| threads::share(len, groups, group);
                run.fetch(&self.sums, 0, own, prefetch_to_write);
                let row = blocks.start * block_rows;
                let height = block_rows.min(rows - row.min(rows));
                run.fetch(
                    &self.results,
                    row,
                    |len| 0..len / block_rows * height,
                    prefetch_to_write,
                );
            }
            with_scratch(local_len, |local| {
                let run_list = |steps: &[Step<T>], row: usize, streams: &[Range]| {
                    for (number, step) in steps.iter().enumerate() {
                        let share = |len: usize| {
                            let each = (len / steps.len()).min(LINES_AHEAD * 64 / size_of::<T>());
                            number * each..(number + 1) * each
                        };
                        run.fetch(streams, row + block_rows, share, prefetch_far);
                        // SAFETY: each block goes to one group, and checked blocks and groups
                        // keep to their own stripes.
                        unsafe { run.step(step, Some(Position { row, group, local })) };
                    }
                };
                run_list(setup, 0, &[]);
                for row in blocks.map(|block| block * block_rows) {
                    let streams = if rows - row > 2 * block_rows { &self.streams[..] } else { &[] };
                    run_list(if rows - row >= block_rows { body } else { tail }, row, streams);
                }
            });
        };
        if !forks {
            return (0..groups).for_each(group);
        }
        threads::for_each(groups, &group);
        run.fetch(&self.sums, 0, |len| 0..len, prefetch);
        // What every block read is most likely weights, which are about to be updated.
        run.fetch(&self.reads, 0, |len| 0..len, prefetch_to_write);
    }
}

impl<T: Element> Run<'_, T> {
    /// Asks for a `part` of each range, moved on to `row`. That starts every transfer at once,
    /// where kernels would wait for them one by one.
    #[inline(always)]
    fn fetch(
        &self,
        ranges: &[Range],
        row: usize,
        part: impl Fn(usize) -> std::ops::Range<usize>,
        ask: impl Fn(*const T),
    ) {
        for (address, len) in ranges {
            let start = self.start_of(address).wrapping_add(row * address.advance);
            part(*len).step_by(64 / size_of::<T>()).for_each(|i| ask(start.wrapping_add(i)));
        }
    }
}
