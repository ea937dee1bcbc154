//! Elementwise instructions.

use std::marker::PhantomData;

use super::Kernel;
use super::check::sources_of;
use super::copy::{CopyMatrix, Transfer};
use super::expression::{self, Expression};
use super::nest::{self, Axis, Nest, Pointers};
use super::scratch::with_scratch;
use crate::math::{Binary, Unary};
use crate::program::Formula;
use crate::simd::{self, Element, Entry, MAX_LANES, Routine, Vector};

/// The two innermost loops. Along `cols`, the destination is contiguous and each source is
/// contiguous or constant.
struct Sheet<T> {
    at: *const Pointers<T>,
    rows: *const Axis,
    cols: *const Axis,
}

/// Applies an expression to a sheet.
struct Fill<E>(PhantomData<E>);

impl<T: Element, E: Expression> Routine<T> for Fill<E> {
    type Args = Sheet<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(sheet: &Sheet<T>) {
        // SAFETY: each row reads and writes `cols.len` numbers of a contiguous operand and one of
        // a constant one.
        unsafe {
            let (Pointers(mut at), mut rows, mut cols) = (*sheet.at, *sheet.rows, *sheet.cols);
            let one = V::splat(T::one());
            let [mut to_step, mut steps @ .., _] = cols.strides.map(|stride| stride * V::LANES);
            // Rows of one vector, as in pooling, are walked as one long row with gaps.
            let moves_alike = |i: usize| (cols.strides[i] == 0) == (rows.strides[i] == 0);
            if cols.len == V::LANES
                && rows.strides[0] >= V::LANES
                && (1..=E::SOURCES).all(moves_alike)
            {
                [to_step, steps[0], steps[1], steps[2], _] = rows.strides;
                (cols.len, rows.len) = (rows.len * V::LANES, 1);
            }
            // A constant source is read from a vector of copies, so one loop serves all cases.
            let mut copies = [one; 3];
            for _ in 0..rows.len {
                let (mut to, mut from) = (at[0], [at[1], at[2], at[3]]);
                for i in 0..E::SOURCES {
                    if steps[i] == 0 {
                        copies[i] = V::splat(*from[i]);
                        from[i] = (&raw mut copies[i]).cast();
                    }
                }
                let (mut sources, mut next, mut left) = ([one; 3], [one; 3], cols.len);
                while left >= 2 * V::LANES {
                    for i in 0..E::SOURCES {
                        (sources[i], next[i]) = (V::load(from[i]), V::load(from[i].add(steps[i])));
                        from[i] = from[i].wrapping_add(2 * steps[i]);
                    }
                    let results = E::evaluate_two(sources, next);
                    results[0].store(to);
                    results[1].store(to.add(to_step));
                    (to, left) = (to.wrapping_add(2 * to_step), left - 2 * V::LANES);
                }
                while left > 0 {
                    let count = left.min(V::LANES);
                    for i in 0..E::SOURCES {
                        // Ones in the spare lanes keep every function off its slow path.
                        sources[i] = simd::load_over(one, from[i], count);
                        from[i] = from[i].wrapping_add(steps[i]);
                    }
                    E::evaluate(sources).store_first(to, count);
                    (to, left) = (to.wrapping_add(to_step), left - count);
                }
                at = Pointers(at).step(&rows, 1).0;
            }
        }
    }
}

fn entry<T: Element>(formula: Formula) -> Entry<Sheet<T>> {
    struct Filling<T>(PhantomData<T>);

    impl<T: Element> expression::Visitor for Filling<T> {
        type Output = Entry<Sheet<T>>;

        fn visit<E: Expression>(self) -> Self::Output {
            <Fill<E> as Routine<T>>::entry()
        }
    }
    expression::visit(formula, Filling(PhantomData))
}

/// Evaluates a formula on single numbers.
pub(super) fn on_numbers<T: Element>(formula: Formula, mut sources: [T; 3]) -> T {
    let mut result = T::zero();
    let [a, b, c] = [&raw mut sources[0], &raw mut sources[1], &raw mut sources[2]];
    let at = Pointers([&raw mut result, a, b, c, c]);
    // SAFETY: a sheet of one point touches one number of each operand.
    unsafe { entry(formula)(&Sheet { at: &at, rows: &Axis::UNIT, cols: &Axis::UNIT }) };
    result
}

/// A formula that can be applied to two loops with any strides.
pub(super) struct Applier<T> {
    formula: Formula,
    entry: Entry<Sheet<T>>,
    copy: Entry<Transfer<T>>,
}

/// Numbers in the pieces through which operands with awkward strides are staged.
const STAGE: usize = 128 * MAX_LANES;

impl<T: Element> Applier<T> {
    pub fn new(formula: Formula) -> Self {
        Self { formula, entry: entry(formula), copy: <CopyMatrix as Routine<T>>::entry() }
    }

    /// # Safety
    /// As for [`Kernel::run`], over these two loops.
    #[inline]
    pub unsafe fn apply(&self, at: &Pointers<T>, rows: &Axis, cols: &Axis) {
        let [to, a, b, c, _] = cols.strides;
        // SAFETY: passed on from the caller. The first call's strides are those of a `Sheet`.
        unsafe {
            if (to == 1 || cols.len == 1) && (a | b | c) <= 1 {
                (self.entry)(&Sheet { at, rows, cols });
            } else {
                self.apply_in_stages(*at, *rows, *cols);
            }
        }
    }

    #[inline(never)]
    unsafe fn apply_in_stages(&self, at: Pointers<T>, rows: Axis, cols: Axis) {
        let matrix = |at: Pointers<T>, i: usize| (at.0[i], [rows.strides[i], cols.strides[i]]);
        if self.formula == Formula::Copy {
            let shape = [rows.len, cols.len];
            // SAFETY: the same elements as the caller vouches for.
            return unsafe {
                (self.copy)(&Transfer { to: matrix(at, 0), from: matrix(at, 1), shape })
            };
        }
        // Rows of the destination that overlap must each see the row before.
        let height =
            if rows.strides[0] > (cols.len - 1) * cols.strides[0] { rows.len.min(32) } else { 1 };
        let width = STAGE / height.next_power_of_two();
        with_scratch(4 * STAGE, |stage: *mut T| {
            for row in (0..rows.len).step_by(height) {
                for col in (0..cols.len).step_by(width) {
                    let shape = [height.min(rows.len - row), width.min(cols.len - col)];
                    let corner = at.step(&rows, row).step(&cols, col);
                    let (mut staged, mut piece) =
                        (corner, [rows.with_len(shape[0]), cols.with_len(shape[1])]);
                    // SAFETY: each staged piece has at most `STAGE` numbers and its own slot.
                    unsafe {
                        for i in (0..=sources_of(self.formula)).filter(|&i| cols.strides[i] > 1) {
                            (staged.0[i], piece[0].strides[i], piece[1].strides[i]) =
                                (stage.add(i * STAGE), width, 1);
                            if i > 0 {
                                let to = (staged.0[i], [width, 1]);
                                (self.copy)(&Transfer { to, from: matrix(corner, i), shape });
                            }
                        }
                        (self.entry)(&Sheet { at: &staged, rows: &piece[0], cols: &piece[1] });
                        if cols.strides[0] > 1 {
                            (self.copy)(&Transfer {
                                to: matrix(corner, 0),
                                from: (stage, [width, 1]),
                                shape,
                            });
                        }
                    }
                }
            }
        });
    }
}

pub(super) struct Map<T> {
    applier: Applier<T>,
    /// At least two loops.
    axes: Nest,
    /// The loop that threads share, and the work if they may.
    shared: usize,
    cycles: usize,
}

impl<T: Element> Map<T> {
    pub fn new(formula: Formula, axes: Nest) -> Self {
        let mut axes = nest::streamline(axes, 0);
        let cols = axes.pop().unwrap_or(Axis::UNIT);
        // A source that runs across the columns is read fastest with its own direction as rows.
        let across = (1..=sources_of(formula)).find(|&i| cols.strides[i] > 1);
        let rows = nest::take_least(&mut axes, |axis| match across {
            Some(i) => axis.strides[i].wrapping_sub(1),
            None => usize::from(axis.len < 8),
        });
        axes.extend([rows, cols]);
        let shared = (0..axes.len()).max_by_key(|&i| axes[i].strides[0]).unwrap_or(0);
        let cycles = nest::points(&axes) * size_of::<T>() * cycles_per_line(formula) / 64;
        let cycles = if nest::separates_writes(&axes, shared) { cycles } else { 0 };
        Self { applier: Applier::new(formula), axes, shared, cycles }
    }
}

/// A rough cost for 64 bytes of results, which only decides whether to fork.
fn cycles_per_line(formula: Formula) -> usize {
    use Unary::{Abs, Negate, Relu, Square};
    match formula {
        Formula::Unary(Abs | Negate | Relu | Square) | Formula::Chain(Abs | Relu | Square) => 6,
        Formula::Unary(_) | Formula::Chain(_) => 16,

        Formula::Binary(Binary::Pow | Binary::Atan2 | Binary::LogisticLoss) => 50,
        _ => 6,
    }
}

impl<T: Element> Kernel<T> for Map<T> {
    fn cycles(&self) -> usize {
        let (lanes, [outer @ .., cols]) = (simd::lanes::<T>(), &self.axes[..]) else { return 0 };
        let vector = cycles_per_line(self.applier.formula) / 3;
        let row = 8
            + cols.len.div_ceil(lanes) * vector
            + if cols.len % (2 * lanes) > 0 { 4 + vector } else { 0 };
        let staged = cols.strides.iter().filter(|&&stride| stride > 1).count();
        nest::points(outer) * (row + staged * cols.len)
    }

    unsafe fn run(&self, at: &Pointers<T>) {
        // Operands that start together are the same, so this has been done in place.
        if at.0[0] == at.0[1] && self.applier.formula == Formula::Copy {
            return;
        }
        nest::for_each_sheet(&self.axes, self.shared, self.cycles, at, |at, rows, cols| {
            // SAFETY: the caller vouches for the nest, and threads write apart along `shared`.
            unsafe { self.applier.apply(at, rows, cols) }
        });
    }
}
