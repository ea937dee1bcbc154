//! Shares the work of an op that runs outside the instruction set among threads.

use std::sync::Mutex;

use tapegrad_kernels::threads;

use crate::tensor::shape::count;

/// A dense tensor around one axis: slabs of `len` rows, each `width` long.
#[derive(Clone, Copy)]
pub(super) struct Slab {
    pub len: usize,
    pub width: usize,
}

impl Slab {
    pub fn around(axis: usize, shape: &[usize]) -> Self {
        Self { len: shape[axis], width: count(&shape[axis + 1..]) }
    }

    pub fn size(self) -> usize {
        self.len * self.width
    }

    /// Slab `number` of `values`.
    pub fn of<T>(self, values: &[T], number: usize) -> &[T] {
        &values[number * self.size()..][..self.size()]
    }
}

/// About how many steps are worth a task of their own.
const TASK: usize = 1 << 15;

/// Has `fill` write each run of `size` numbers of `output`, at a cost of about `steps`. It gets
/// the number of the run, and scratch space that lasts from one run to the next.
pub(super) fn fill_each<T: Send, Scratch: Default>(
    output: &mut [T],
    size: usize,
    steps: usize,
    fill: impl Fn(usize, &mut [T], &mut Scratch) + Sync,
) {
    if output.is_empty() {
        return;
    }
    let runs = TASK.div_ceil(steps.max(1));
    let fill_task = |task: usize, part: &mut [T]| {
        let mut scratch = Scratch::default();
        for (number, run) in (task * runs..).zip(part.chunks_mut(size)) {
            fill(number, run, &mut scratch);
        }
    };
    if output.len() <= runs * size {
        return fill_task(0, output);
    }
    let parts: Vec<_> = output.chunks_mut(runs * size).map(Mutex::new).collect();
    threads::for_each(parts.len(), &|task| {
        fill_task(task, &mut parts[task].lock().expect("each part has one task"));
    });
}
