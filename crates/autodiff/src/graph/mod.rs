//! What a tape records: a flat list of nodes, each after its inputs. It holds no numbers that
//! may change between replays, so it is the same for `f32` and `f64`.

mod ancestry;
mod op;
mod recorder;
mod reindex;

use std::panic::Location;

pub(crate) use ancestry::Ancestry;
pub(crate) use op::{AxisSet, Op, Pattern, Reduction};
pub(crate) use recorder::{Recorder, ShapeOf};
pub(crate) use reindex::{Reindex, Step};
use tapegrad_kernels::Dims;

/// The position of a node.
pub(crate) type Id = u32;

/// A line of the user's code.
pub(crate) type Site = &'static Location<'static>;

/// The 16 bytes by which a replay compares nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Node {
    op: Op,
    /// The inputs, a range of `Graph::links` that holds them, the bits of a constant, or the key of
    /// a leaf's shape.
    args: [u32; 2],
}

const _: () = assert!(size_of::<Node>() == 16);

/// Takes ops by value, so that callers can keep them in registers.
#[inline(never)]
fn same_op(a: Op, b: Op) -> bool {
    a == b
}

impl Node {
    /// The same as `==`, but a caller that knows its op pays for that op's fields alone.
    #[inline(always)]
    fn is(&self, other: Self) -> bool {
        self.args == other.args
            && match (other.op, self.op) {
                (Op::Input(a), Op::Input(b))
                | (Op::Param(a), Op::Param(b))
                | (Op::Pooled(a), Op::Pooled(b))
                | (Op::PooledParam(a), Op::PooledParam(b)) => a == b,
                (Op::Constant, Op::Constant) => true,
                (Op::Reduce { by, axes, keep }, Op::Reduce { by: b, axes: a, keep: k }) => {
                    (by, axes, keep) == (b, a, k)
                }
                (Op::Unary(a), Op::Unary(b)) => a == b,
                (Op::Binary(a), Op::Binary(b)) => a == b,
                (Op::Contract(a), Op::Contract(b)) => a == b,
                (a, b) => same_op(a, b),
            }
    }

    #[inline]
    pub fn unary(op: Op, input: Id) -> Self {
        Self { op, args: [input, 0] }
    }

    #[inline]
    pub fn binary(op: Op, a: Id, b: Id) -> Self {
        Self { op, args: [a, b] }
    }

    #[inline]
    pub fn constant(value: f64) -> Self {
        Self::holding(Op::Constant, value.to_bits())
    }

    #[inline]
    fn holding(op: Op, word: u64) -> Self {
        Self { op, args: [word as u32, (word >> 32) as u32] }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Detail {
    site: Site,
    shape: u32,
    /// The node whose rule made this one, or [`NO_ORIGIN`].
    origin: Id,
}

const NO_ORIGIN: Id = Id::MAX;

#[derive(Clone, Debug)]
pub(crate) struct Graph {
    nodes: Vec<Node>,
    details: Vec<Detail>,
    /// Shared by the nodes that keep an input's shape. The first is a scalar's.
    shapes: Vec<Dims>,
    links: Vec<Id>,
    views: Vec<Reindex>,
}

impl Default for Graph {
    fn default() -> Self {
        Self {
            nodes: Vec::new(),
            details: Vec::new(),
            shapes: vec![Dims::new()],
            links: Vec::new(),
            views: Vec::new(),
        }
    }
}

impl Graph {
    #[inline]
    pub fn op(&self, id: Id) -> Op {
        self.nodes[id as usize].op
    }

    #[inline]
    pub fn inputs(&self, id: Id) -> &[Id] {
        let Node { op, args } = &self.nodes[id as usize];
        match op.inline_inputs() {
            Some(count) => &args[..count],
            None => &self.links[args[0] as usize..args[1] as usize],
        }
    }

    /// The inputs that the node's value is computed from.
    #[inline]
    pub fn sources(&self, id: Id) -> &[Id] {
        let inputs = self.inputs(id);
        if matches!(self.op(id), Op::Surrogate(_) | Op::Recomputed) { &inputs[..1] } else { inputs }
    }

    /// The inputs that the node's gradient flows to.
    #[inline]
    pub fn upstream_of(&self, id: Id) -> impl Iterator<Item = Id> {
        let (op, inputs) = (self.op(id), self.inputs(id).iter().enumerate());
        inputs.filter(move |(number, _)| op.passes_gradient(*number)).map(|(_, &input)| input)
    }

    #[inline]
    pub fn shape(&self, id: Id) -> &[usize] {
        &self.shapes[self.details[id as usize].shape as usize]
    }

    #[inline]
    pub fn is_scalar(&self, id: Id) -> bool {
        self.details[id as usize].shape == 0
    }

    /// The value of a constant node.
    #[inline]
    pub fn constant(&self, id: Id) -> f64 {
        let [low, high] = self.nodes[id as usize].args.map(u64::from);
        f64::from_bits(high << 32 | low)
    }

    /// The map of a view, or one for each input of an assembly.
    pub fn views(&self, id: Id) -> &[Reindex] {
        match self.op(id) {
            Op::View(first) | Op::Assemble(first) => {
                &self.views[first as usize..][..self.inputs(id).len()]
            }
            _ => &[],
        }
    }

    /// Cuts a node off from its inputs, and makes it the bound tensor with this number.
    pub fn make_input(&mut self, id: Id, slot: u32) {
        self.nodes[id as usize] = Node { op: Op::Input(slot), args: [0, 0] };
    }

    /// Makes an external node a call of this bound function, on the inputs that its rule serves.
    pub fn make_call(&mut self, id: Id, slot: u32) {
        let Node { op, args } = &mut self.nodes[id as usize];
        args[0] += u32::from(matches!(op, Op::Surrogate(_)));
        *op = Op::Call(slot);
    }

    /// The user's line that made the node, or that made the op whose rule did.
    pub fn site(&self, id: Id) -> Site {
        self.details[id as usize].site
    }

    /// The node whose derivative rule made this one.
    pub fn origin(&self, id: Id) -> Option<Id> {
        Some(self.details[id as usize].origin).filter(|&origin| origin != NO_ORIGIN)
    }

    /// The op that the user wrote to cause this node, however many derivatives ago.
    pub fn first_origin(&self, id: Id) -> Id {
        std::iter::successors(Some(id), |&id| self.origin(id)).last().unwrap_or(id)
    }
}
