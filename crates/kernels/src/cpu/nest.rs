//! Loop nests over several strided operands.

use std::cmp::Reverse;

use smallvec::SmallVec;

use crate::program::Instruction;
use crate::threads;

/// The most operands that an instruction has.
pub(super) const OPERANDS: usize = 5;

/// One loop, with each operand's stride along it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Axis {
    pub len: usize,
    pub strides: [usize; OPERANDS],
}

impl Axis {
    pub const UNIT: Self = Self { len: 1, strides: [0; OPERANDS] };

    pub fn with_len(self, len: usize) -> Self {
        Self { len, ..self }
    }
}

/// Loops, the outermost first.
pub(super) type Nest = SmallVec<Axis, 4>;

/// Where each operand stands.
pub(super) struct Pointers<T>(pub [*mut T; OPERANDS]);

// SAFETY: these are only addresses. Whoever follows one argues that no other thread interferes.
unsafe impl<T> Send for Pointers<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Pointers<T> {}

impl<T> Copy for Pointers<T> {}

impl<T> Clone for Pointers<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Pointers<T> {
    pub fn null() -> Self {
        Self([std::ptr::null_mut(); OPERANDS])
    }

    #[inline(always)]
    pub fn step(mut self, axis: &Axis, steps: usize) -> Self {
        for (pointer, stride) in self.0.iter_mut().zip(axis.strides) {
            *pointer = pointer.wrapping_add(stride * steps);
        }
        self
    }

    /// Moves to the `position`th point of a nest.
    pub fn seek(self, axes: &[Axis], mut position: usize) -> Self {
        axes.iter().rev().fold(self, |at, axis| {
            let steps = position % axis.len;
            position /= axis.len;
            at.step(axis, steps)
        })
    }
}

/// One of an instruction's loops.
pub(super) fn axis_of(instruction: &Instruction, number: usize) -> Axis {
    let mut strides = [0; OPERANDS];
    for (stride, operand) in strides.iter_mut().zip(&instruction.operands) {
        *stride = operand.strides[number];
    }
    Axis { len: instruction.extents[number], strides }
}

/// The loops of an instruction, less those of one step.
pub(super) fn axes_of(instruction: &Instruction) -> Nest {
    let loops = (0..instruction.extents.len()).filter(|&number| instruction.extents[number] != 1);
    loops.map(|number| axis_of(instruction, number)).collect()
}

/// Orders the loops to walk operand `leader` through memory, and joins those that run on.
pub(super) fn streamline(mut axes: Nest, leader: usize) -> Nest {
    axes.sort_by_key(|axis| (Reverse(axis.strides[leader]), axis.len));
    axes.dedup_by(|inner, outer| {
        let runs_on = outer.strides == inner.strides.map(|stride| stride * inner.len);
        if runs_on {
            *outer = inner.with_len(outer.len * inner.len);
        }
        runs_on
    });
    axes
}

/// Removes and returns the loop with the least key, or a loop of one step.
pub(super) fn take_least<K: Ord>(axes: &mut Nest, key: impl Fn(&Axis) -> K) -> Axis {
    let least = (0..axes.len()).rev().min_by_key(|&number| key(&axes[number]));
    least.map_or(Axis::UNIT, |number| axes.remove(number))
}

pub(super) fn points(axes: &[Axis]) -> usize {
    axes.iter().map(|axis| axis.len).product()
}

/// One operand's offset at every point of a nest.
pub(super) fn offsets(axes: &[Axis], operand: usize) -> SmallVec<usize, 2> {
    axes.iter().fold(SmallVec::from([0]), |outer: SmallVec<usize, 2>, axis| {
        let along = |start: usize| (0..axis.len).map(move |i| start + i * axis.strides[operand]);
        outer.into_iter().flat_map(along).collect()
    })
}

/// Calls `body` at every point of a nest.
#[inline(always)]
pub(super) fn for_each<T>(axes: &[Axis], at: Pointers<T>, mut body: impl FnMut(Pointers<T>)) {
    fn walk<T>(axes: &[Axis], at: Pointers<T>, body: &mut impl FnMut(Pointers<T>)) {
        match axes {
            [] => body(at),
            [last] => (0..last.len).for_each(|i| body(at.step(last, i))),
            [first, rest @ ..] => (0..first.len).for_each(|i| walk(rest, at.step(first, i), body)),
        }
    }
    if axes.is_empty() { body(at) } else { walk(axes, at, &mut body) }
}

/// Whether different steps of loop `number` write different places, whatever the others do.
pub(super) fn separates_writes(axes: &[Axis], number: usize) -> bool {
    let reach = |axis: &Axis| (axis.len - 1) * axis.strides[0];
    axes.iter().map(reach).sum::<usize>() - reach(&axes[number]) < axes[number].strides[0]
}

/// Calls `body` with the last two loops at every point of the others. If `cycles` of work merit
/// it, threads share loop number `shared`.
#[inline(always)]
pub(super) fn for_each_sheet<T>(
    axes: &[Axis],
    shared: usize,
    cycles: usize,
    at: &Pointers<T>,
    body: impl Fn(&Pointers<T>, &Axis, &Axis) + Sync,
) {
    #[inline(never)]
    fn in_general<T>(
        axes: &[Axis],
        shared: usize,
        cycles: usize,
        at: &Pointers<T>,
        body: impl Fn(&Pointers<T>, &Axis, &Axis) + Sync,
    ) {
        let axis = axes[shared];
        // Threads that share a cache line slow each other down.
        let unit = if axis.strides[0] == 1 { 16 } else { 1 };
        threads::split(axis.len, unit, cycles, |part| {
            let mut axes = SmallVec::<Axis, 10>::from(axes);
            axes[shared].len = part.len();
            let [outer @ .., rows, cols] = &axes[..] else { unreachable!("a sheet has two loops") };
            for_each(outer, at.step(&axis, part.start), |at| body(&at, rows, cols));
        });
    }

    match axes {
        [rows, cols] if threads::tasks_for(cycles) < 2 => body(at, rows, cols),
        _ => in_general(axes, shared, cycles, at, body),
    }
}
