//! Chooses how to compute a contraction, from its shape and strides alone.

use super::choice::{Choice, Form, Loops, aligns, lies_across, packs_c, strided};
use super::{A, B, sparse};
use crate::cpu::nest::{self, Axis, Nest};
use crate::simd;
use crate::threads::CYCLES_PER_TASK;

/// What a chunk may take up and still stay in the first or second level of cache.
pub(super) const L1_BYTES: usize = 16 << 10;
const L2_BYTES: usize = 256 << 10;

/// The most steps of a sum that a broadcast tile takes before it adds to the result.
const DEEPEST: usize = 1200;
/// The same if each step reads cache lines of its own, of `A` or of `B`. The next tile wants them
/// or their neighbours, so they must stay in the first cache until then.
pub(super) const DEEPEST_SCATTERED: usize = 112;
/// What it costs to set up a fringe.
const FRINGE_CYCLES: usize = 600;

/// An operand that comes from far memory, one contiguous part after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stream {
    None,
    BandsOfA,
    ChunksOfB,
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
    /// Whether the tiles write to scratch memory, from which the result is copied.
    pub pack_c: bool,
    /// The columns after `n`, if they are so few that another form does them better.
    pub fringe: Option<Box<Scheme>>,
    /// The chunks in which `m`, `n`, `k` and the runs are taken.
    pub chunk_m: usize,
    pub chunk_n: usize,
    pub chunk_k: usize,
    pub chunk_runs: usize,
    /// The width of a panel of `B`.
    pub panel: usize,
    /// The width of the parts in which `B` is packed: a panel, or a whole chunk if that is small.
    pub packed_width: usize,
    /// The rows and columns of a full register tile.
    pub tile: [usize; 2],
    /// An estimate of the time that it all takes.
    pub cycles: usize,
    /// What the tiles prefetch, and how many bytes of it at each step.
    pub stream: Stream,
    pub pace: usize,
    /// Whether it is one small product that needs no chunks, packing or threads.
    pub is_one_piece: bool,
}

/// The size of the parts when `len` is cut evenly into parts of at most about `limit`.
pub(super) fn even_chunk(len: usize, limit: usize, unit: usize) -> usize {
    if len <= limit {
        return len.max(1).next_multiple_of(unit);
    }
    len.div_ceil(len.div_ceil(limit.max(unit))).next_multiple_of(unit)
}

impl Scheme {
    /// `size` is the bytes in a number and `lanes` the numbers in a vector.
    pub fn new(axes: Nest, sparse: [bool; 2], size: usize, lanes: usize) -> Self {
        let loops = Loops::new(axes);
        let (cycles, choice) = loops.cheapest(sparse, size, lanes);
        let splits = loops.choices(sparse).filter(|_| cycles > 2 * FRINGE_CYCLES);
        let splits = splits.filter_map(|it| loops.fringed(it, lanes)).map(|(body, fringe)| {
            let best = fringe.cheapest([false; 2], size, lanes);
            let extra = loops.products(body) * (best.0 + FRINGE_CYCLES);
            ((loops.cycles(body, size, lanes) as usize + extra, body), fringe, best)
        });
        match splits.filter(|((both, _), ..)| *both < cycles).min_by_key(|((both, _), ..)| *both) {
            Some((body, fringe, best)) => Self {
                fringe: Some(Box::new(Self::of(&fringe, best, size, lanes))),
                ..Self::of(&loops, body, size, lanes)
            },
            None => Self::of(&loops, (cycles, choice), size, lanes),
        }
    }

    fn of(loops: &Loops, (cycles, choice): (usize, Choice), size: usize, lanes: usize) -> Self {
        let (Choice { form, swapped, .. }, [m, n, k]) = (choice, loops.main(choice));
        let (outer, runs) = loops.others(choice);
        // With a row or two, the time goes in bringing the other factor from the second cache.
        let cycles = cycles.max(m.len.max(n.len) * k.len * size / 32);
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
            packed_width: panel,
            stream: Stream::None,
            tile: form.tile(lanes),
            cycles,
            pack_a: false,
            pack_b: false,
            pack_c: false,
            fringe: None,
            chunk_m: 48,
            chunk_n: 0,
            chunk_k: 0,
            chunk_runs: 0,
            pace: 0,
            is_one_piece: false,
        };
        scheme.fit_caches(size, lanes);
        scheme.choose_stream(size, lanes);
        scheme.is_one_piece = scheme.outer.is_empty()
            && !scheme.pack_a
            && !scheme.pack_b
            && !scheme.pack_c
            && choice.fringe == 0
            && scheme.chunk_n >= n.len
            && scheme.chunk_k >= k.len
            && scheme.chunk_runs >= nest::points(&scheme.runs)
            && cycles < 2 * CYCLES_PER_TASK;
        scheme
    }

    /// Rows of a batch come from far memory, and so do large weights. Asking for the next part
    /// while computing on this one hides the wait.
    fn choose_stream(&mut self, size: usize, lanes: usize) {
        let Self { form, m, n, k, chunk_n, tile, .. } = *self;
        let is_dense = |across: Axis, operand: usize| {
            k.strides[operand] == 1 && across.strides[operand] == k.len && self.chunk_k >= k.len
        };
        let tiles = chunk_n.div_ceil(tile[1]);
        if is_dense(n, B) && chunk_n < n.len {
            let depth = if form == Form::Broadcast { k.len } else { k.len / lanes };
            let steps = m.len.div_ceil(tile[0]) * tiles * depth;
            let pace = (chunk_n * k.len * size).div_ceil(steps.max(1)).min(64);
            (self.stream, self.pace) = (Stream::ChunksOfB, pace);
        } else if is_dense(m, A) && form == Form::Broadcast && m.len * k.len * size > 2 * L1_BYTES {
            (self.stream, self.pace) = (Stream::BandsOfA, (tile[0] * size).div_ceil(tiles));
        }
    }

    fn fit_caches(&mut self, size: usize, lanes: usize) {
        let Self { form, m, n, k, .. } = *self;
        let (limit_k, b_bytes) = match form {
            Form::Broadcast => self.fit_broadcast(size, lanes),
            Form::Dot => self.fit_dot(size, lanes),
            Form::Sparse => {
                (self.pack_a, self.pack_b, self.chunk_m) = (true, true, even_chunk(m.len, 256, 1));
                (1024, usize::MAX)
            }
        };
        self.chunk_k = even_chunk(k.len, limit_k, if k.len > limit_k { 16 } else { 1 });
        if form == Form::Dot && (self.pack_a || self.pack_b) {
            self.chunk_k = self.chunk_k.next_multiple_of(lanes);
        }
        self.chunk_runs = even_chunk(nest::points(&self.runs), (limit_k / self.chunk_k).max(1), 1);
        let column_bytes = self.chunk_k * self.chunk_runs * size;
        self.chunk_n = even_chunk(n.len, (b_bytes / column_bytes).max(1), self.tile[1]);
        if form == Form::Broadcast && self.chunk_n * column_bytes <= 2 * L1_BYTES {
            self.packed_width = self.chunk_n;
        }
    }

    /// Decides what to pack, and returns the most steps of the sum and bytes of `B` in a chunk.
    fn fit_broadcast(&mut self, size: usize, lanes: usize) -> (usize, usize) {
        let Self { m, n, k, .. } = *self;
        // Steps of many lines, or of a power of two, crowd a few sets of the cache.
        let collides = |step: usize| k.len > 8 && (step * size).is_multiple_of(4096);
        let crowds = |step: usize| {
            let bytes = step * size;
            (k.len >= 32 && (bytes >= 1024 || bytes.is_multiple_of(512))) || collides(step)
        };
        let depth = k.len * nest::points(&self.runs);
        let has_small_b = n.len * depth * size <= 6 * L1_BYTES;
        let has_large_b = n.len > self.panel && !has_small_b;
        // Narrow tiles wait longer for each line, so a copy that fills whole lines pays sooner.
        let repays = k.len >= 32 && m.len >= if simd::is_roomy() { 200 } else { 48 };
        let wastes_lines = !k.strides[B].is_multiple_of(lanes) || has_large_b;
        self.pack_a =
            lies_across(&m) && n.len >= 6 * self.panel && m.len >= 24 && crowds(k.strides[A]);
        // The runs of a convolution read the same lines again, so a copy finds them in cache.
        let has_runs = !self.runs.is_empty();
        self.pack_b = strided(&n, B)
            || (m.len >= 48 && crowds(k.strides[B]))
            || (m.len >= 16 && has_runs && collides(k.strides[B]))
            || (repays && wastes_lines);
        self.pack_c = packs_c(&m, &n, lanes);

        let scatters_b = has_large_b && !self.pack_b && !self.pack_c && !has_runs;
        match m.len {
            ..=3 if scatters_b && n.len * size >= 1024 => (32, usize::MAX),
            _ if scatters_b || lies_across(&m) => (DEEPEST_SCATTERED, L2_BYTES),
            _ if !self.pack_b && has_small_b => (DEEPEST, usize::MAX),
            // With little of `A`, keep a panel of `B` in the first cache and sweep `A` past it.
            _ if !has_runs && m.len * depth.min(512) * size <= 4 * L1_BYTES => (DEEPEST, L1_BYTES),
            // Otherwise keep a strip of `A` there and sweep a wide chunk of `B` from the second.
            _ => (DEEPEST, L2_BYTES),
        }
    }

    /// As above.
    fn fit_dot(&mut self, size: usize, lanes: usize) -> (usize, usize) {
        let Self { m, n, k, .. } = *self;
        [self.pack_a, self.pack_b] = [(m, A), (n, B)].map(|(side, operand)| {
            let straddles = !side.strides[operand].is_multiple_of(lanes);
            strided(&k, operand) || (straddles && aligns(&side, m.len * n.len, &k, lanes))
        });
        let deepest = 2 * L1_BYTES / size / m.len.min(n.len).clamp(4, 8);
        let is_one_chunk = m.len <= self.chunk_m && k.len <= deepest && self.runs.is_empty();
        let reuses_b = (!self.pack_a || is_one_chunk) && !self.pack_b && m.len > self.tile[0];
        (deepest, if reuses_b && self.runs.is_empty() { L1_BYTES } else { L2_BYTES })
    }
}
