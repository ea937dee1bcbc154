//! What the blocks of a stage tell the caches is coming.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Address, Range, Run};
use crate::cpu::reclaim;
use crate::program::{Blocks, Buffer, Operand, Place};
use crate::simd::{Element, prefetch, prefetch_far, prefetch_to_write};
use crate::threads;

/// Buffers up to this many bytes in all are fetched from another core's cache ahead of their use.
const WARMED_BYTES: usize = 16 << 10;
/// How many inputs are fetched a block ahead.
const STREAMS: usize = 3;
/// The most cache lines of one of them to ask for between two steps. More would stall.
const LINES_AHEAD: usize = 48;
/// More bytes of weights than this would leave the cache again before their update.
const RECLAIMED_BYTES: usize = 2 << 20;

pub(super) struct Hints {
    /// What every block reads, and the partial sums, if they are small.
    reads: Vec<Range>,
    sums: Vec<Range>,
    /// The first block of what other stages read, if it is small.
    results: Vec<Range>,
    /// For each step, its part of the first block of the largest inputs whose rows lie one after
    /// another.
    streams: Vec<Vec<Range>>,
    /// What is about to be updated, with the step from which to win it back.
    weights: Vec<(usize, Range)>,
    block_rows: usize,
}

impl Hints {
    /// `cycles` is the time of each step of the body.
    pub fn new<T>(
        stage: &Blocks,
        buffers: &[Buffer],
        cycles: &[usize],
        address: impl Fn(u32, usize, usize) -> Address,
    ) -> Self {
        let &Blocks { rows, block_rows, ref body, .. } = stage;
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
        let inputs = ranges(usize::MAX, &|it, advance| {
            block(it, advance).filter(|_| matches!(it.place, Place::Input(_)))
        });
        let weight = |(step, buffer)| (step, (address(buffer, 0, 0), buffers[buffer as usize].len));
        Self {
            reads: if_small(ranges(usize::MAX, &|it, by| is_common(it, by).then_some(it.len))),
            sums: if_small(ranges(1, &|it, _| (it.place == Place::Partial).then_some(it.len))),
            results: if_small(ranges(1, &block)),
            streams: deal_out::<T>(&inputs[..inputs.len().min(STREAMS)], cycles),
            weights: weights_of::<T>(stage, buffers, cycles).into_iter().map(weight).collect(),
            block_rows,
        }
    }

    /// At the start of one of several groups that run side by side. Its first block is `height`
    /// rows from `row`.
    #[inline]
    pub fn open<T: Element>(
        &self,
        run: &Run<'_, T>,
        [group, groups]: [usize; 2],
        row: usize,
        height: usize,
    ) {
        fetch(run, &self.reads, 0, |len| 0..len, prefetch);
        fetch(run, &self.sums, 0, |len| threads::share(len, groups, group), prefetch_to_write);
        fetch(run, &self.results, row, |len| 0..len / self.block_rows * height, prefetch_to_write);
    }

    /// Before a step of a block that the one at `row` follows.
    #[inline(always)]
    pub fn stream<T: Element>(&self, run: &Run<'_, T>, row: usize, step: usize) {
        fetch(run, &self.streams[step], row, |len| 0..len, prefetch_far);
    }

    /// Before a step of the last block of thread `own` of `threads`.
    #[inline]
    pub fn reclaim<T: Element>(&self, run: &Run<'_, T>, step: usize, [own, threads]: [usize; 2]) {
        let from = self.weights.partition_point(|it| it.0 < step);
        for (_, (address, len)) in self.weights[from..].iter().take_while(|it| it.0 == step) {
            let sharers = threads::tasks_for_pass::<T>(*len).min(threads);
            if own < sharers {
                reclaim::post(run.start_of(address), threads::share(*len, sharers, own));
            }
        }
    }

    /// On the thread that forked, once all have finished.
    #[inline]
    pub fn close<T: Element>(&self, run: &Run<'_, T>) {
        fetch(run, &self.sums, 0, |len| 0..len, prefetch);
        fetch(run, &self.reads, 0, |len| 0..len, prefetch_to_write);
    }
}

/// Gives each step as much of `ranges` as its share of the `cycles`, so that the lines arrive
/// while it computes.
fn deal_out<T>(ranges: &[Range], cycles: &[usize]) -> Vec<Vec<Range>> {
    let (total, mut dealt) = (cycles.iter().sum::<usize>().max(1), vec![0; ranges.len()]);
    let parts = |&cycles: &usize| {
        let part = |(&(address, len), dealt): (&Range, &mut usize)| {
            let len = (len.saturating_mul(cycles) / total).min(LINES_AHEAD * 64 / size_of::<T>());
            *dealt += len;
            (Address { offset: address.offset + *dealt - len, ..address }, len)
        };
        ranges.iter().zip(&mut dealt).map(part).filter(|part| part.1 > 0).collect()
    };
    cycles.iter().map(parts).collect()
}

/// Whether every block sees the same numbers of a buffer.
fn is_common(buffer: &Buffer, advance: usize) -> bool {
    buffer.place != Place::Local && advance == 0
}

/// What every block reads is most likely weights, and in a stage with sums they are most likely
/// about to be updated. Each comes with the step from which to win it back: after its last use, and
/// otherwise as late as can be, since other threads may lag.
fn weights_of<T>(stage: &Blocks, buffers: &[Buffer], cycles: &[usize]) -> Vec<(usize, u32)> {
    let buffer = |number: u32| &buffers[number as usize];
    let steps = stage.body.iter().enumerate();
    let uses = steps.flat_map(|(step, it)| it.operands.iter().map(move |operand| (step, operand)));
    let has_sums = uses.clone().any(|(_, it)| buffer(it.buffer).place == Place::Partial);
    let common = uses.filter(|(_, it)| is_common(buffer(it.buffer), it.advance));
    let last_uses: BTreeMap<_, _> = common.map(|(step, it)| (it.buffer, step)).collect();
    let len: usize = last_uses.keys().map(|&number| buffer(number).len).sum();
    if !has_sums || !(WARMED_BYTES..=RECLAIMED_BYTES).contains(&(len * size_of::<T>())) {
        return Vec::new();
    }
    let mut left = 0;
    let latest = cycles.iter().rposition(|step| {
        left += step;
        left >= reclaim::cycles::<T>(len) * 3 / 2
    });
    let start = |(number, last): (u32, usize)| (latest.unwrap_or(0).max(last + 1), last, number);
    let mut weights: Vec<_> = last_uses.into_iter().map(start).collect();
    weights.sort_unstable();
    weights.into_iter().map(|(step, _, number)| (step, number)).collect()
}

/// Asks for a `part` of each range, moved on to `row`. That starts every transfer at once, where
/// kernels would wait for them one by one.
#[inline(always)]
fn fetch<T: Element>(
    run: &Run<'_, T>,
    ranges: &[Range],
    row: usize,
    part: impl Fn(usize) -> std::ops::Range<usize>,
    ask: impl Fn(*const T),
) {
    for (address, len) in ranges {
        let start = run.start_of(address).wrapping_add(row * address.advance);
        part(*len).step_by(64 / size_of::<T>()).for_each(|i| ask(start.wrapping_add(i)));
    }
}
