//! The instruction list: what to compute and where, with no detail of any processor.

use smallvec::SmallVec;

use crate::float::Float;
use crate::math::{Binary, Unary};

/// A shape, or the strides that go with one.
pub type Dims = SmallVec<usize, 6>;

/// One loop nest. Its [destinations](Kind::destinations) are written and its sources are read.
#[derive(Clone, Debug)]
pub struct Instruction {
    /// What happens at each point of the nest.
    pub kind: Kind,
    /// The length of each loop.
    pub extents: Dims,
    /// The destination, then the sources.
    pub operands: Vec<Operand>,
}

/// The kinds of loop nest. A loop is *summed* when the destination's stride along it is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// `out = formula(sources)`. A source may be the destination itself.
    Map(Formula),
    /// Folds the sources over the summed loops.
    Reduce(Fold),
    /// `out = epilogue(Σ a·b + addend)`: any matrix product, convolution or einsum of two.
    /// The sources are `a`, `b`, the addend if there is one, and what the epilogue reads.
    Contract {
        /// Whether the third source is added to the sum. It may be the destination itself.
        addend: bool,
        /// What happens to the result while it is in cache.
        epilogue: Epilogue,
        /// Whether `a` and `b` are likely to be half zeros. Their zeros may then be skipped, even
        /// opposite a NaN.
        sparse: [bool; 2],
    },
    /// `out = source[index · pitch]`, from the sources `source` and `index`.
    Gather {
        /// Every index must be below this.
        bound: usize,
        /// The stride along the indexed axis.
        pitch: usize,
    },
    /// `out[index · pitch] += source`, from the sources `source` and `index`.
    Scatter {
        /// Every index must be below this.
        bound: usize,
        /// The stride along the indexed axis.
        pitch: usize,
    },
    /// Fills one contiguous loop with numbers uniform in (0, 1). The source is a [`random_key`].
    Random,
    /// A loss and its slope, over loops of rows and columns. It writes the slope and then the total,
    /// from the predictions and the targets. All lie row by row with no gaps, except that the slope
    /// and the predictions may both lie column by column.
    Loss {
        /// Which loss.
        loss: Loss,
        /// The bits of an `f64` that multiplies the slope.
        scale: u64,
    },
}

impl Kind {
    /// How many of the first operands are written.
    pub fn destinations(self) -> usize {
        if let Self::Loss { .. } = self { 2 } else { 1 }
    }

    /// Whether the source with this number may be the first destination itself.
    pub fn may_overwrite(self, operand: usize) -> bool {
        matches!(
            (self, operand),
            (Self::Map(_), _) | (Self::Contract { addend: true, .. }, 3) | (Self::Loss { .. }, 2)
        )
    }
}

/// A sum over predictions `x` and their targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Loss {
    /// Of `(x - target)²`. Its slope is taken to be `x - target`.
    Squared,
    /// Of [`Binary::LogisticLoss`].
    Logistic,
    /// Of the cross-entropy of each row's softmax. The targets are a class for each row.
    Softmax,
}

/// An elementwise formula.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Formula {
    /// Zero, from no sources.
    Zero,
    /// `x`.
    Copy,
    /// `f(x)`.
    Unary(Unary),
    /// `f(a, b)`.
    Binary(Binary),
    /// `upstream · f'(x)` from `upstream`, `x` and `y = f(x)`. Zero beats NaN in the product.
    Chain(Unary),
    /// `a · b + c`.
    MulAdd,
    /// The same, but zero beats NaN in the product.
    MulOrZeroAdd,
    /// `f(a, b) · c` for a function that [is a factor](Binary::is_factor). Zero beats NaN in the product.
    Times(Binary),
}

/// A way to fold many numbers into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    /// The sum.
    Sum,
    /// The sum of the products of two sources.
    Dot,
    /// The largest value, or NaN if there is one.
    Max,
    /// The smallest value, or NaN if there is one.
    Min,
}

/// The last step of a contraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Epilogue {
    /// Nothing.
    None,
    /// An activation.
    Unary(Unary),
    /// Multiplies by the slope of a function whose slope reads one value, the last source.
    Chain(Unary),
}

/// A strided view of a buffer, with one stride for each loop of its instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operand {
    /// An index into [`Program::buffers`].
    pub buffer: u32,
    /// Where the view starts.
    pub offset: usize,
    /// How far each loop moves it.
    pub strides: Dims,
    /// Inside [`Blocks`]: how far it moves for each row, or for each group in a
    /// [`Place::Partial`] buffer.
    pub advance: usize,
}

/// A run of numbers that instructions address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    /// The memory that holds it.
    pub place: Place,
    /// Its start there.
    pub start: usize,
    /// Its length.
    pub len: usize,
}

/// The memories of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// An input, by number. It is never written.
    Input(u32),
    /// An output, by number.
    Output(u32),
    /// The arena.
    Arena,
    /// The arena, where each group of blocks adds up its own part of a sum over rows.
    Partial,
    /// Scratch memory that lasts for one block.
    Local,
}

/// Instructions that run once for each block of rows. Groups of blocks run in parallel.
#[derive(Clone, Debug)]
pub struct Blocks {
    /// The number of rows.
    pub rows: usize,
    /// Rows in every block but a short last one.
    pub block_rows: usize,
    /// The number of groups that share the blocks.
    pub groups: usize,
    /// Runs at the start of each group, on its partial sums.
    pub setup: Vec<Instruction>,
    /// Runs for each full block.
    pub body: Vec<Instruction>,
    /// What stands in for the instruction at a position of `body` in each group's first block,
    /// which starts a sum instead of adding to it. That block must be a full one.
    pub openings: Vec<(usize, Instruction)>,
    /// Runs for a short last block.
    pub tail: Vec<Instruction>,
}

impl Blocks {
    /// Every instruction of every list.
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        let openings = self.openings.iter().map(|opening| &opening.1);
        self.setup.iter().chain(&self.body).chain(openings).chain(&self.tail)
    }
}

/// A contiguous part of a buffer.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// An index into [`Program::buffers`].
    pub buffer: u32,
    /// Where the part starts.
    pub offset: usize,
    /// Its length.
    pub len: usize,
}

/// A step that the owner of the program computes.
#[derive(Clone, Debug)]
pub struct Call {
    /// The owner's name for the step.
    pub function: u32,
    /// What it reads.
    pub inputs: Vec<Span>,
    /// What it writes.
    pub output: Span,
}

/// A part of a program.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "the large variant is the common one")]
pub enum Stage {
    /// One instruction, which may use several threads.
    Whole(Instruction),
    /// Many instructions over blocks of rows.
    Blocks(Blocks),
    /// A step outside the instruction set.
    Call(Call),
}

/// Stages that run in order.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// Every buffer that an operand names.
    pub buffers: Vec<Buffer>,
    /// The stages.
    pub stages: Vec<Stage>,
}

impl Program {
    /// How many numbers the given kinds of memory must hold.
    pub fn extent_of(&self, places: &[Place]) -> usize {
        let held = self.buffers.iter().filter(|buffer| places.contains(&buffer.place));
        held.map(|buffer| buffer.start.saturating_add(buffer.len)).max().unwrap_or(0)
    }
}

/// How many numbers hold the key of a [`Kind::Random`] instruction.
pub const RANDOM_KEY_LEN: usize = 4;

/// The odd constant by which SplitMix64 advances: 2⁶⁴ over the golden ratio.
pub(crate) const RANDOM_STEP: u64 = 0x9e37_79b9_7f4a_7c15;

/// The key for the stream `stream` of `seed`, after its first `skip` numbers.
pub fn random_key<T: Float>(seed: u64, stream: u64, skip: u64) -> [T; RANDOM_KEY_LEN] {
    let start = scramble(scramble(seed).wrapping_add(stream.wrapping_mul(RANDOM_STEP)));
    let state = start.wrapping_add(skip.wrapping_mul(RANDOM_STEP));
    // Sixteen bits at a time are exact in either number type.
    [0, 16, 32, 48].map(|shift| T::of(f64::from((state >> shift) as u16)))
}

/// The output function of SplitMix64 (Steele, Lea and Flood).
#[inline(always)]
pub(crate) fn scramble(state: u64) -> u64 {
    let state = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ (state >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ (state >> 31)
}
