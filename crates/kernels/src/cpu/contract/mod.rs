//! Contractions: matrix products and everything that reduces to them.

mod choice;
mod lines;
mod pack;
mod pieces;
mod scheme;
mod share;
mod sparse;
mod tile;
pub(super) mod update;

use std::cell::Cell;
use std::ops::Range;

use choice::Form;
use pieces::InPieces;
use scheme::{L1_BYTES, Scheme, Stream};
use smallvec::SmallVec;
use tile::{Ending, Job, Strip};

use super::Kernel;
use super::copy::{CopyMatrix, Transfer};
use super::map::Applier;
use super::nest::{self, Axis, Nest, Pointers};
use super::scratch::with_scratch;
use crate::program::{Epilogue, Formula};
use crate::simd::{self, Element, Entry, Routine};

/// The slots of the result, the two factors, the addend and what the epilogue reads.
const C: usize = 0;
const A: usize = 1;
const B: usize = 2;
const D: usize = 3;
const SAVED: usize = 4;

type Offsets = SmallVec<usize, 2>;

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
    strips: SmallVec<Entry<Job<T>>, 6>,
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
    /// Whether the chunk before has left the same part of `A` packed.
    has_packed_a: bool,
    /// Whether the epilogue follows at once, and not after the whole product.
    finishes: bool,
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
            Form::Dot => (SmallVec::from(&tile::dot_strips()[..scheme.tile[0]]), [1, 1]),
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
        let Scheme { n, k, chunk_m, chunk_n, chunk_k, chunk_runs, .. } = &self.scheme;
        if self.scheme.form == Form::Sparse {
            // SAFETY: passed on from the caller.
            return unsafe { self.sparse_product(at, rows, all_cols, scratch) };
        }
        let run_count = self.runs[0].len();
        let has_one_a = rows <= *chunk_m && k.len <= *chunk_k && run_count <= *chunk_runs;
        // A result that stays in cache takes its epilogue in one run, with no ragged ends.
        let is_small = rows * all_cols * size_of::<T>() <= 4 * L1_BYTES;
        for cols in chunks(all_cols, *chunk_n) {
            for runs in chunks(run_count, *chunk_runs) {
                for depth in chunks(k.len, *chunk_k) {
                    let last = runs.end == run_count && depth.end == k.len;
                    let chunk = Chunk {
                        first: runs.start == 0 && depth.start == 0,
                        last,
                        finishes: last && !is_small,
                        borders: cols.end == all_cols && all_cols < n.len,
                        has_packed_a: has_one_a && cols.start > 0,
                        runs: runs.clone(),
                        depth: depth.len(),
                    };
                    let at = at.step(n, cols.start).step(k, depth.start);
                    // SAFETY: the chunk lies inside the product that the caller vouches for.
                    unsafe { self.add_chunk(at, rows, cols.len(), &chunk, scratch) };
                }
            }
        }
        if is_small {
            // SAFETY: passed on from the caller.
            unsafe { self.finish(at.0, rows, all_cols) };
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
                if chunk.finishes {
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
