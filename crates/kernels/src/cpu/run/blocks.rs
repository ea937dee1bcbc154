//! Runs a stage block by block.

use super::hints::Hints;
use super::{Address, Position, Run, Step};
use crate::cpu::reclaim;
use crate::cpu::scratch::with_scratch;
use crate::program::{Blocks, Buffer, Instruction};
use crate::simd::Element;
use crate::threads;

pub(super) struct InBlocks<T> {
    rows: usize,
    block_rows: usize,
    groups: usize,
    setup: Vec<Step<T>>,
    /// The body for a group's first block, unless that is the same as for the others.
    opening: Option<Vec<Step<T>>>,
    body: Vec<Step<T>>,
    tail: Vec<Step<T>>,
    hints: Hints,
}

impl<T: Element> InBlocks<T> {
    /// `step` prepares an instruction, and `number` gives the next one's place in the program.
    pub fn new(
        stage: &Blocks,
        buffers: &[Buffer],
        step: impl Fn(&Instruction, usize) -> Step<T>,
        number: impl Fn() -> usize,
        address: impl Fn(u32, usize, usize) -> Address,
    ) -> Self {
        let &Blocks { rows, block_rows, groups, ref openings, .. } = stage;
        let [setup, body, tail] = [&stage.setup, &stage.body, &stage.tail]
            .map(|list| list.iter().map(|it| step(it, number())).collect::<Vec<_>>());
        let opening = (!openings.is_empty()).then(|| {
            let mut steps = body.clone();
            openings.iter().for_each(|(at, it)| steps[*at] = step(it, body[*at].number));
            steps
        });
        let cycles: Vec<_> = body.iter().map(|step| step.kernel.cycles()).collect();
        let hints = Hints::new::<T>(stage, buffers, &cycles, address);
        Self { rows, block_rows, groups, setup, opening, body, tail, hints }
    }

    /// The time of a block if `threads` share each of its steps.
    fn cycles(&self, threads: usize) -> usize {
        let shared = |cycles: usize| cycles / (cycles / threads::CYCLES_PER_TASK).clamp(1, threads);
        self.body.iter().map(|step| shared(step.kernel.cycles())).sum()
    }

    /// How many threads take groups. Far more threads than groups had better share each step.
    fn threads(&self) -> usize {
        let threads = threads::available();
        let has_too_few = threads >= 2 * self.groups;
        if has_too_few && self.cycles(threads) * self.groups < self.cycles(1) {
            return 1;
        }
        threads.min(self.groups)
    }

    /// # Safety
    /// The stage is of this run's program, and `local_len` is what that needs for a block.
    pub unsafe fn run(&self, run: &Run<'_, T>, local_len: usize) {
        let threads = self.threads();
        // SAFETY: passed on from the caller, and each group runs once.
        let group = |group: usize| unsafe {
            with_scratch(local_len, |local| self.run_group(run, group, threads, local));
        };
        if threads == 1 {
            return (0..self.groups).for_each(group);
        }
        threads::for_each(self.groups, &group);
        self.hints.close(run);
    }

    /// # Safety
    /// As above. No other thread has this group, and `local` has that room.
    unsafe fn run_group(&self, run: &Run<'_, T>, group: usize, threads: usize, local: *mut T) {
        let &Self { rows, block_rows, groups, ref hints, .. } = self;
        let blocks = threads::share(rows.div_ceil(block_rows), groups, group);
        if threads > 1 {
            let row = blocks.start * block_rows;
            hints.open(run, [group, groups], row, block_rows.min(rows - row.min(rows)));
        }
        // The thread that has this group, unless another has taken it over.
        let own = ((group + 1) * threads - 1) / groups;
        let is_last = threads > 1 && group + 1 == threads::share(groups, threads, own).end;
        // SAFETY: each block goes to one group, and checked blocks and groups keep to their own stripes.
        let perform = |step, row| unsafe { run.step(step, Some(Position { row, group, local })) };
        self.setup.iter().for_each(|step| perform(step, 0));
        for block in blocks.clone() {
            let row = block * block_rows;
            let steps = match &self.opening {
                _ if rows - row < block_rows => &self.tail,
                Some(opening) if block == blocks.start => opening,
                _ => &self.body,
            };
            for (number, step) in steps.iter().enumerate() {
                if is_last && block + 1 == blocks.end {
                    hints.reclaim(run, number, [own, threads]);
                } else if rows - row > 2 * block_rows {
                    hints.stream(run, row + block_rows, number);
                }
                perform(step, row);
            }
        }
        reclaim::forget();
    }
}
