//! The ways to see a contraction as matrix products, and what each would cost.

use std::cmp::Reverse;

use super::scheme::DEEPEST_SCATTERED;
use super::{A, B, C, D, sparse, tile};
use crate::cpu::nest::{self, Axis, Nest};
use crate::simd;

/// Which way the vectors of a tile run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Broadcast,
    Dot,
    /// Like `Broadcast`, a row at a time, skipping the zeros of `A`.
    Sparse,
}

impl Form {
    /// The rows and columns of a full register tile.
    pub fn tile(self, lanes: usize) -> [usize; 2] {
        match self {
            Self::Broadcast => [6, if simd::is_roomy() { 4 } else { 2 } * lanes],
            Self::Dot => [tile::dot_rows(simd::is_roomy()), 4],
            Self::Sparse => [1, sparse::WIDE * lanes],
        }
    }
}

/// The loops of a contraction, sorted by which operands move along them.
pub(super) struct Loops {
    /// Those of `A` alone and those of `B` alone.
    sides: [Nest; 2],
    batch: Nest,
    summed: Nest,
}

/// A way to do it, by the numbers of its main loops.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub form: Form,
    pub swapped: bool,
    main: [Option<usize>; 3],
    /// How many columns it leaves to a fringe.
    pub fringe: usize,
}

impl Loops {
    pub fn new(axes: Nest) -> Self {
        let [mut left, mut right, mut batch, mut summed] = std::array::from_fn(|_| Nest::new());
        for axis in axes {
            match axis.strides {
                [0, ..] => summed.push(axis),
                [_, _, 0, ..] => left.push(axis),
                [_, 0, ..] => right.push(axis),
                _ => batch.push(axis),
            }
        }
        if summed.iter().any(|axis| axis.len == 0) {
            summed = Nest::from([Axis::UNIT.with_len(0)]);
        }
        let sides = [left, right].map(|side| nest::streamline(side, C));
        Self { sides, batch: nest::streamline(batch, C), summed: nest::streamline(summed, B) }
    }

    fn choice(&self, form: Form, swapped: bool) -> Choice {
        let (a, b) = if swapped { (B, A) } else { (A, B) };
        let best = |axes: &Nest, suits: &dyn Fn(&Axis) -> bool| {
            (0..axes.len()).rev().min_by_key(|&i| (!suits(&axes[i]), Reverse(axes[i].len)))
        };
        let m = best(&self.sides[a - A], &|_| true);
        let n = best(&self.sides[b - A], &|n| form != Form::Broadcast || n.strides[C] == 1);
        let k =
            best(&self.summed, &|k| form != Form::Dot || k.strides[a] == 1 || k.strides[b] == 1);
        Choice { form, swapped, main: [m, n, k], fringe: 0 }
    }

    /// The loops `m`, `n` and `k`, with `A` and `B` in their own slots.
    pub fn main(&self, choice: Choice) -> [Axis; 3] {
        let swapped = usize::from(choice.swapped);
        let groups = [&self.sides[swapped], &self.sides[1 - swapped], &self.summed];
        let [m, n, k] = [0, 1, 2].map(|i| {
            oriented(choice.main[i].map_or(Axis::UNIT, |main| groups[i][main]), choice.swapped)
        });
        [m, n.with_len(n.len - choice.fringe), k]
    }

    /// The loops around the products, and the summed loops around `k`.
    pub fn others(&self, Choice { swapped, main, .. }: Choice) -> (Nest, Nest) {
        let others = |axes: &Nest, main: Option<usize>| -> Nest {
            let others = axes.iter().enumerate().filter(|&(i, _)| Some(i) != main);
            others.map(|(_, &axis)| oriented(axis, swapped)).collect()
        };
        let mut outer = others(&self.batch, None);
        outer.extend(others(&self.sides[usize::from(swapped)], main[0]));
        outer.extend(others(&self.sides[usize::from(!swapped)], main[1]));
        (outer, others(&self.summed, main[2]))
    }

    /// The same choice without the columns that fill only a part of a vector, and the loops of
    /// one product of those.
    pub fn fringed(&self, choice: Choice, lanes: usize) -> Option<(Choice, Self)> {
        let [m, n, _] = self.main(choice);
        let fringe = n.len % lanes;
        let is_ragged = choice.form == Form::Broadcast && fringe > 0 && n.len > lanes;
        (is_ragged && m.strides[A] > 0 && n.strides[B] > 0).then(|| {
            let summed = self.summed.iter().map(|&axis| oriented(axis, choice.swapped));
            let axes = summed.chain([m, n.with_len(fringe)]).collect();
            (Choice { fringe, ..choice }, Self::new(axes))
        })
    }

    pub fn choices(&self, sparse: [bool; 2]) -> impl Iterator<Item = Choice> {
        let ways = [Form::Broadcast, Form::Dot, Form::Sparse].into_iter();
        ways.flat_map(|form| [(form, false), (form, true)])
            .filter(move |&(form, swapped)| form != Form::Sparse || sparse[usize::from(swapped)])
            .map(|(form, swapped)| self.choice(form, swapped))
    }

    /// The best choice that has no fringe, with its cycles.
    pub fn cheapest(&self, sparse: [bool; 2], size: usize, lanes: usize) -> (usize, Choice) {
        let costed = self.choices(sparse).map(|it| (self.cycles(it, size, lanes) as usize, it));
        costed.min_by_key(|way| way.0).expect("dense ways always exist")
    }

    /// How many matrix products a choice makes.
    pub fn products(&self, choice: Choice) -> usize {
        let [m, n, _] = self.main(choice);
        let kept = self.sides.iter().chain([&self.batch]).map(|axes| nest::points(axes));
        kept.product::<usize>() / (m.len * (n.len + choice.fringe))
    }

    /// Estimated cycles, on a core that starts two vector multiply-adds in each.
    pub fn cycles(&self, choice: Choice, size: usize, lanes: usize) -> f64 {
        let [m, n, k] = self.main(choice);
        let runs = (nest::points(&self.summed) / k.len.max(1)) as f64;
        let (rows, cols, depth) = (m.len as f64, n.len as f64, k.len as f64);
        let packing = |across: &Axis, operand: usize| {
            let turns = !strided(across, operand) || !strided(&k, operand);
            let by_numbers = 60.0 + 1.2 * depth * across.len as f64;
            runs * if turns { turning(across.len, k.len, lanes) } else { by_numbers }
        };
        let one = match choice.form {
            Form::Broadcast => {
                let vectors = n.len.div_ceil(lanes) as f64;
                // A tile of one vector has too few sums to keep the multipliers busy.
                let has_sliver = vectors == 1.0 || (!simd::is_roomy() && vectors % 2.0 == 1.0);
                let sliver = m.len.div_ceil(6) as f64 * 4.7;
                let step = match has_sliver {
                    true => rows * (vectors - 1.0) / 2.0 + sliver,
                    false => (rows * vectors / 2.0).max(sliver),
                };
                let scatter = if packs_c(&m, &n, lanes) {
                    // An addend that lies like the result is copied in as well.
                    let chunk = if lies_across(&m) { DEEPEST_SCATTERED } else { 512 };
                    let chunks = (runs * depth / chunk as f64).max(1.0);
                    let copies = (1.5 + f64::from(n.strides[D] > 1)) * chunks;
                    copies * turning(m.len, n.len, lanes)
                } else if strided(&n, C) {
                    2.0 * rows * cols
                } else {
                    0.0
                };
                let pack = if strided(&n, B) { packing(&n, B) } else { 0.0 };
                step * runs * (depth + 0.5) + rows * (2.0 * vectors + 4.0) + pack + scatter
            }
            Form::Sparse if runs != 1.0 || k.len == 0 => f64::INFINITY,
            Form::Sparse => {
                let (panels, blocks) =
                    (n.len.div_ceil(sparse::WIDE * lanes) as f64, k.len.div_ceil(64) as f64);
                let vectors = n.len.div_ceil(4 * lanes).max(2) as f64 * 4.0;
                let copy = |strided: bool| if strided { 4.0 } else { 2.0 } / lanes as f64;
                let packs = rows * depth * copy(strided(&k, A))
                    + m.len.div_ceil(256) as f64 * depth * cols * copy(strided(&n, B));
                rows * (0.29 * depth * vectors
                    + 40.0 * panels * blocks
                    + 2.0 * cols * copy(strided(&n, C)))
                    + packs
                    + 500.0
            }
            Form::Dot => {
                let tiles = (m.len.div_ceil(Form::Dot.tile(lanes)[0]) * n.len.div_ceil(4)) as f64;
                // Loads that straddle cache lines count twice.
                let aligned = [(A, m), (B, n)].iter().all(|&(operand, across)| {
                    across.strides[operand] % lanes == 0
                        || strided(&k, operand)
                        || aligns(&across, m.len * n.len, &k, lanes)
                });
                // Tall tiles hide their loads, as long as one side stays in the first cache.
                let hidden = simd::is_roomy() && m.len.min(n.len) * k.len * size <= 48 << 10;
                let each = if aligned { 0.58 } else { 0.66 } - if hidden { 0.06 } else { 0.0 };
                let step = (rows * n.len.next_multiple_of(2) as f64 * each).max(tiles * 4.0);
                let finish = if strided(&n, C) || n.len < 4 { 3.0 * cols } else { 1.5 * cols };
                let packs = [(A, m), (B, n)].map(|(operand, across)| {
                    if strided(&k, operand) { packing(&across, operand) } else { 0.0 }
                });
                step * runs * (k.len.div_ceil(lanes) as f64 + 0.5)
                    + rows * (finish + 8.0)
                    + packs[0]
                    + packs[1]
            }
        };
        self.products(choice) as f64 * (one + 40.0)
    }
}

pub(super) fn strided(axis: &Axis, operand: usize) -> bool {
    axis.len > 1 && axis.strides[operand] != 1
}

/// Whether `A` has several strips of rows, and those lie side by side in memory.
pub(super) fn lies_across(m: &Axis) -> bool {
    m.len > 6 && m.strides[A] == 1
}

/// Whether broadcast tiles had better write to scratch memory than number by number.
pub(super) fn packs_c(m: &Axis, n: &Axis, lanes: usize) -> bool {
    n.strides[C] > 1 && m.strides[C] == 1 && m.len > 1 && n.len >= lanes && m.len * n.len >= 128
}

/// Whether one side of a dot form is used often enough to be worth copying to whole cache lines.
pub(super) fn aligns(side: &Axis, results: usize, k: &Axis, lanes: usize) -> bool {
    (2..=32).contains(&side.len) && results >= 48 * side.len && k.len >= 2 * lanes
}

/// Estimated cycles to transpose a matrix.
fn turning(rows: usize, cols: usize, lanes: usize) -> f64 {
    let (short, long) = (rows.min(cols), rows.max(cols));
    60.0 + match short {
        _ if short == 1 || long < lanes => 1.2 * (rows * cols) as f64,
        _ if short < lanes => {
            (4 * long.next_multiple_of(lanes) * short.next_multiple_of(4)) as f64 / lanes as f64
        }
        _ => (5 * rows.next_multiple_of(lanes) * cols.div_ceil(lanes)) as f64,
    }
}

fn oriented(mut axis: Axis, swapped: bool) -> Axis {
    if swapped {
        axis.strides.swap(A, B);
    }
    axis
}
