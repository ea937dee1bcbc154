//! Sums and other folds. Long ones go in rounds of short pieces, which keeps them accurate, lets
//! threads share them, and fixes their order from the shape alone.

use std::cmp::Reverse;
use std::marker::PhantomData;

use smallvec::SmallVec;

use super::Kernel;
use super::map::Map;
use super::nest::{self, Axis, Nest, Pointers};
use super::scratch::with_scratch;
use crate::float::Float;
use crate::math::Binary;
use crate::program::{Fold, Formula};
use crate::simd::{self, Element, Entry, Routine, Vector};

/// The most terms that go into one lane of a running total.
const TERMS: usize = 256;
/// The same in a fold of several rounds, each of which adds its own error.
const ROUND_TERMS: usize = 32;

/// A fold, known at compile time.
trait Folding {
    const START: f64;
    /// Whether a term is the product of two sources.
    const PAIRED: bool = false;

    fn merge<V: Vector>(a: V, b: V) -> V;
    /// Merges the lanes of a vector.
    fn across<V: Vector>(total: V) -> V::Element;

    /// The same for each of four.
    #[inline(always)]
    fn across_each<V: Vector>([a, b, c, d]: [V; 4]) -> [V::Element; 4] {
        [Self::across(a), Self::across(b), Self::across(c), Self::across(d)]
    }
}

struct Sum<const PAIRED: bool>;

struct Extreme<const MAX: bool>;

impl<const PAIRED: bool> Folding for Sum<PAIRED> {
    const START: f64 = 0.0;
    const PAIRED: bool = PAIRED;

    #[inline(always)]
    fn merge<V: Vector>(a: V, b: V) -> V {
        a + b
    }

    #[inline(always)]
    fn across<V: Vector>(total: V) -> V::Element {
        total.lane_sum()
    }

    #[inline(always)]
    fn across_each<V: Vector>(totals: [V; 4]) -> [V::Element; 4] {
        V::lane_sums(totals)
    }
}

impl<const MAX: bool> Folding for Extreme<MAX> {
    const START: f64 = if MAX { f64::NEG_INFINITY } else { f64::INFINITY };

    #[inline(always)]
    fn merge<V: Vector>(a: V, b: V) -> V {
        simd::extreme::<V, MAX>(a, b)
    }

    #[inline(always)]
    fn across<V: Vector>(total: V) -> V::Element {
        match V::any(total.is_nan()) {
            true => num_traits::Float::nan(),
            false if MAX => total.lane_max(),
            false => -(-total).lane_max(),
        }
    }
}

/// The inner loops of a fold. Vectors run along `lanes`, where the sources are contiguous.
struct Patch<T> {
    at: *const Pointers<T>,
    /// A kept loop.
    rows: *const Axis,
    /// Kept if the fold is vertical and summed if it is horizontal.
    lanes: *const Axis,
    terms: *const Terms,
}

/// The summed loops other than `lanes`: one by strides and the rest by offsets.
struct Terms {
    depth: Axis,
    runs: SmallVec<[usize; 2], 2>,
}

/// Takes a vector of terms from `offset` on into `total`, or only the first `count` of them.
#[inline(always)]
unsafe fn take<F: Folding, V: Vector>(
    total: &mut V,
    [a, b]: [*const V::Element; 2],
    offset: usize,
    count: Option<usize>,
) {
    let (a, b) = (a.wrapping_add(offset), if F::PAIRED { b } else { a }.wrapping_add(offset));
    // SAFETY: the caller vouches for those lanes in each source that the fold has.
    let (a, b) = unsafe {
        match count {
            None => (V::load(a), V::load(b)),
            Some(count) if F::START == 0.0 => (V::load_first(a, count), V::load_first(b, count)),
            Some(count) => (simd::load_over(total.constant(F::START), a, count), *total),
        }
    };
    *total = if F::PAIRED { a.mul_add(b, *total) } else { F::merge(*total, a) };
}

/// The same for `N` vectors side by side. With `len`, they end after that many numbers.
#[inline(always)]
unsafe fn take_run<F: Folding, V: Vector, const N: usize>(
    totals: &mut [V; N],
    from: [*const V::Element; 2],
    len: Option<usize>,
) {
    for (i, total) in totals.iter_mut().enumerate() {
        // SAFETY: passed on from the caller.
        unsafe { take::<F, V>(total, from, i * V::LANES, lanes_of::<V>(len, i)) };
    }
}

/// How many of `len` numbers fall to vector `number`.
#[inline(always)]
fn lanes_of<V: Vector>(len: Option<usize>, number: usize) -> Option<usize> {
    Some(len?.saturating_sub(number * V::LANES).min(V::LANES))
}

/// Runs a statement with `$from` at each term of the summed loops other than `lanes`.
macro_rules! for_terms {
    ($from:ident in $terms:expr, $at:expr => $body:block) => {
        for run in &$terms.runs {
            let mut $from = [$at.0[1].wrapping_add(run[0]).cast_const(), $at.0[2].wrapping_add(run[1]).cast_const()];
            for _ in 0..$terms.depth.len {
                $body
                $from = advance($from, [$terms.depth.strides[1], $terms.depth.strides[2]]);
            }
        }
    };
}

#[inline(always)]
fn advance<T>([a, b]: [*const T; 2], by: [usize; 2]) -> [*const T; 2] {
    [a.wrapping_add(by[0]), b.wrapping_add(by[1])]
}

/// Each lane is a result of its own.
struct Vertical<F>(PhantomData<F>);

impl<T: Element, F: Folding> Routine<T> for Vertical<F> {
    type Args = Patch<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(patch: &Patch<T>) {
        // SAFETY: the loops visit only the points of the patch, and results are contiguous.
        unsafe {
            let (rows, lanes, terms) = (&*patch.rows, &*patch.lanes, &*patch.terms);
            for row in 0..rows.len {
                let (mut at, mut left) = ((*patch.at).step(rows, row), lanes.len);
                while left >= 4 * V::LANES {
                    Self::columns::<V, 4>(&at, terms, None);
                    (at, left) = (at.step(lanes, 4 * V::LANES), left - 4 * V::LANES);
                }
                match left.div_ceil(V::LANES) {
                    0 => {}
                    1 => Self::columns::<V, 1>(&at, terms, Some(left)),
                    2 => Self::columns::<V, 2>(&at, terms, Some(left)),
                    _ => Self::columns::<V, 4>(&at, terms, Some(left)),
                }
            }
        }
    }
}

impl<F: Folding> Vertical<F> {
    /// Folds `N` vectors of results, or only `len` numbers of them.
    #[inline(always)]
    unsafe fn columns<V: Vector, const N: usize>(
        at: &Pointers<V::Element>,
        terms: &Terms,
        len: Option<usize>,
    ) {
        // SAFETY: passed on from the caller.
        unsafe {
            let mut totals = [V::splat(Float::of(F::START)); N];
            for_terms!(from in terms, at => { take_run::<F, V, N>(&mut totals, from, len) });
            for (i, total) in totals.iter().enumerate() {
                let to = at.0[0].wrapping_add(i * V::LANES);
                match lanes_of::<V>(len, i) {
                    Some(count) => total.store_first(to, count),
                    None => total.store(to),
                }
            }
        }
    }
}

/// The lanes of a vector fold into one result.
struct Horizontal<F>(PhantomData<F>);

impl<T: Element, F: Folding> Routine<T> for Horizontal<F> {
    type Args = Patch<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(patch: &Patch<T>) {
        // SAFETY: the loops visit only the points of the patch.
        unsafe {
            let (rows, lanes, terms) = (&*patch.rows, &*patch.lanes, &*patch.terms);
            let start = V::splat(T::of(F::START));
            let mut at = *patch.at;
            for _ in 0..rows.len {
                let (mut totals, mut end) = ([start; 4], start);
                for_terms!(from in terms, at => {
                    let (mut from, mut left) = (from, lanes.len);
                    while left >= 4 * V::LANES {
                        take_run::<F, V, 4>(&mut totals, from, None);
                        (from, left) = (advance(from, [4 * V::LANES; 2]), left - 4 * V::LANES);
                    }
                    while left > 0 {
                        let count = left.min(V::LANES);
                        take::<F, V>(&mut end, from, 0, Some(count));
                        (from, left) = (advance(from, [count; 2]), left - count);
                    }
                });
                let [a, b, c, d] = totals;
                let total = F::merge(F::merge(F::merge(a, b), F::merge(c, d)), end);
                *at.0[0] = F::across(total);
                at = at.step(rows, 1);
            }
        }
    }
}

/// As [`Horizontal`] for short rows, four at a time, which share the cost of the loops.
struct FourRows<F>(PhantomData<F>);

impl<T: Element, F: Folding> Routine<T> for FourRows<F> {
    type Args = Patch<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(patch: &Patch<T>) {
        // SAFETY: the loops visit only the points of the patch. Spare rows repeat the last.
        unsafe {
            let (at, rows, len) = (*patch.at, *patch.rows, (*patch.lanes).len);
            let whole = len - len % V::LANES;
            for first in (0..rows.len).step_by(4) {
                let at = [0, 1, 2, 3].map(|i| at.step(&rows, (first + i).min(rows.len - 1)).0);
                let mut totals = [V::splat(T::of(F::START)); 4];
                for offset in (0..whole).step_by(V::LANES) {
                    for (total, [_, a, b, ..]) in totals.iter_mut().zip(at) {
                        take::<F, V>(total, [a, b], offset, None);
                    }
                }
                for (total, [_, a, b, ..]) in totals.iter_mut().zip(at) {
                    take::<F, V>(total, [a, b], whole, Some(len - whole));
                }
                for (result, [to, ..]) in F::across_each(totals).into_iter().zip(at) {
                    *to = result;
                }
            }
        }
    }
}

/// Which routine a pass uses.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Vertical,
    Horizontal,
    FourRows,
}

/// A fold in one round.
struct Pass<T> {
    way: Way,
    entry: Entry<Patch<T>>,
    /// The kept loops, then `rows`, then `lanes`.
    axes: Nest,
    terms: Terms,
    shared: usize,
    cycles: usize,
}

fn is_contiguous(fold: Fold, axis: &Axis) -> bool {
    axis.strides[1] == 1 && (fold != Fold::Dot || axis.strides[2] == 1)
}

impl<T: Element> Pass<T> {
    fn new(fold: Fold, mut kept: Nest, mut summed: Nest) -> Self {
        let cycles = nest::points(&kept) * nest::points(&summed) * size_of::<T>() / 16;
        let down = kept.iter().position(|axis| axis.strides[0] == 1 && is_contiguous(fold, axis));
        let along = summed.iter().position(|axis| is_contiguous(fold, axis));
        let lanes = match (down, along) {
            (Some(number), _) => kept.remove(number),
            (_, Some(number)) => summed.remove(number),
            _ => Axis::UNIT,
        };
        let rows = nest::take_least(&mut kept, |axis| (axis.len < 4, axis.strides[1]));
        let depth = nest::take_least(&mut summed, |axis| Reverse(axis.len));
        let runs = nest::offsets(&summed, 1).into_iter().zip(nest::offsets(&summed, 2));
        let terms = Terms { depth, runs: runs.map(|(a, b)| [a, b]).collect() };
        kept.extend([rows, lanes]);
        let shared = (0..kept.len()).max_by_key(|&i| kept[i].strides[0]).unwrap_or(0);
        let cycles = if kept[shared].strides[0] > 0 { cycles } else { 0 };

        let is_short =
            summed.is_empty() && depth.len == 1 && lanes.len <= ROUND_TERMS * simd::lanes::<T>();
        let way = match down {
            Some(_) => Way::Vertical,
            None if is_short && rows.len >= 3 => Way::FourRows,
            None => Way::Horizontal,
        };
        fn entry<T: Element, F: Folding>(way: Way) -> Entry<Patch<T>> {
            match way {
                Way::Vertical => <Vertical<F> as Routine<T>>::entry(),
                Way::Horizontal => <Horizontal<F> as Routine<T>>::entry(),
                Way::FourRows => <FourRows<F> as Routine<T>>::entry(),
            }
        }
        let entry = match fold {
            Fold::Sum => entry::<T, Sum<false>>,
            Fold::Dot => entry::<T, Sum<true>>,
            Fold::Max => entry::<T, Extreme<true>>,
            Fold::Min => entry::<T, Extreme<false>>,
        }(way);
        Self { way, entry, axes: kept, terms, shared, cycles }
    }
}

impl<T: Element> Kernel<T> for Pass<T> {
    fn cycles(&self) -> usize {
        let (width, [outer @ .., lanes]) = (simd::lanes::<T>(), &self.axes[..]) else { return 0 };
        let vectors = lanes.len.div_ceil(width);
        let (term, finish) = match self.way {
            Way::Vertical => (vectors.max(3), 6 * vectors.div_ceil(4)),
            // The last vectors of a row wait on each other.
            Way::Horizontal => (vectors + 2 * (vectors % 4), 16),
            Way::FourRows => (vectors, 5),
        };
        nest::points(outer) * (term * self.terms.depth.len * self.terms.runs.len() + finish)
    }

    unsafe fn run(&self, at: &Pointers<T>) {
        nest::for_each_sheet(&self.axes, self.shared, self.cycles, at, |at, rows, lanes| {
            // SAFETY: the caller vouches for the nest. Threads share a kept loop, and a checked
            // fold writes each result to a place of its own.
            unsafe { (self.entry)(&Patch { at, rows, lanes, terms: &self.terms }) }
        });
    }
}

/// A long fold: pieces into scratch memory, then a fold of those.
struct Rounds<T> {
    pieces: Pass<T>,
    last_piece: Pass<T>,
    /// Steps from the first piece to the last.
    to_last: Axis,
    rest: Box<dyn Kernel<T>>,
    scratch: usize,
}

impl<T: Element> Kernel<T> for Rounds<T> {
    fn cycles(&self) -> usize {
        self.pieces.cycles() + self.last_piece.cycles() + self.rest.cycles()
    }

    unsafe fn run(&self, &at: &Pointers<T>) {
        with_scratch(self.scratch, |partial| {
            let (mut into, mut from) = (at, at);
            (into.0[0], from.0[1]) = (partial, partial);
            // SAFETY: the pieces cover the caller's nest and fill the scratch that `rest` reads.
            unsafe {
                self.pieces.run(&into);
                self.last_piece.run(&into.step(&self.to_last, 1));
                self.rest.run(&from);
            }
        });
    }
}

/// A fold of a few terms as elementwise passes, which fill vectors at any strides.
struct TermByTerm<T> {
    /// Takes the first two terms, and each of the others.
    first: Map<T>,
    rest: Map<T>,
    offsets: SmallVec<usize, 2>,
}

impl<T: Element> TermByTerm<T> {
    fn new(fold: Fold, axes: &Nest) -> Option<Self> {
        let merge = match fold {
            Fold::Sum => Binary::Add,
            Fold::Max => Binary::Maximum,
            Fold::Min => Binary::Minimum,
            Fold::Dot => return None,
        };
        let (summed, kept): (Nest, Nest) =
            axes.iter().copied().partition(|axis| axis.strides[0] == 0);
        // The second source lies like the operand with the given number.
        let pass = |like: usize| {
            let axis = |it: &Axis| Axis {
                strides: [it.strides[0], it.strides[1], it.strides[like], 0, 0],
                ..*it
            };
            Map::new(Formula::Binary(merge), kept.iter().map(axis).collect())
        };
        ((2..=16).contains(&nest::points(&summed)) && nest::points(&kept) >= 64).then(|| Self {
            first: pass(1),
            rest: pass(0),
            offsets: nest::offsets(&summed, 1),
        })
    }
}

impl<T: Element> Kernel<T> for TermByTerm<T> {
    fn cycles(&self) -> usize {
        (self.rest.cycles() + 40) * (self.offsets.len() - 1)
    }

    unsafe fn run(&self, &Pointers([out, source, ..]): &Pointers<T>) {
        for (term, &offset) in self.offsets.iter().enumerate().skip(1) {
            let (pass, so_far) = if term == 1 { (&self.first, source) } else { (&self.rest, out) };
            // SAFETY: each pass visits the points of the caller's nest that have this term.
            unsafe { pass.run(&Pointers([out, source.add(offset), so_far, out, out])) };
        }
    }
}

pub(super) fn prepare<T: Element>(fold: Fold, axes: Nest) -> Box<dyn Kernel<T>> {
    let (by_terms, at_once) = (TermByTerm::new(fold, &axes), in_rounds(fold, axes, TERMS));
    match by_terms {
        Some(by_terms) if by_terms.cycles() < at_once.cycles() => Box::new(by_terms),
        _ => at_once,
    }
}

/// A fold that takes one round if no lane gets more than `most` terms.
fn in_rounds<T: Element>(fold: Fold, axes: Nest, most: usize) -> Box<dyn Kernel<T>> {
    let (summed, kept): (Nest, Nest) = axes.into_iter().partition(|axis| axis.strides[0] == 0);
    let (mut summed, mut kept) = (nest::streamline(summed, 1), nest::streamline(kept, 1));
    let horizontal = summed.iter().any(|axis| is_contiguous(fold, axis) && axis.len >= 32);
    let (terms, lanes) = (nest::points(&summed), if horizontal { 32 } else { 1 });
    if terms <= lanes * most {
        return Box::new(Pass::new(fold, kept, summed));
    }

    // Cut the outermost loop if that makes pieces short enough, since it keeps them contiguous.
    let limit = lanes * ROUND_TERMS;
    let long = nest::take_least(&mut summed, |axis| {
        (terms / axis.len).max(limit).saturating_mul(2) - usize::from(axis.strides[1] > 1)
    });
    let piece = (limit / nest::points(&summed)).clamp(1, long.len - 1);
    let piece = if long.len == 2 { 1 } else { piece.max(2) };
    let (full, results) = ((long.len - 1) / piece, nest::points(&kept));
    let (mut second, mut dense) = (Nest::new(), 1);
    for axis in kept.iter_mut().rev() {
        second.push(Axis { len: axis.len, strides: [axis.strides[0], dense, 0, 0, 0] });
        (axis.strides[0], dense) = (dense, dense * axis.len);
    }
    second.push(Axis { len: full + 1, strides: [0, results, 0, 0, 0] });
    let mut pieces = Axis { len: full, strides: long.strides.map(|stride| stride * piece) };
    pieces.strides[0] = results;
    let with =
        |axes: &Nest, axis: Axis| std::iter::once(axis).chain(axes.iter().copied()).collect();
    let second_fold = if fold == Fold::Dot { Fold::Sum } else { fold };
    Box::new(Rounds {
        pieces: Pass::new(fold, with(&kept, pieces), with(&summed, long.with_len(piece))),
        last_piece: Pass::new(fold, kept, with(&summed, long.with_len(long.len - full * piece))),
        to_last: Axis { len: 1, strides: pieces.strides.map(|stride| stride * full) },
        rest: in_rounds(second_fold, second, ROUND_TERMS),
        scratch: (full + 1) * results,
    })
}
