//! The primitive ops. Every public op is one of these or a composite of them.

use tapegrad_kernels::Dims;
use tapegrad_kernels::math::{Binary, Unary};

/// A set of axes, or of the labels of a contraction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct AxisSet(pub u16);

impl AxisSet {
    /// The first `rank` axes.
    #[inline]
    pub fn all(rank: usize) -> Self {
        Self(((1_u32 << rank) - 1) as u16)
    }

    #[inline]
    pub fn only(axis: usize) -> Self {
        Self(1 << axis)
    }

    #[inline]
    pub fn contains(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }

    #[inline]
    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = usize> {
        (0..self.0.bit_width() as usize).filter(move |&axis| self.contains(axis))
    }

    /// How many members are below `axis`.
    pub fn count_below(self, axis: usize) -> usize {
        Self(self.0 & Self::all(axis).0).len()
    }

    /// Where `axis` stands among the members, if it is one.
    pub fn position(self, axis: usize) -> Option<usize> {
        self.contains(axis).then(|| self.count_below(axis))
    }
}

impl std::ops::BitOr for AxisSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromIterator<usize> for AxisSet {
    fn from_iter<I: IntoIterator<Item = usize>>(axes: I) -> Self {
        axes.into_iter().fold(Self(0), |set, axis| set | Self::only(axis))
    }
}

/// `out = Σ a·b`, summed over the labels that `out` lacks. Each tensor's axes are its labels in
/// rising order, and each label is in at least two of the three.
///
/// With labels `m, k, n`, a matrix product has `a = {m, k}`, `b = {k, n}` and `out = {m, n}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pattern {
    pub a: AxisSet,
    pub b: AxisSet,
    pub out: AxisSet,
}

impl Pattern {
    /// The length of each label, unless the shapes do not fit the pattern.
    pub fn extents(self, a: &[usize], b: &[usize]) -> Option<Dims> {
        if (a.len(), b.len()) != (self.a.len(), self.b.len()) {
            return None;
        }
        let labels = (self.a | self.b).iter().last().map_or(0, |last| last + 1);
        let extent = |label| match (
            self.a.position(label).map(|i| a[i]),
            self.b.position(label).map(|i| b[i]),
        ) {
            (Some(a), Some(b)) => (a == b).then_some(a),
            (a, b) => a.or(b).or(Some(1)),
        };
        (0..labels).map(extent).collect()
    }
}

/// A way to fold the values along some axes into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reduction {
    Sum,
    Max,
    Min,
    /// As `Max`, but of equal values the first gets the whole gradient.
    FirstMax,
}

/// What a node computes. Numbers that may differ between replays live in the tape's bindings;
/// an op holds only their position there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    /// A bound tensor of data.
    Input(u32),
    /// A bound parameter. It shares its numbering with `Input`.
    Param(u32),
    /// Numbers in the tape's pool, from this position: scalars, labels, masks, random keys and
    /// small tensors.
    Pooled(u32),
    /// A small parameter, in the pool from this position.
    PooledParam(u32),
    /// A number that is part of the graph's identity.
    Constant,
    /// `0, 1, 2, …` along one axis.
    Iota,
    /// Numbers uniform in (0, 1), from a key.
    Random,
    /// Its input, as a node of its own.
    Identity,
    /// Its input, with no gradient.
    Detach,
    Unary(Unary),
    /// `upstream · f'(x)` from `upstream`, `x` and `f(x)`.
    Chain(Unary),
    /// Broadcasts its inputs.
    Binary(Binary),
    Reduce {
        by: Reduction,
        axes: AxisSet,
        keep: bool,
    },
    Contract(Pattern),
    Reshape,
    /// Its input seen through the [`Reindex`](super::Reindex) with this number.
    View(u32),
    /// Zeros, plus each input added through its own `Reindex`, from this number on.
    Assemble(u32),
    /// From `source` and `index` of one rank: picks along this axis and broadcasts the others.
    Gather(u8),
    /// From `values` and `index`: the transpose of `Gather`.
    Scatter(u8),
    /// A bound function with its own rule.
    Call(u32),
    /// Its first input, with the bound rule giving the gradients of the others.
    Surrogate(u32),
    /// Its input, which ends a stretch from this node on that backward passes compute again.
    Checkpoint(u32),
    /// Its input, but no plan merges what follows with other work, or runs it early.
    Barrier,
    /// Its first input, which is a copy of the second. The gradient goes to the second.
    Recomputed,
}

impl Op {
    /// How many inputs a node holds in itself, unless it keeps them in the graph's links.
    #[inline]
    pub fn inline_inputs(self) -> Option<usize> {
        match self {
            Self::Input(_) | Self::Param(_) | Self::Pooled(_) | Self::PooledParam(_) => Some(0),
            Self::Constant => Some(0),
            Self::Identity | Self::Detach | Self::Checkpoint(_) | Self::Barrier => Some(1),
            Self::Unary(_) | Self::Reduce { .. } => Some(1),
            Self::Binary(_) | Self::Contract(_) | Self::Gather(_) | Self::Recomputed => Some(2),
            _ => None,
        }
    }

    /// The number of the bound function that it uses, if any.
    pub fn external_slot(self) -> Option<usize> {
        match self {
            Self::Call(slot) | Self::Surrogate(slot) => Some(slot as usize),
            _ => None,
        }
    }

    /// Whether a gradient can flow from the node to input number `input`.
    #[inline]
    pub fn passes_gradient(self, input: usize) -> bool {
        match self {
            Self::Detach | Self::Random => false,
            Self::Binary(Binary::Less | Binary::LessEqual | Binary::Equal) => false,
            Self::Gather(_) | Self::Scatter(_) => input == 0,
            Self::Surrogate(_) | Self::Recomputed => input > 0,
            _ => true,
        }
    }

    #[inline]
    pub fn name(self) -> &'static str {
        match self {
            Self::Input(_) | Self::Pooled(_) => "input",
            Self::Param(_) | Self::PooledParam(_) => "parameter",
            Self::Constant => "constant",
            Self::Iota => "arange",
            Self::Random => "random",
            Self::Identity => "identity",
            Self::Detach => "detach",
            Self::Unary(function) => function.name(),
            Self::Chain(_) => "slope",
            Self::Binary(function) => function.name(),
            Self::Reduce { by: Reduction::Sum, .. } => "sum",
            Self::Reduce { by: Reduction::Max | Reduction::FirstMax, .. } => "max",
            Self::Reduce { by: Reduction::Min, .. } => "min",
            Self::Contract(_) => "matmul",
            Self::Reshape => "reshape",
            Self::View(_) => "view",
            Self::Assemble(_) => "assemble",
            Self::Gather(_) => "gather",
            Self::Scatter(_) => "scatter",
            Self::Call(_) | Self::Surrogate(_) => "custom",
            Self::Checkpoint(_) | Self::Barrier | Self::Recomputed => "checkpoint",
        }
    }
}
