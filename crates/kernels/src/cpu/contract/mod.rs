//! Contractions: matrix products and everything that reduces to them.

mod scheme;
mod tile;

use std::ops::Range;

use scheme::{Form, Scheme};
use smallvec::SmallVec;
use tile::{Broadcast, Dot, Strip};

use super::Kernel;
use super::copy::{CopyMatrix, Matrix, Transfer};
use super::map::Applier;
use super::nest::{self, Axis, Nest, Pointers};
use super::scratch::with_scratch;
use crate::program::{Epilogue, Formula};
use crate::simd::{self, Element, Entry, Routine};
use crate::threads;

/// The slots of the result, the two factors, the addend and what the epilogue reads.
const C: usize = 0;
const A: usize = 1;
const B: usize = 2;
const D: usize = 3;
const SAVED: usize = 4;

type Offsets = SmallVec<[usize; 2]>;

pub(super) struct Contract<T> {
    scheme: Scheme,
    has_addend: bool,
    epilogue: Option<Applier<T>>,
    /// The routine for each number of rows, from one.
    strips: SmallVec<[Entry<Strip<T>>; 6]>,
    copy: Entry<Transfer<T>>,
    /// Where each run of `k` starts in `A` and `B`, or in one packed chunk of them.
    runs: [Offsets; 2],
    packed_runs: [Offsets; 2],
}

/// The part of the summed loops that is in hand.
struct Chunk {
    runs: Range<usize>,
    depth: usize,
}

/// `0..len` in parts of at most `chunk`, and one empty part if there is nothing.
#[inline(always)]
fn chunks(len: usize, chunk: usize) -> impl Iterator<Item = Range<usize>> {
    let after =
        move |part: &Range<usize>| (part.end < len).then(|| part.end..len.min(part.end + chunk));
    std::iter::successors(Some(0..len.min(chunk)), after)
}

impl<T: Element> Contract<T> {
    pub fn new(mut axes: Nest, has_addend: bool, epilogue: Epilogue) -> Self {
        if !has_addend {
            axes.iter_mut().for_each(|axis| axis.strides.swap(D, SAVED));
        }
        let scheme = Scheme::new(axes, size_of::<T>(), simd::lanes::<T>());
        macro_rules! entries {
            ($Tile:ident: $($rows:literal)*) => {
                SmallVec::from_slice(&[$(<$Tile<$rows> as Routine<T>>::entry()),*])
            };
        }
        let (strips, run_lens) = match scheme.form {
            Form::Broadcast => (entries!(Broadcast: 1 2 3 4 5 6), [scheme.chunk_m, scheme.panel]),
            Form::Dot => (entries!(Dot: 1 2 3), [1, 1]),
        };
        let epilogue = match epilogue {
            Epilogue::None => None,
            Epilogue::Unary(function) => Some(Applier::new(Formula::Unary(function))),
            Epilogue::Chain(function) => Some(Applier::new(Formula::Chain(function))),
        };
        let packed =
            |len: usize| (0..scheme.chunk_runs).map(|run| run * scheme.chunk_k * len).collect();
        Self {
            runs: [A, B].map(|operand| nest::offsets(&scheme.runs, operand)),
            packed_runs: run_lens.map(packed),
            copy: <CopyMatrix as Routine<T>>::entry(),
            scheme,
            has_addend,
            epilogue,
            strips,
        }
    }

    /// Numbers in one packed row of `A` or column of `B`.
    fn packed_depth(&self) -> usize {
        self.scheme.chunk_k * self.scheme.chunk_runs
    }

    /// Copies `rows` rows of a chunk of `A` to `to`, and returns them with their strides.
    unsafe fn pack_a(&self, to: *mut T, from: *mut T, rows: usize, chunk: &Chunk) -> Matrix<T> {
        let Scheme { m, k, chunk_m, form, .. } = self.scheme;
        let strides = if form == Form::Dot { [self.packed_depth(), 1] } else { [1, chunk_m] };
        for (packed, run) in self.packed_runs[0].iter().zip(&self.runs[0][chunk.runs.clone()]) {
            // SAFETY: the caller vouches for the source, and for `chunk_m` packed rows at `to`.
            unsafe {
                self.transfer(
                    to.add(*packed),
                    strides,
                    from.add(*run),
                    [m.strides[A], k.strides[A]],
                    [rows, chunk.depth],
                );
            }
        }
        (to, strides)
    }

    /// Copies `cols` columns of a chunk of `B` to `to`, one panel after another.
    unsafe fn pack_b(&self, to: *mut T, from: *mut T, cols: usize, chunk: &Chunk) -> Matrix<T> {
        let Scheme { n, k, panel, .. } = self.scheme;
        let (pitch, [step, across]) = (panel * self.packed_depth(), [k.strides[B], n.strides[B]]);
        for (packed, run) in self.packed_runs[1].iter().zip(&self.runs[1][chunk.runs.clone()]) {
            // SAFETY: the caller vouches for the source, and for `chunk_n` packed columns at `to`.
            unsafe {
                let (to, from) = (to.add(*packed), from.add(*run));
                if panel == 1 {
                    self.transfer(to, [1, pitch], from, [step, across], [chunk.depth, cols]);
                    continue;
                }
                // Read the source along its rows where it has them, which the prefetcher follows.
                let by_rows = if across == 1 && cols >= 4 * panel { cols / panel } else { 0 };
                for k in (0..chunk.depth).filter(|_| by_rows > 0) {
                    self.transfer(
                        to.add(k * panel),
                        [pitch, 1],
                        from.add(k * step),
                        [panel, 1],
                        [by_rows, panel],
                    );
                }
                for number in by_rows..cols.div_ceil(panel) {
                    let (from, width) =
                        (from.add(number * panel * across), panel.min(cols - number * panel));
                    self.transfer(
                        to.add(number * pitch),
                        [panel, 1],
                        from,
                        [step, across],
                        [chunk.depth, width],
                    );
                }
            }
        }
        (to, [panel, pitch])
    }

    /// Copies a matrix, with the destination's contiguous direction as the columns.
    #[inline]
    unsafe fn transfer(
        &self,
        to: *mut T,
        mut to_strides: [usize; 2],
        from: *mut T,
        mut from_strides: [usize; 2],
        mut shape: [usize; 2],
    ) {
        if to_strides[1] != 1 {
            [&mut to_strides, &mut from_strides, &mut shape]
                .into_iter()
                .for_each(|pair| pair.reverse());
        }
        // SAFETY: passed on from the caller.
        unsafe {
            (self.copy)(&Transfer { to: (to, to_strides), from: (from, from_strides), shape })
        }
    }

    /// Covers `rows` rows with strips.
    #[inline(always)]
    unsafe fn sweep(&self, mut strip: Strip<T>, mut rows: usize) {
        let tallest = self.strips.len();
        while rows > 0 {
            // Two middling strips are faster than a tall one and a stub.
            let height = if rows > 2 * tallest {
                tallest
            } else if rows > tallest {
                rows.div_ceil(2)
            } else {
                rows
            };
            // SAFETY: the caller vouches for these rows.
            unsafe { self.strips[height - 1](&strip) };
            for (start, [pitch, _]) in [&mut strip.c, &mut strip.a, &mut strip.d] {
                *start = start.wrapping_add(height * *pitch);
            }
            rows -= height;
        }
    }

    /// Computes `rows` by `cols` of one product. `scratch` holds the packed chunks.
    unsafe fn product(&self, at: Pointers<T>, rows: usize, cols: usize, scratch: *mut T) {
        let Scheme {
            m, n, k, chunk_m, chunk_n, chunk_k, chunk_runs, panel, pack_a, pack_b, ..
        } = self.scheme;
        let run_count = self.runs[0].len();
        let matrix = |at: Pointers<T>, operand: usize| {
            (at.0[operand], [m.strides[operand], n.strides[operand]])
        };
        for cols in chunks(cols, chunk_n) {
            for runs in chunks(run_count, chunk_runs) {
                for depth in chunks(k.len, chunk_k) {
                    let first = runs.start == 0 && depth.start == 0;
                    let last = runs.end == run_count && depth.end == k.len;
                    let at = at.step(&n, cols.start).step(&k, depth.start);
                    let chunk = Chunk { runs: runs.clone(), depth: depth.len() };
                    let starts = |side: usize, packed: bool| match packed {
                        true => self.packed_runs[side].as_ptr(),
                        false => self.runs[side][runs.start..].as_ptr(),
                    };
                    // SAFETY: every part lies inside the product that the caller vouches for, and
                    // `scratch` has room for a chunk of `B` and then one of `A`.
                    unsafe {
                        let b = match pack_b {
                            true => self.pack_b(scratch, at.0[B], cols.len(), &chunk),
                            false => (at.0[B], [k.strides[B], panel * n.strides[B]]),
                        };
                        for rows in chunks(rows, chunk_m) {
                            let at = at.step(&m, rows.start);
                            let a = match pack_a {
                                true => self.pack_a(
                                    scratch.add(chunk_n * self.packed_depth()),
                                    at.0[A],
                                    rows.len(),
                                    &chunk,
                                ),
                                false => (at.0[A], [m.strides[A], k.strides[A]]),
                            };
                            let (c, d) = (matrix(at, C), matrix(at, if first { D } else { C }));
                            let runs = (starts(0, pack_a), starts(1, pack_b), runs.len());
                            self.sweep(
                                Strip { c, d, a, b, cols: cols.len(), depth: depth.len(), runs },
                                rows.len(),
                            );
                            if let (true, Some(epilogue)) = (last, &self.epilogue) {
                                finish(
                                    epilogue,
                                    at,
                                    m.with_len(rows.len()),
                                    n.with_len(cols.len()),
                                );
                            }
                        }
                    }
                }
            }
        }
    }

    /// Calls `work` with room for packing, if there is any packing.
    #[inline(always)]
    fn with_room(&self, work: impl FnOnce(*mut T)) {
        let Scheme { pack_a, pack_b, chunk_m, chunk_n, .. } = self.scheme;
        match pack_a || pack_b {
            true => with_scratch((chunk_m + chunk_n) * self.packed_depth(), work),
            false => work(std::ptr::null_mut()),
        }
    }

    /// Shares the products among `tasks` threads, cutting each up if there are few.
    #[inline(never)]
    unsafe fn run_in_parallel(&self, at: Pointers<T>, tasks: usize) {
        let Scheme { ref outer, m, n, panel, pack_b, .. } = self.scheme;
        let products = nest::points(outer);
        let pieces =
            if products >= 4 * tasks || products.is_multiple_of(tasks) { 1 } else { tasks };
        // Threads that share rows each pack all of `B`. Those that share columns each read all of `A`.
        let by_rows = m.len >= n.len || (!pack_b && m.len >= 24 * pieces);
        let (cut, unit) = match by_rows {
            true => (m, if m.strides[C] == 1 { 16 } else { 2 }),
            false => (n, panel.max(16)),
        };
        threads::for_each(tasks, &|task| {
            self.with_room(|scratch| {
                for job in threads::share(products * pieces, tasks, task) {
                    let part = threads::share(cut.len.div_ceil(unit), pieces, job % pieces);
                    let part = part.start * unit..cut.len.min(part.end * unit);
                    let (rows, cols) =
                        if by_rows { (part.len(), n.len) } else { (m.len, part.len()) };
                    let at = at.seek(outer, job / pieces).step(&cut, part.start);
                    if !part.is_empty() {
                        // SAFETY: the parts are disjoint, and each result has a place of its own.
                        unsafe { self.product(at, rows, cols, scratch) };
                    }
                }
            });
        });
    }
}

/// Applies an epilogue to a finished part of the result.
#[inline(always)]
unsafe fn finish<T: Element>(epilogue: &Applier<T>, at: Pointers<T>, rows: Axis, cols: Axis) {
    const SLOTS: [usize; nest::OPERANDS] = [C, C, SAVED, SAVED, SAVED];
    let [mut rows, mut cols] = [rows, cols]
        .map(|axis| Axis { len: axis.len, strides: SLOTS.map(|slot| axis.strides[slot]) });
    if cols.len == 1 || rows.strides[C] == 1 {
        (rows, cols) = (cols, rows);
    }
    if rows.strides == cols.strides.map(|stride| stride * cols.len) {
        (rows, cols) = (Axis::UNIT, cols.with_len(rows.len * cols.len));
    }
    // SAFETY: the caller vouches for this part of the result and of the saved value.
    unsafe { epilogue.apply(Pointers(SLOTS.map(|slot| at.0[slot])), rows, cols) }
}

impl<T: Element> Kernel<T> for Contract<T> {
    unsafe fn run(&self, mut at: Pointers<T>) {
        let Scheme { ref outer, m, n, swapped, cycles, .. } = self.scheme;
        if swapped {
            at.0.swap(A, B);
        }
        if !self.has_addend {
            (at.0[D], at.0[SAVED]) = (std::ptr::null_mut(), at.0[D]);
        }
        // SAFETY: the scheme visits the points of the caller's nest.
        unsafe {
            match threads::tasks_for(cycles) {
                1 => self.with_room(|scratch| {
                    nest::for_each(outer, at, |at| self.product(at, m.len, n.len, scratch))
                }),
                tasks => self.run_in_parallel(at, tasks),
            }
        }
    }
}
