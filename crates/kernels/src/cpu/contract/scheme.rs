//! Chooses how to compute a contraction, from its shape and strides alone.

use std::cmp::Reverse;

use super::{A, B, C, sparse, tile};
use crate::cpu::nest::{self, Axis, Nest};
use crate::simd;
use crate::threads::CYCLES_PER_TASK;

/// What a chunk may take up and still stay in the first or second level of cache.
const L1_BYTES: usize = 16 << 10;
const L2_BYTES: usize = 256 << 10;

/// Which way the vectors of a tile run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Broadcast,
    Dot,
    /// Like `Broadcast`, a row at a time, skipping the zeros of `A`.
    Sparse,
}

impl Form {
    fn tile(self, lanes: usize) -> [usize; 2] {
        match self {
            Self::Broadcast => [6, if simd::is_roomy() { 4 } else { 2 } * lanes],
            Self::Dot => [tile::dot_rows(simd::is_roomy()), 4],
            Self::Sparse => [1, sparse::WIDE * lanes],
        }
    }
}

/// A contraction seen as matrix products `C[m, n] = Σₖ A[m, k] B[k, n]`.
#[derive(Debug)]
pub(super) struct Scheme {
    pub form: Form,
    /// Whether `A` is the instruction's second source and `B` its first.
    pub swapped: bool,
    /// One product for each point of these loops.
    pub outer: Nest,
    pub m: Axis,
    pub n: Axis,
    pub k: Axis,
    /// Further summed loops. Each point of them starts a run of `k`.
    pub runs: Nest,
    /// Whether to copy an operand into a layout that suits the tiles.
    pub pack_a: bool,
    pub pack_b: bool,
    /// The chunks in which `m`, `n`, `k` and the runs are taken.
    pub chunk_m: usize,
    pub chunk_n: usize,
    pub chunk_k: usize,
    pub chunk_runs: usize,
    /// The width of a panel of `B`.
    pub panel: usize,
    /// The rows and columns of a full register tile.
    pub tile: [usize; 2],
    /// An estimate of the time that it all takes.
    pub cycles: usize,
    /// Bytes of the next chunk of `B` to prefetch at each step of a tile.
    pub pace: usize,
    /// Whether it is one small product that needs no chunks, packing or threads.
    pub is_one_piece: bool,
}

/// The size of the parts when `len` is cut evenly into parts of at most about `limit`.
fn even_chunk(len: usize, limit: usize, unit: usize) -> usize {
    if len <= limit {
        return len.max(1).next_multiple_of(unit);
    }
    len.div_ceil(len.div_ceil(limit.max(unit))).next_multiple_of(unit)
}

/// The loops of a contraction, sorted by which operands move along them.
struct Loops {
    /// Those of `A` alone and those of `B` alone.
    sides: [Nest; 2],
    batch: Nest,
    summed: Nest,
}

/// A way to do it, by the numbers of its main loops.
#[derive(Clone, Copy)]
struct Choice {
    form: Form,
    swapped: bool,
    main: [Option<usize>; 3],
}

impl Loops {
    fn new(axes: Nest) -> Self {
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
            summed = Nest::from_elem(Axis::UNIT.with_len(0), 1);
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
        Choice { form, swapped, main: [m, n, k] }
    }

    /// The loops `m`, `n` and `k`, with `A` and `B` in their own slots.
    fn main(&self, choice: Choice) -> [Axis; 3] {
        let swapped = usize::from(choice.swapped);
        let groups = [&self.sides[swapped], &self.sides[1 - swapped], &self.summed];
        [0, 1, 2].map(|i| {
            oriented(choice.main[i].map_or(Axis::UNIT, |main| groups[i][main]), choice.swapped)
        })
    }

    /// Estimated cycles, on a core that starts two vector multiply-adds in each.
    fn cycles(&self, choice: Choice, size: usize, lanes: usize) -> f64 {
        let [m, n, k] = self.main(choice);
        let kept = self.sides.iter().chain([&self.batch]).map(|axes| nest::points(axes));
        let products = kept.product::<usize>() / (m.len * n.len);
        let runs = (nest::points(&self.summed) / k.len.max(1)) as f64;
        let (rows, cols, depth) = (m.len as f64, n.len as f64, k.len as f64);
        let strided = |axis: &Axis, operand: usize| axis.len > 1 && axis.strides[operand] != 1;
        let packing = |across: &Axis, operand: usize| {
            let turns = !strided(across, operand) || !strided(&k, operand);
            let squares = (across.len.div_ceil(lanes) * k.len.div_ceil(lanes)) as f64;
            let by_numbers = 1.2 * depth * across.len as f64;
            let by_squares = if turns { 3.0 * lanes as f64 * squares } else { by_numbers };
            runs * (60.0 + by_numbers.min(by_squares))
        };
        let one = match choice.form {
            Form::Broadcast => {
                let vectors = n.len.div_ceil(lanes) as f64;
                let step = (rows * vectors / 2.0).max(m.len.div_ceil(6) as f64 * 4.0);
                let finish = if strided(&n, C) { 2.0 * cols } else { 2.0 * vectors };
                let pack = if strided(&n, B) { packing(&n, B) } else { 0.0 };
                step * runs * (depth + 0.5) + rows * (finish + 4.0) + pack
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
                let aligned = [m.strides[A], n.strides[B]].iter().all(|pitch| pitch % lanes == 0);
                // Tall tiles hide their loads, as long as one side stays in the first cache.
                let hidden = simd::is_roomy() && m.len.min(n.len) * k.len * size <= 3 * L1_BYTES;
                let each = if aligned { 0.58 } else { 0.7 } - if hidden { 0.06 } else { 0.0 };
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
        products as f64 * (one + 40.0)
    }
}

fn oriented(mut axis: Axis, swapped: bool) -> Axis {
    if swapped {
        axis.strides.swap(A, B);
    }
    axis
}

impl Scheme {
    /// `size` is the bytes in a number and `lanes` the numbers in a vector.
    pub fn new(axes: Nest, sparse: [bool; 2], size: usize, lanes: usize) -> Self {
        let loops = Loops::new(axes);
        let ways =
            [Form::Broadcast, Form::Dot].into_iter().flat_map(|form| [(form, false), (form, true)]);
        let ways = ways.chain(
            [false, true]
                .into_iter()
                .filter(|&swapped| sparse[usize::from(swapped)])
                .map(|swapped| (Form::Sparse, swapped)),
        );
        let costed = ways.map(|(form, swapped)| {
            let choice = loops.choice(form, swapped);
            (loops.cycles(choice, size, lanes) as usize, choice)
        });
        let (cycles, choice) = costed.min_by_key(|way| way.0).expect("dense ways always exist");
        let (Choice { form, swapped, main }, [m, n, k]) = (choice, loops.main(choice));
        let others = |axes: &Nest, main: Option<usize>| -> Nest {
            let others = axes.iter().enumerate().filter(|&(i, _)| Some(i) != main);
            others.map(|(_, &axis)| oriented(axis, swapped)).collect()
        };
        let mut outer = others(&loops.batch, None);
        outer.extend(others(&loops.sides[usize::from(swapped)], main[0]));
        outer.extend(others(&loops.sides[usize::from(!swapped)], main[1]));
        let runs = others(&loops.summed, main[2]);

        let panel = match form {
            Form::Broadcast => 2 * lanes,
            Form::Dot => 1,
            Form::Sparse => sparse::WIDE * lanes,
        };
        let mut scheme = Self {
            form,
            swapped,
            outer,
            m,
            n,
            k,
            runs,
            panel,
            tile: form.tile(lanes),
            cycles,
            pack_a: false,
            pack_b: false,
            chunk_m: 48,
            chunk_n: 0,
            chunk_k: 0,
            chunk_runs: 0,
            pace: 0,
            is_one_piece: false,
        };
        scheme.fit_caches(size);
        scheme.choose_pace(size, lanes);
        scheme.is_one_piece = scheme.outer.is_empty()
            && !scheme.pack_a
            && !scheme.pack_b
            && scheme.chunk_n >= n.len
            && scheme.chunk_k >= k.len
            && scheme.chunk_runs >= nest::points(&scheme.runs)
            && cycles < 2 * CYCLES_PER_TASK;
        scheme
    }

    /// Rows of a batch come from far memory, one contiguous chunk after another. Asking for the
    /// next chunk while computing on this one hides the wait.
    fn choose_pace(&mut self, size: usize, lanes: usize) {
        let Self { m, n, k, chunk_n, .. } = *self;
        let bytes = chunk_n * k.len * size;
        if k.strides[B] == 1
            && n.strides[B] == k.len
            && self.chunk_k >= k.len
            && chunk_n < n.len
            && bytes <= 4 * L1_BYTES
        {
            let depth = if self.form == Form::Broadcast { k.len } else { k.len / lanes };
            let steps = m.len.div_ceil(self.tile[0]) * chunk_n.div_ceil(self.tile[1]) * depth;
            self.pace = bytes.div_ceil(steps.max(1)).min(64);
        }
    }

    fn fit_caches(&mut self, size: usize) {
        let Self { m, n, k, .. } = *self;
        let depth = k.len * nest::points(&self.runs);
        let strided = |axis: &Axis, operand: usize| axis.len > 1 && axis.strides[operand] != 1;
        // With little of `A`, keep a panel of `B` in the first cache and sweep `A` past it.
        // Otherwise keep a strip of `A` there and sweep a wide chunk of `B` from the second.
        let little_a = m.len * depth.min(512) * size <= 64 << 10;
        let (limit_k, b_bytes) = match self.form {
            Form::Sparse => {
                (self.pack_a, self.pack_b, self.chunk_m) = (true, true, even_chunk(m.len, 256, 1));
                (1024, usize::MAX)
            }
            Form::Dot => {
                (self.pack_a, self.pack_b) = (strided(&k, A), strided(&k, B));
                let packs = self.pack_a || self.pack_b;
                (
                    if packs { 512 } else { L1_BYTES / 4 / size },
                    if packs || m.len <= self.tile[0] { L2_BYTES } else { L1_BYTES },
                )
            }
            Form::Broadcast => {
                // Steps of many lines, or of a power of two, crowd a few sets of the cache.
                let crowds = |step: usize| {
                    let bytes = step * size;
                    (k.len >= 32 && (bytes >= 1024 || bytes.is_multiple_of(512)))
                        || (k.len > 8 && bytes.is_multiple_of(4096))
                };
                let straddles = k.len >= 32 && !k.strides[B].is_multiple_of(self.panel / 2);
                self.pack_a = m.strides[A] == 1
                    && n.len >= 4 * self.panel
                    && m.len >= 24
                    && crowds(k.strides[A]);
                self.pack_b =
                    strided(&n, B) || (m.len >= 48 && (crowds(k.strides[B]) || straddles));
                match m.len {
                    ..=6 if !self.pack_b && n.len * size >= 1024 => (32, usize::MAX),
                    _ if little_a && !self.pack_a => (512, L1_BYTES),
                    _ => (256, L2_BYTES),
                }
            }
        };
        self.chunk_k = even_chunk(k.len, limit_k, if k.len > limit_k { 16 } else { 1 });
        self.chunk_runs = even_chunk(nest::points(&self.runs), (limit_k / self.chunk_k).max(1), 1);
        let column_bytes = self.chunk_k * self.chunk_runs * size;
        self.chunk_n = even_chunk(n.len, (b_bytes / column_bytes).max(1), self.tile[1]);
    }
}
