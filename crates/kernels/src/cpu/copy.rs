//! Copies a matrix from any strides to any strides.

use crate::simd::{Element, Order, Routine, Vector};

/// The start of a matrix, and its strides along rows and columns.
pub(super) type Matrix<T> = (*mut T, [usize; 2]);

pub(super) struct Transfer<T> {
    pub to: Matrix<T>,
    pub from: Matrix<T>,
    pub shape: [usize; 2],
}

/// Keeps the compiler from giving each line of a square a running pointer, as they would not fit
/// in registers.
#[inline(always)]
fn opaque(pitches: [usize; 2]) -> [usize; 2] {
    pitches.map(std::hint::black_box)
}

/// Covers a narrow matrix with slabs of a vector by at most a cell, which overlap at the edges.
/// `turn` takes a slab's place along the `long` and the `short` side, and its thickness.
#[inline(always)]
fn for_each_slab<V: Vector>(long: usize, short: usize, turn: impl Fn(usize, usize, usize)) {
    let starts =
        |len: usize, step: usize| (0..len.div_ceil(step)).map(move |i| (i * step).min(len - step));
    if short < V::CELL {
        for along in starts(long, V::LANES) {
            turn(along, 0, short);
        }
    } else {
        for along in starts(long, V::LANES) {
            for across in starts(short, V::CELL) {
                turn(along, across, V::CELL);
            }
        }
    }
}

/// Transposes `lines ≥ LANES` lines of `count ≤ CELL` numbers that have no gaps between them, into
/// long lines if `GATHER` and otherwise out of those. One load or store serves several of them.
#[inline(always)]
unsafe fn turn_dense<V: Vector, const GATHER: bool>(
    short: *mut V::Element,
    (long, pitch): (*mut V::Element, usize),
    [lines, count]: [usize; 2],
) {
    let (cell, cells) = (V::CELL, V::LANES / V::CELL);
    // One order gives each short line a cell, and the other sorts a long line. Or they undo that.
    let [by_cells, sorted] = match GATHER {
        true => [
            Order::from_fn::<V::Element>(|lane| lane / cell * count + lane % cell),
            Order::from_fn::<V::Element>(|lane| lane % cells * cell + lane / cells),
        ],
        false => [
            Order::from_fn::<V::Element>(|lane| match count {
                2 => lane / 2 * cell + lane % 2,
                3 => lane / 3 * cell + lane % 3,
                _ => lane,
            }),
            Order::from_fn::<V::Element>(|lane| lane % cell * cells + lane / cell),
        ],
    };
    for first in (0..lines).step_by(V::LANES) {
        let first = first.min(lines - V::LANES);
        // SAFETY: the caller vouches for the level and for both sets of lines.
        unsafe {
            let some = |number: usize| short.add((first + number * cells) * count);
            let mut vectors = [V::splat(num_traits::zero()); 4];
            for (i, vector) in vectors.iter_mut().enumerate().take(cell) {
                *vector = match GATHER {
                    true => by_cells.of(V::load_first(some(i), cells * count)),
                    false => sorted.of(V::load(long.add(i.min(count - 1) * pitch + first))),
                };
            }
            for (i, &turned) in V::transpose_cells(vectors).iter().enumerate().take(cell) {
                match GATHER {
                    true if i < count => sorted.of(turned).store(long.add(i * pitch + first)),
                    true => {}
                    false => by_cells.of(turned).store_first(some(i), cells * count),
                }
            }
        }
    }
}

pub(super) struct CopyMatrix;

impl<T: Element> Routine<T> for CopyMatrix {
    type Args = Transfer<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(transfer: &Transfer<T>) {
        let Transfer { to: (to, to_strides), from: (from, from_strides), shape: [rows, cols] } =
            *transfer;
        let ([to_row, to_col], [from_row, from_col]) = (to_strides, from_strides);
        let turns = to_col == 1 && from_row == 1;
        let is_dense = |count: usize, pitch: usize, lines: usize| {
            V::ROOMY && pitch == count && (2..=V::CELL).contains(&count) && lines >= V::LANES
        };
        // SAFETY: every access is to an element of one of the two matrices.
        unsafe {
            if to_col == 1 && from_col == 1 {
                for row in 0..rows {
                    let (to, from) = (to.add(row * to_row), from.add(row * from_row));
                    let mut col = 0;
                    while col + 2 * V::LANES <= cols {
                        V::load(from.add(col)).store(to.add(col));
                        V::load(from.add(col + V::LANES)).store(to.add(col + V::LANES));
                        col += 2 * V::LANES;
                    }
                    while col < cols {
                        let count = V::LANES.min(cols - col);
                        V::load_first(from.add(col), count).store_first(to.add(col), count);
                        col += count;
                    }
                }
            } else if turns && rows >= V::LANES && cols >= V::LANES {
                // Squares at the edges overlap their neighbours and write the same values again.
                for band in (0..cols).step_by(2 * V::LANES) {
                    for row in (0..rows).step_by(V::LANES) {
                        let row = row.min(rows - V::LANES);
                        for col in (band..cols.min(band + 2 * V::LANES)).step_by(V::LANES) {
                            let col = col.min(cols - V::LANES);
                            let square = from.add(row + col * from_col);
                            let [to_row, from_col] = opaque([to_row, from_col]);
                            V::transpose(to.add(row * to_row + col), to_row, square, from_col);
                        }
                    }
                }
            } else if turns && is_dense(rows, from_col, cols) {
                turn_dense::<V, true>(from, (to, to_row), [cols, rows]);
            } else if turns && is_dense(cols, to_row, rows) {
                turn_dense::<V, false>(to, (from, from_col), [rows, cols]);
            } else if turns && rows > 1 && cols >= V::LANES {
                for_each_slab::<V>(
                    cols,
                    rows,
                    #[inline(always)]
                    |col, row, count| {
                        let (to, from) =
                            (to.add(row * to_row + col), from.add(row + col * from_col));
                        V::gather_columns(to, to_row, from, from_col, count);
                    },
                );
            } else if turns && cols > 1 && rows >= V::LANES {
                for_each_slab::<V>(
                    rows,
                    cols,
                    #[inline(always)]
                    |row, col, count| {
                        let (to, from) =
                            (to.add(row * to_row + col), from.add(row + col * from_col));
                        V::scatter_columns(to, to_row, from, from_col, count);
                    },
                );
            } else if to_col == 1 && from_col == 2 && 2 * cols >= V::LANES {
                // Pooling and strided convolution mostly take every second number.
                for row in 0..rows {
                    for col in (0..cols).step_by(V::LANES) {
                        let (from, count) =
                            (from.add(row * from_row + 2 * col), V::LANES.min(cols - col));
                        let low = V::LANES.min(2 * count - 1);
                        let high = V::load_first(from.add(low), 2 * count - 1 - low);
                        V::load_first(from, low)
                            .evens(high)
                            .store_first(to.add(row * to_row + col), count);
                    }
                }
            } else {
                let mut loops = [(rows, to_row, from_row), (cols, to_col, from_col)];
                if cols < rows && cols < 8 {
                    loops.reverse();
                }
                let [(outer, to_outer, from_outer), (inner, to_inner, from_inner)] = loops;
                for i in 0..outer {
                    let (to, from) = (to.add(i * to_outer), from.add(i * from_outer));
                    for j in 0..inner {
                        *to.add(j * to_inner) = *from.add(j * from_inner);
                    }
                }
            }
        }
    }
}
