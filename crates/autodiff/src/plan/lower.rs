//! The one lowering from ops to instructions, used by direct runs and by plans.

use smallvec::SmallVec;
use tapegrad_kernels::math::{Binary, Unary};
use tapegrad_kernels::{Dims, Epilogue, Fold, Formula, Instruction, Kind, Loss, Operand};

use crate::graph::{AxisSet, Graph, Id, Op, Pattern, Reduction, Reindex};
use crate::tensor::Layout;

/// Where the numbers of a leaf are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Input(u32),
    Param(u32),
    Pooled(u32),
    PooledParam(u32),
    /// The bits of an `f64`.
    Constant(u64),
    Iota,
}

/// How a value comes about: an op, with what only derivatives care for gone and room for fusion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Work<'g> {
    Source(Source),
    /// The same as its input.
    Alias,
    Reshape,
    View(&'g Reindex),
    Map(Formula),
    Reduce {
        fold: Fold,
        axes: AxisSet,
        keep: bool,
    },
    Contract {
        pattern: Pattern,
        addend: bool,
        epilogue: Epilogue,
        sparse: [bool; 2],
    },
    Assemble(&'g [Reindex]),
    Gather(usize),
    /// Onto a third input if there is one, and otherwise onto zeros.
    Scatter(usize),
    Random,
    Call(u32),
    /// The total of a loss, from its `Slope`, the predictions and the targets.
    Loss {
        loss: Loss,
        scale: u64,
    },
    /// Of the shape of its input. The `Loss` that reads it fills it in.
    Slope,
}

impl<'g> Work<'g> {
    #[inline]
    pub fn of(graph: &'g Graph, id: Id) -> Self {
        match graph.op(id) {
            Op::Input(slot) => Self::Source(Source::Input(slot)),
            Op::Param(slot) => Self::Source(Source::Param(slot)),
            Op::Pooled(start) => Self::Source(Source::Pooled(start)),
            Op::PooledParam(start) => Self::Source(Source::PooledParam(start)),
            Op::Constant => Self::Source(Source::Constant(graph.constant(id).to_bits())),
            Op::Iota => Self::Source(Source::Iota),
            Op::Random => Self::Random,
            Op::Identity | Op::Detach | Op::Surrogate(_) => Self::Alias,
            Op::Checkpoint(_) | Op::Barrier | Op::Recomputed => Self::Alias,
            Op::Unary(function) => Self::Map(Formula::Unary(function)),
            Op::Chain(function) => Self::Map(Formula::Chain(function)),
            Op::Binary(function) => Self::Map(Formula::Binary(function)),
            Op::Reduce { by, axes, keep } => {
                let fold = match by {
                    Reduction::Sum => Fold::Sum,
                    Reduction::Max | Reduction::FirstMax => Fold::Max,
                    Reduction::Min => Fold::Min,
                };
                Self::Reduce { fold, axes, keep }
            }
            Op::Contract(pattern) => {
                let is_sparse = |input: usize| {
                    matches!(
                        graph.op(graph.inputs(id)[input]),
                        Op::Unary(Unary::Relu) | Op::Chain(Unary::Relu)
                    )
                };
                Self::Contract {
                    pattern,
                    addend: false,
                    epilogue: Epilogue::None,
                    sparse: [0, 1].map(is_sparse),
                }
            }
            Op::Reshape => Self::Reshape,
            Op::View(_) => Self::View(&graph.views(id)[0]),
            Op::Assemble(_) => Self::Assemble(graph.views(id)),
            Op::Gather(axis) => Self::Gather(axis.into()),
            Op::Scatter(axis) => Self::Scatter(axis.into()),
            Op::Call(slot) => Self::Call(slot),
        }
    }

    /// The layout of the result, if it is only another look at its input's numbers.
    pub fn as_view(self, input: &Layout, shape: &[usize]) -> Option<Layout> {
        match self {
            Self::Alias => Some(input.clone()),
            Self::Reshape => input.reshaped(shape),
            Self::View(view) => Some(view.apply(input, shape)),
            _ => None,
        }
    }
}

/// A value's place in a buffer.
#[derive(Clone, Debug)]
pub(crate) struct Located {
    pub buffer: u32,
    pub layout: Layout,
    /// See [`Operand::advance`].
    pub advance: usize,
}

impl Located {
    pub fn new(buffer: u32, layout: Layout) -> Self {
        Self { buffer, layout, advance: 0 }
    }

    pub fn with_layout(&self, layout: Layout) -> Self {
        Self { layout, ..*self }
    }

    fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// An operand that goes through these numbers in loops of its own.
    fn with_strides(&self, strides: &[usize]) -> Operand {
        let Self { buffer, advance, .. } = *self;
        Operand { buffer, offset: self.layout.offset, strides: strides.into(), advance }
    }

    /// An operand whose axes are the last of `rank` loops.
    fn stretched(&self, rank: usize) -> Operand {
        Operand { advance: self.advance, ..self.layout.operand(self.buffer, rank) }
    }

    /// An operand whose axes are the last of `labels`, among `rank` loops.
    fn spread(&self, labels: AxisSet, rank: usize) -> Operand {
        let own = self.stretched(labels.len());
        let stride = |label| labels.position(label).map_or(0, |axis| own.strides[axis]);
        Operand { strides: (0..rank).map(stride).collect(), ..own }
    }
}

pub(crate) fn map(formula: Formula, out: &Located, inputs: &[&Located]) -> Instruction {
    let operands =
        [out].into_iter().chain(inputs.iter().copied()).map(|it| it.stretched(out.shape().len()));
    Instruction {
        kind: Kind::Map(formula),
        extents: out.layout.shape.clone(),
        operands: operands.collect(),
    }
}

/// Emits the instructions that compute `out`. Sources, views and calls have none.
pub(crate) fn lower(
    work: Work<'_>,
    out: &Located,
    inputs: &[&Located],
    emit: &mut dyn FnMut(Instruction),
) {
    match work {
        Work::Source(_) | Work::Alias | Work::View(_) | Work::Call(_) => {
            unreachable!("{work:?} is not made of instructions")
        }
        Work::Map(formula) => emit(map(formula, out, inputs)),
        Work::Reshape => {
            let layout = out.layout.reshaped(inputs[0].shape()).expect("a reshaped copy is dense");
            emit(map(Formula::Copy, &out.with_layout(layout), inputs));
        }
        Work::Reduce { fold, axes, keep } => {
            let (extents, rank) = (inputs[0].layout.shape.clone(), inputs[0].shape().len());
            let kept = (0..rank).filter(|&axis| keep || !axes.contains(axis)).collect();
            let sources = inputs.iter().map(|input| input.stretched(rank));
            let operands = [out.spread(kept, rank)].into_iter().chain(sources).collect();
            emit(Instruction { kind: Kind::Reduce(fold), extents, operands });
        }
        Work::Contract { pattern, addend, epilogue, sparse } => {
            let extents = pattern
                .extents(inputs[0].shape(), inputs[1].shape())
                .expect("checked when recorded");
            let labels = [pattern.out, pattern.a, pattern.b, pattern.out, pattern.out];
            let operands = [&out].into_iter().chain(inputs).zip(labels);
            let operands = operands.map(|(it, labels)| it.spread(labels, extents.len())).collect();
            emit(Instruction {
                kind: Kind::Contract { addend, epilogue, sparse },
                extents,
                operands,
            });
        }
        Work::Assemble(views) => assemble(views, out, inputs, emit),
        Work::Gather(axis) => {
            let (source, bound, pitch) = indexed(inputs[0], axis);
            let operands = vec![
                out.stretched(out.shape().len()),
                source,
                inputs[1].stretched(out.shape().len()),
            ];
            emit(Instruction {
                kind: Kind::Gather { bound, pitch },
                extents: out.layout.shape.clone(),
                operands,
            });
        }
        Work::Scatter(axis) => {
            let onto = &inputs[2..];
            emit(map(if onto.is_empty() { Formula::Zero } else { Formula::Copy }, out, onto));
            emit(scatter(axis, out, inputs));
        }
        Work::Slope => {}
        Work::Loss { loss, scale } => {
            let cols = inputs[1].shape().last().copied().unwrap_or(1);
            let extents = SmallVec::from([inputs[1].layout.len() / cols, cols]);
            let matrix = |it: &Located| match it.layout.is_dense() {
                true => it.with_strides(&[cols, 1]),
                false => it.with_strides(&it.layout.strides),
            };
            let targets = if loss == Loss::Softmax {
                inputs[2].with_strides(&[1, 0])
            } else {
                matrix(inputs[2])
            };
            let operands =
                vec![matrix(inputs[0]), out.with_strides(&[0, 0]), matrix(inputs[1]), targets];
            emit(Instruction { kind: Kind::Loss { loss, scale }, extents, operands });
        }
        Work::Random => {
            let operands = vec![out.with_strides(&[1]), inputs[0].with_strides(&[0])];
            emit(Instruction {
                kind: Kind::Random,
                extents: SmallVec::from([out.layout.len()]),
                operands,
            });
        }
    }
}

/// Adds values to what `out` holds, at their indices along `axis`.
pub(super) fn scatter(axis: usize, out: &Located, inputs: &[&Located]) -> Instruction {
    let ((target, bound, pitch), rank) = (indexed(out, axis), out.shape().len());
    Instruction {
        kind: Kind::Scatter { bound, pitch },
        extents: inputs[0].layout.shape.clone(),
        operands: vec![target, inputs[0].stretched(rank), inputs[1].stretched(rank)],
    }
}

/// An operand that an index moves along `axis`, with that axis's length and stride.
fn indexed(it: &Located, axis: usize) -> (Operand, usize, usize) {
    let mut operand = it.stretched(it.shape().len());
    let pitch = std::mem::take(&mut operand.strides[axis]);
    (operand, it.shape()[axis], pitch)
}

fn assemble(
    views: &[Reindex],
    out: &Located,
    parts: &[&Located],
    emit: &mut dyn FnMut(Instruction),
) {
    let filled = || views.iter().zip(parts).filter(|(_, part)| part.layout.len() > 0);
    let target =
        |view: &Reindex, part: &Located| out.with_layout(view.apply(&out.layout, part.shape()));
    let apart_along = |axis: usize| {
        let mut ranges: SmallVec<_, 4> =
            filled().map(|(view, part)| view.range(axis, part.shape())).collect();
        ranges.sort_unstable();
        ranges.array_windows().all(|[last, next]| last.1 < next.0)
    };
    // Parts that cannot meet are copied, and need no zeros under them if they fill the result.
    let apart = (0..out.shape().len()).any(apart_along)
        && filled().all(|(view, part)| target(view, part).layout.is_injective());
    if !apart || filled().map(|(_, part)| part.layout.len()).sum::<usize>() < out.layout.len() {
        emit(map(Formula::Zero, out, &[]));
    }
    for (view, part) in filled() {
        let target = target(view, part);
        emit(match apart {
            true => map(Formula::Copy, &target, &[part]),
            false => map(Formula::Binary(Binary::Add), &target, &[&target, part]),
        });
    }
}

/// The shape with one axis cut to `part` of its `whole`.
pub(super) fn cut(shape: &[usize], axis: Option<usize>, part: usize, whole: usize) -> Dims {
    let mut shape = Dims::from(shape);
    if let Some(axis) = axis {
        shape[axis] = shape[axis] / whole * part;
    }
    shape
}
