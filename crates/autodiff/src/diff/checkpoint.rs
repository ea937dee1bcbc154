//! Stretches of the tape whose values are computed again for the backward pass, and not kept.

use std::collections::HashMap;

use smallvec::SmallVec;
use tapegrad_kernels::Float;

use crate::graph::{Ancestry, Id, Node, Op, ShapeOf};
use crate::tape::{Operand, Tape, Var};

/// `f(x)`, without keeping the values inside `f` for the backward pass, which computes them again.
///
/// `f` is called once, and may capture variables and parameters. No derivative changes, and
/// random numbers come out the same both times.
///
/// ```
/// use tapegrad_autodiff::{Tape, checkpoint};
///
/// let tape = Tape::<f64>::new();
/// let x = tape.scalar(0.5);
/// let y = checkpoint(x, |x| x.sin().exp().tanh());
/// assert_eq!(y.grad(x).item(), x.sin().exp().tanh().grad(x).item());
/// ```
#[track_caller]
pub fn checkpoint<'t, T: Float>(
    x: Var<'t, T>,
    f: impl FnOnce(Var<'t, T>) -> Var<'t, T>,
) -> Var<'t, T> {
    let start = x.tape.len() as Id;
    f(x).on(x.tape).checkpoint_from(start)
}

impl<T: Float> Var<'_, T> {
    /// Ends a stretch that began at `start` with this value.
    #[track_caller]
    pub(super) fn checkpoint_from(self, start: Id) -> Self {
        self.tape.forget_after_use(start);
        self.same_shape(Op::Checkpoint(start))
    }

    /// This copy's value, with its gradient going to the original.
    pub(super) fn standing_for(self, original: Self) -> Self {
        let node = Node::binary(Op::Recomputed, self.id, original.id);
        self.derive("checkpoint", node, |_| Ok(ShapeOf::Node(original.id)))
    }

    /// Records the same op again, on other inputs of the same shapes.
    fn again(self, op: Op, inputs: &[Id]) -> Self {
        let tape = self.tape;
        let alike = |node| self.derive("checkpoint", node, |_| Ok(ShapeOf::Node(self.id)));
        let declared = |op| {
            let views = tape.with_graph(|graph| graph.views(self.id).to_vec());
            tape.declare("checkpoint", op, inputs, &views, &self.shape())
        };
        let next_view = tape.recorder.borrow().next_view();
        match op {
            _ if op.inline_inputs() == Some(1) => alike(Node::unary(op, inputs[0])),
            _ if op.inline_inputs() == Some(2) => alike(Node::binary(op, inputs[0], inputs[1])),
            Op::View(_) => declared(Op::View(next_view)),
            Op::Assemble(_) => declared(Op::Assemble(next_view)),
            _ => declared(op),
        }
    }
}

/// The stretches that a sweep is inside of, the innermost last.
#[derive(Default)]
pub(super) struct Stretches(Vec<Stretch>);

struct Stretch {
    start: Id,
    /// Where the copies, and after them the stretch's gradients, begin.
    first_copy: Id,
    copies: HashMap<Id, Id>,
}

impl Stretches {
    /// Records a copy of the stretch from `start` to `last`.
    pub fn enter<T: Float>(&mut self, start: Id, last: Var<'_, T>) {
        let (tape, first_copy) = (last.tape, last.tape.len() as Id);
        let nodes = tape.with_graph(|graph| {
            Ancestry::of([last.id], |id, next| {
                next.extend(graph.inputs(id).iter().filter(|_| id >= start))
            })
        });
        // The last value needs no copy, since what follows the stretch keeps it.
        let earlier = nodes.ids.iter().filter(|&&id| id != last.id).map(|&id| tape.var(id));
        let (inside, given): (Vec<_>, Vec<_>) =
            earlier.partition(|node| node.id >= start && !node.parts().1.is_empty());
        let barrier = |node: Var<'_, T>| match node.parts().0 {
            Op::Constant => (node.id, node.id),
            _ => (node.id, self.value_of(node).same_shape(Op::Barrier).id),
        };
        let barriers: HashMap<Id, Id> = given.into_iter().map(barrier).collect();
        let mut copies = HashMap::with_capacity(inside.len());
        for node in inside {
            let (op, inputs) = node.parts();
            let copy =
                |input: &Var<'_, T>| *copies.get(&input.id).unwrap_or_else(|| &barriers[&input.id]);
            let inputs: SmallVec<Id, 4> = inputs.iter().map(copy).collect();
            copies.insert(node.id, node.again(op, &inputs).id);
        }
        self.0.push(Stretch { start, first_copy, copies });
    }

    /// Leaves those that begin after node `id`, or all of them.
    #[inline]
    pub fn leave<T: Float>(&mut self, tape: &Tape<T>, id: Option<Id>) {
        while let Some(stretch) = self.0.pop_if(|stretch| id < Some(stretch.start)) {
            tape.forget_after_use(stretch.first_copy);
        }
    }

    /// What a rule should read for a node.
    #[inline]
    pub fn value_of<'t, T: Float>(&self, node: Var<'t, T>) -> Var<'t, T> {
        match self.0.iter().rev().find_map(|stretch| stretch.copies.get(&node.id)) {
            Some(&copy) => node.tape.var(copy).standing_for(node),
            None => node,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
