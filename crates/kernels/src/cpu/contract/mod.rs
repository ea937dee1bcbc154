//! Contractions: matrix products and everything that reduces to them.

mod choice;
mod lines;
mod pieces;
mod scheme;
mod sparse;
mod tile;
pub(super) mod update;

use std::cell::Cell;
use std::ops::Range;

use choice::Form;
use pieces::InPieces;
use scheme::{Scheme, Stream};
use smallvec::SmallVec;
use tile::{Ending, Job, Strip};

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

pub(super) fn prepare<T: Element>(
    axes: Nest,
    addend: bool,
    epilogue: Epilogue,
    sparse: [bool; 2],
) -> Box<dyn Kernel<T>> {
    match InPieces::new(&axes, addend, epilogue, sparse) {
        Some(in_pieces) => Box::new(in_pieces),
        None => Box::new(Contract::new(axes, addend, epilogue, sparse)),
    }
}

struct Contract<T> {
    scheme: Scheme,
    fringe: Option<Box<Self>>,
    /// The epilogue is one or the other of these.
    ending: Ending,
    epilogue: Option<Applier<T>>,
    /// The routine for each number of rows, from one.
    strips: SmallVec<[Entry<Job<T>>; 6]>,
    copy: Entry<Transfer<T>>,
    /// Where each run of `k` starts in `A` and `B`, or in one packed chunk of them.
    runs: [Offsets; 2],
    packed_runs: [Offsets; 2],
    /// Where each operand stands among the instruction's. A missing addend has no place there.
    slots: [usize; nest::OPERANDS],
}

/// The part of the summed loops that is in hand.
struct Chunk {
    runs: Range<usize>,
    depth: usize,
    first: bool,
    last: bool,
    /// Whether another thread has the next columns.
    borders: bool,
}

/// `0..len` in parts of at most `chunk`, and one empty part if there is nothing.
#[inline(always)]
fn chunks(len: usize, chunk: usize) -> impl Iterator<Item = Range<usize>> {
    let after =
        move |part: &Range<usize>| (part.end < len).then(|| part.end..len.min(part.end + chunk));
    std::iter::successors(Some(0..len.min(chunk)), after)
}

impl<T: Element> Contract<T> {
    pub fn new(mut axes: Nest, has_addend: bool, epilogue: Epilogue, sparse: [bool; 2]) -> Self {
        if !has_addend {
            axes.iter_mut().for_each(|axis| axis.strides.swap(D, SAVED));
        }
        let scheme = Scheme::new(axes, sparse, size_of::<T>(), simd::lanes::<T>());
        Self::following(scheme, has_addend, epilogue)
    }

    fn following(mut scheme: Scheme, has_addend: bool, epilogue: Epilogue) -> Self {
        let fringe = scheme.fringe.take().map(|it| Box::new(Self::following(*it, true, epilogue)));
        let (strips, run_lens) = match scheme.form {
            Form::Broadcast => {
                (SmallVec::from(tile::broadcast_strips()), [scheme.chunk_m, scheme.packed_width])
            }
            Form::Dot => (SmallVec::from_slice(&tile::dot_strips()[..scheme.tile[0]]), [1, 1]),
            Form::Sparse => (SmallVec::new(), [0, 0]),
        };
        let Scheme { form, n, .. } = scheme;
        let is_plain = n.strides[C] == 1
            && n.strides[D] <= 1
            && (n.strides[SAVED] == 1 || !matches!(epilogue, Epilogue::Chain(_)));
        let ending =
            if form == Form::Broadcast && is_plain { Ending::of(epilogue) } else { Ending::None };
        let epilogue = match epilogue {
            _ if ending != Ending::None => None,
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
            slots: [
                C,
                if scheme.swapped { B } else { A },
                if scheme.swapped { A } else { B },
                if has_addend { D } else { usize::MAX },
                if has_addend { SAVED } else { D },
            ],
            scheme,
            fringe,
            ending,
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

    /// Copies `cols` columns of a chunk of `B` to `to`, one part of `packed_width` after another.
    unsafe fn pack_b(&self, to: *mut T, from: *mut T, cols: usize, chunk: &Chunk) -> Matrix<T> {
        let Scheme { n, k, packed_width: part, panel, .. } = self.scheme;
        let (pitch, [step, across]) = (part * self.packed_depth(), [k.strides[B], n.strides[B]]);
        for (packed, run) in self.packed_runs[1].iter().zip(&self.runs[1][chunk.runs.clone()]) {
            // SAFETY: the caller vouches for the source, and for `chunk_n` packed columns at `to`.
            unsafe {
                let (to, from) = (to.add(*packed), from.add(*run));
                if part == 1 {
                    self.transfer(to, [1, pitch], from, [step, across], [chunk.depth, cols]);
                    continue;
                }
                // Read the source along its rows where it has them, which the prefetcher follows.
                let by_rows = if across == 1 && cols >= 4 * part { cols / part } else { 0 };
                for k in (0..chunk.depth).filter(|_| by_rows > 0) {
                    self.transfer(
                        to.add(k * part),
                        [pitch, 1],
                        from.add(k * step),
                        [part, 1],
                        [by_rows, part],
                    );
                }
                for number in by_rows..cols.div_ceil(part) {
                    let (from, width) =
                        (from.add(number * part * across), part.min(cols - number * part));
                    self.transfer(
                        to.add(number * pitch),
                        [part, 1],
                        from,
                        [step, across],
                        [chunk.depth, width],
                    );
                }
            }
        }
        (to, [part, if part > panel { panel } else { pitch }])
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

    /// The first strip of a product whose operands are used where they lie.
    #[inline(always)]
    fn strip(
        &self,
        [c, a, b, d, _]: [*mut T; nest::OPERANDS],
        cols: usize,
        depth: usize,
    ) -> Strip<T> {
        let Scheme { m, n, k, panel, .. } = &self.scheme;
        Strip {
            c: (c, [m.strides[C], n.strides[C]]),
            d: (d, [m.strides[D], n.strides[D]]),
            a: (a, [m.strides[A], k.strides[A]]),
            b: (b, [k.strides[B], panel * n.strides[B]]),
            bands: 1,
            cols,
            depth,
            runs: (self.runs[0].as_ptr(), self.runs[1].as_ptr(), self.runs[0].len()),
            ahead: (Cell::new(b.cast()), 0),
        }
    }

    /// Computes `rows` by `all_cols` of one product. `scratch` holds the packed chunks.
    unsafe fn product(&self, at: Pointers<T>, rows: usize, all_cols: usize, scratch: *mut T) {
        let Scheme { n, k, chunk_n, chunk_k, chunk_runs, .. } = &self.scheme;
        if self.scheme.form == Form::Sparse {
            // SAFETY: passed on from the caller.
            return unsafe { self.sparse_product(at, rows, all_cols, scratch) };
        }
        let run_count = self.runs[0].len();
        for cols in chunks(all_cols, *chunk_n) {
            for runs in chunks(run_count, *chunk_runs) {
                for depth in chunks(k.len, *chunk_k) {
                    let chunk = Chunk {
                        first: runs.start == 0 && depth.start == 0,
                        last: runs.end == run_count && depth.end == k.len,
                        borders: cols.end == all_cols && all_cols < n.len,
                        runs: runs.clone(),
                        depth: depth.len(),
                    };
                    let at = at.step(n, cols.start).step(k, depth.start);
                    // SAFETY: the chunk lies inside the product that the caller vouches for.
                    unsafe { self.add_chunk(at, rows, cols.len(), &chunk, scratch) };
                }
            }
        }
    }

    /// Computes the fringe, if there is one, of `rows` rows that start at `at`.
    #[inline(always)]
    unsafe fn add_fringe(&self, at: Pointers<T>, rows: usize) {
        let Some(fringe) = &self.fringe else { return };
        let Scheme { m, n, swapped, .. } = &fringe.scheme;
        let mut at = at.step(&self.scheme.n, self.scheme.n.len);
        let (rows, cols) = if *swapped { (m.len, rows) } else { (rows, n.len) };
        if *swapped {
            at.0.swap(A, B);
        }
        // SAFETY: the caller vouches for these rows, of which the fringe is the last columns.
        fringe.with_room(|scratch| unsafe { fringe.product(at, rows, cols, scratch) });
    }

    /// Adds one chunk of the sum to `all_rows` by `cols` results. `scratch` has room for a packed
    /// chunk of `B`, one of `A` and one of the result.
    #[inline(always)]
    unsafe fn add_chunk(
        &self,
        at: Pointers<T>,
        all_rows: usize,
        cols: usize,
        chunk: &Chunk,
        scratch: *mut T,
    ) {
        let Scheme { ref m, ref n, chunk_m, chunk_n, pack_a, pack_b, pack_c, pace, stream, .. } =
            self.scheme;
        let starts = |side: usize, packed: bool| match packed {
            true => self.packed_runs[side].as_ptr(),
            false => self.runs[side][chunk.runs.start..].as_ptr(),
        };
        let ahead = at.step(n, if stream == Stream::ChunksOfB { cols } else { 0 });
        let mut ahead = ahead.0[B].cast_const().cast();
        // SAFETY: every part lies inside what the caller vouches for.
        unsafe {
            let packed_b = pack_b.then(|| self.pack_b(scratch, at.0[B], cols, chunk));
            for rows in chunks(all_rows, chunk_m) {
                let at = at.step(m, rows.start);
                let mut strip = self.strip(at.0, cols, chunk.depth);
                strip.b = packed_b.unwrap_or(strip.b);
                if pack_a {
                    strip.a = self.pack_a(
                        scratch.add(chunk_n * self.packed_depth()),
                        at.0[A],
                        rows.len(),
                        chunk,
                    );
                }
                if !chunk.first {
                    strip.d = strip.c;
                }
                let (result, shape) = (strip.c, [rows.len(), cols]);
                if pack_c {
                    strip.c =
                        (scratch.add((chunk_m + chunk_n) * self.packed_depth()), [chunk_n, 1]);
                    if !strip.d.0.is_null() && strip.d.1[1] > 1 {
                        self.transfer(strip.c.0, strip.c.1, strip.d.0, strip.d.1, shape);
                        strip.d = strip.c;
                    }
                }
                let sums = strip.c;
                strip.runs = (starts(0, pack_a), starts(1, pack_b), chunk.runs.len());
                let lead = 2 * self.scheme.tile[0];
                // Fetching another thread's weights would make it win them back to update them.
                let trespasses = match stream {
                    Stream::BandsOfA => {
                        ahead = at.step(m, lead).0[A].cast_const().cast();
                        all_rows < m.len && rows.end + lead > all_rows
                    }
                    _ => chunk.borders,
                };
                strip.ahead = (Cell::new(ahead), if trespasses { 0 } else { pace });
                let ending = if chunk.last { self.ending } else { Ending::None };
                strip.sweep_to_end(
                    &self.strips,
                    rows.len(),
                    ending,
                    (at.0[SAVED], m.strides[SAVED]),
                );
                ahead = strip.ahead.0.get();
                if pack_c {
                    self.transfer(result.0, result.1, sums.0, sums.1, shape);
                }
                if chunk.last {
                    self.finish(at.0, rows.len(), cols);
                }
            }
        }
    }

    /// Applies the epilogue to a finished part of the result.
    #[inline(always)]
    unsafe fn finish(&self, [c, .., saved]: [*mut T; nest::OPERANDS], rows: usize, cols: usize) {
        let Some(epilogue) = &self.epilogue else { return };
        let axis = |Axis { strides: [c, .., saved], .. }: Axis, len| Axis {
            len,
            strides: [c, c, saved, saved, 0],
        };
        let (mut rows, mut cols) = (axis(self.scheme.m, rows), axis(self.scheme.n, cols));
        if cols.len == 1 || rows.strides[0] == 1 {
            (rows, cols) = (cols, rows);
        }
        if [0, 2].into_iter().all(|i| rows.strides[i] == cols.strides[i] * cols.len) {
            (rows.len, cols.len) = (1, rows.len * cols.len);
        }
        // SAFETY: the caller vouches for this part of the result and of the saved value.
        unsafe { epilogue.apply(&Pointers([c, c, saved, saved, saved]), &rows, &cols) }
    }

    /// Calls `work` with room for packing, if there is any packing.
    #[inline(always)]
    fn with_room(&self, work: impl FnOnce(*mut T)) {
        let Scheme { pack_a, pack_b, pack_c, chunk_m, chunk_n, .. } = self.scheme;
        let sums = if pack_c { chunk_m * chunk_n } else { 0 };
        match self.scheme.form {
            Form::Sparse => with_scratch(sparse::room(&self.scheme), work),
            _ if pack_a || pack_b || pack_c => {
                with_scratch((chunk_m + chunk_n) * self.packed_depth() + sums, work)
            }
            _ => work(std::ptr::null_mut()),
        }
    }

    /// Shares the products among threads, cutting each up if there are few.
    #[inline(never)]
    unsafe fn run_in_parts(&self, at: Pointers<T>) {
        let tasks = threads::tasks_for(self.scheme.cycles);
        if tasks == 1 {
            let Scheme { outer, m, n, .. } = &self.scheme;
            // SAFETY: the scheme visits the points of the caller's nest.
            let product = |at, scratch| unsafe {
                self.product(at, m.len, n.len, scratch);
                self.add_fringe(at, m.len);
            };
            return self.with_room(|scratch| nest::for_each(outer, at, |at| product(at, scratch)));
        }
        let Scheme { ref outer, m, n, k, panel, .. } = self.scheme;
        let products = nest::points(outer);
        let pieces =
            if products >= 4 * tasks || products.is_multiple_of(tasks) { 1 } else { tasks };
        // Cut the largest matrix as it lies in memory, which is how other instructions cut it too,
        // so that each part stays with one core.
        let by_rows = match (m.len * n.len, m.len * k.len, n.len * k.len) {
            (c, a, b) if c >= a.max(b) && m.len.min(n.len) >= 24 * pieces => {
                m.strides[C] > n.strides[C]
            }
            _ => m.len >= n.len,
        };
        let (cut, unit) = match by_rows {
            true => (m, if m.strides[C] == 1 { 16 } else { 2 }),
            false => (n, panel.clamp(16, 32)),
        };
        threads::for_each(tasks, &|task| {
            self.with_room(|scratch| {
                for job in threads::share(products * pieces, tasks, task) {
                    let part = threads::share(cut.len.div_ceil(unit), pieces, job % pieces);
                    let part = part.start * unit..cut.len.min(part.end * unit);
                    let (rows, cols) =
                        if by_rows { (part.len(), n.len) } else { (m.len, part.len()) };
                    let first = at.seek(outer, job / pieces);
                    let at = first.step(&cut, part.start);
                    if part.is_empty() {
                        continue;
                    }
                    // SAFETY: the parts are disjoint, and each result has a place of its own.
                    unsafe {
                        self.product(at, rows, cols, scratch);
                        if by_rows || part.end == n.len {
                            self.add_fringe(if by_rows { at } else { first }, rows);
                        }
                    }
                }
            });
        });
    }
}

impl<T: Element> Kernel<T> for Contract<T> {
    fn cycles(&self) -> usize {
        self.scheme.cycles
    }

    unsafe fn run(&self, at: &Pointers<T>) {
        let Scheme { m, n, k, is_one_piece, .. } = &self.scheme;
        let operand =
            |number: usize| at.0.get(self.slots[number]).copied().unwrap_or(std::ptr::null_mut());
        let at = [at.0[C], operand(A), operand(B), operand(D), operand(SAVED)];
        // SAFETY: the scheme visits the points of the caller's nest.
        unsafe {
            if *is_one_piece {
                self.strip(at, n.len, k.len).sweep_to_end(
                    &self.strips,
                    m.len,
                    self.ending,
                    (at[SAVED], m.strides[SAVED]),
                );
                self.finish(at, m.len, n.len);
            } else {
                self.run_in_parts(Pointers(at));
            }
        }
    }
}
