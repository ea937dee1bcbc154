//! Gather and scatter. Indices are whole numbers held as floats, and each is checked.

use std::mem::MaybeUninit;

use super::Kernel;
use super::check::are_distinct;
use super::nest::{self, Axis, Nest, Pointers};
use crate::simd::{self, Element, Entry, Routine, Vector, prefetch};
use crate::threads;

/// How many indices are checked together.
const BATCH: usize = 512;
/// How many runs ahead an indexed one is asked for.
const AHEAD: usize = 12;

/// The two innermost loops over the operands `[out, source, index]`.
struct Sheet<T> {
    at: Pointers<T>,
    rows: Axis,
    cols: Axis,
    bound: usize,
    pitch: usize,
    /// The indices whose runs to move.
    owned: [usize; 2],
}

/// An index as a number, and whether it is whole and below `bound`.
#[inline(always)]
fn position<T: Element>(index: T, bound: usize) -> (usize, bool) {
    // Adding 2⁵² leaves a whole number in the low bits. Unlike a cast, that can be vectorised.
    const CARRIER: f64 = (1_u64 << 52) as f64;
    let carried = index.as_f64() + CARRIER;
    let position = carried.to_bits().wrapping_sub(CARRIER.to_bits());
    (position as usize, (position < bound as u64) & (carried - CARRIER == index.as_f64()))
}

/// An index as a number. It panics unless that is whole and below `bound`.
#[inline(always)]
pub(super) fn checked_position<T: Element>(index: T, bound: usize) -> usize {
    match position(index, bound) {
        (position, true) => position,
        _ => refuse(&mut std::iter::once(index), bound),
    }
}

/// Fills `positions` from indices that lie `step` apart.
///
/// # Safety
/// There are that many indices.
#[inline(always)]
unsafe fn convert<T: Element>(
    positions: &mut [MaybeUninit<usize>],
    indices: *const T,
    step: usize,
    bound: usize,
) {
    // SAFETY: passed on from the caller.
    let (index, mut valid) = (|i: usize| unsafe { *indices.add(i * step) }, true);
    for (i, slot) in positions.iter_mut().enumerate() {
        let (position, fits) = position(index(i), bound);
        (*slot, valid) = (MaybeUninit::new(position), valid & fits);
    }
    if !valid {
        refuse(&mut (0..positions.len()).map(index), bound);
    }
}

#[cold]
fn refuse<T: Element>(indices: &mut dyn Iterator<Item = T>, bound: usize) -> ! {
    let index = indices.filter(|&index| !position(index, bound).1).last().unwrap_or(T::nan());
    panic!("index {index} is not a whole number below {bound}")
}

/// Adds the source to indexed places of the result if `SCATTER`, and otherwise copies from
/// indexed places of the source.
struct Move<const SCATTER: bool>;

impl<const SCATTER: bool> Move<SCATTER> {
    /// Moves a contiguous run that has one index.
    #[inline(always)]
    unsafe fn run_of<V: Vector>(to: *mut V::Element, from: *const V::Element, len: usize) {
        // SAFETY: the caller vouches for `len` numbers at both places.
        unsafe {
            let whole = len - len % V::LANES;
            for i in (0..whole).step_by(V::LANES) {
                let values = V::load(from.add(i));
                if SCATTER { V::load(to.add(i)) + values } else { values }.store(to.add(i));
            }
            if whole < len {
                let (to, count) = (to.add(whole), len - whole);
                let values = V::load_first(from.add(whole), count);
                if SCATTER { V::load_first(to, count) + values } else { values }
                    .store_first(to, count);
            }
        }
    }
}

impl<T: Element, const SCATTER: bool> Routine<T> for Move<SCATTER> {
    type Args = Sheet<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(
        &Sheet { at, rows, cols, bound, pitch, owned }: &Sheet<T>,
    ) {
        let [to, from, by, ..] = cols.strides;
        let [to_pitch, from_pitch] = if SCATTER { [pitch, 0] } else { [0, pitch] };
        let mut positions = [MaybeUninit::uninit(); BATCH];
        let is_runs = moves_runs(&cols);
        let along = if is_runs { rows } else { cols };
        for start in (0..along.len).step_by(BATCH) {
            let (at, positions) =
                (at.step(&along, start), &mut positions[..BATCH.min(along.len - start)]);
            // SAFETY: the caller vouches for the sheet at any index below the bound, and
            // `convert` fills `positions` with such indices before they are read.
            unsafe {
                if is_runs {
                    convert(positions, at.0[2], rows.strides[2], bound);
                    for (row, position) in positions.iter().enumerate() {
                        let (Pointers([out, source, ..]), i) =
                            (at.step(&rows, row), position.assume_init());
                        let is_owned = |i: &usize| (owned[0]..owned[1]).contains(i);
                        if !is_owned(&i) {
                            continue;
                        }
                        let later = positions
                            .get(row + AHEAD)
                            .map(|it| it.assume_init())
                            .filter(is_owned)
                            .unwrap_or(i);
                        let later = if SCATTER { out } else { source }.add(later * pitch);
                        (0..cols.len.min(128))
                            .step_by(64 / size_of::<T>())
                            .for_each(|col| prefetch(later.add(col)));
                        let (out, source) = (out.add(i * to_pitch), source.add(i * from_pitch));
                        Self::run_of::<V>(out, source, cols.len);
                    }
                    continue;
                }
                for row in 0..rows.len {
                    let Pointers([out, source, index, ..]) = at.step(&rows, row);
                    match by {
                        _ if row > 0 && rows.strides[2] == 0 => {}
                        1 => convert(positions, index, 1, bound),
                        _ => convert(positions, index, by, bound),
                    }
                    for (col, position) in positions.iter().enumerate() {
                        let i = position.assume_init();
                        let (out, value) = (
                            out.add(col * to + i * to_pitch),
                            *source.add(col * from + i * from_pitch),
                        );
                        *out = if SCATTER { *out + value } else { value };
                    }
                }
            }
        }
    }
}

/// Whether each index moves a contiguous run.
#[inline(always)]
fn moves_runs(cols: &Axis) -> bool {
    matches!(cols.strides, [1, 1, 0, ..])
}

pub(super) struct Indexed<T> {
    entry: Entry<Sheet<T>>,
    /// At least two loops.
    axes: Nest,
    bound: usize,
    pitch: usize,
    /// The loop that threads may share.
    shared: Option<usize>,
    /// Whether they share the indexed places instead, as other instructions on the result do.
    shares_places: bool,
}

impl<T: Element> Indexed<T> {
    pub fn new<const SCATTER: bool>(axes: Nest, bound: usize, pitch: usize) -> Self {
        // The indexed operand has no stride along the indexed loop, so the other gives the order.
        let mut axes = nest::streamline(axes, usize::from(SCATTER));
        while axes.len() < 2 {
            axes.insert(0, Axis::UNIT);
        }
        let loops = axes.iter().map(|axis| (axis.len - 1, axis.strides[0]));
        let is_distinct =
            are_distinct(loops.chain(SCATTER.then_some((bound.saturating_sub(1), pitch))));
        let shared = axes.iter().position(|axis| is_distinct && axis.strides[0] > 0);
        let shares_places = SCATTER
            && pitch > 0
            && shared == Some(axes.len() - 1)
            && axes.last().is_some_and(moves_runs);
        Self {
            entry: <Move<SCATTER> as Routine<T>>::entry(),
            axes,
            bound,
            pitch,
            shared,
            shares_places,
        }
    }
}

impl<T: Element> Kernel<T> for Indexed<T> {
    fn cycles(&self) -> usize {
        let [outer @ .., cols] = &self.axes[..] else { return 0 };
        let row =
            if moves_runs(cols) { 2 * cols.len.div_ceil(simd::lanes::<T>()) } else { 2 * cols.len };
        nest::points(outer) * (row + 6)
    }

    unsafe fn run(&self, at: &Pointers<T>) {
        let &Self { ref axes, bound, pitch, shared, .. } = self;
        let cycles = if shared.is_some() { self.cycles() } else { 0 };
        let run = |cycles: usize, owned: [usize; 2]| {
            nest::for_each_sheet(axes, shared.unwrap_or(0), cycles, at, |&at, &rows, &cols| {
                // SAFETY: the caller vouches for the nest, and whatever the indices are, threads
                // write apart, along `shared` or at the indices that they own.
                unsafe { (self.entry)(&Sheet { at, rows, cols, bound, pitch, owned }) }
            });
        };
        match self.shares_places {
            true => threads::split(bound, 1, cycles, |part| run(0, [part.start, part.end])),
            false => run(cycles, [0, bound]),
        }
    }
}
