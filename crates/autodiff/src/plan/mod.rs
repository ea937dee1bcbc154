//! Compiles the nodes that some outputs need into a program. Each pass has a file; [`Plan::new`]
//! gives their order.

mod arena;
mod emit;
mod fence;
mod flow;
mod fuse;
pub(crate) mod lower;
mod recompute;
mod report;
mod rows;
mod simplify;
mod stages;

pub use report::{Cost, Timing};
use tapegrad_kernels::{Executable, Float, Place, Program};

use crate::graph::{Graph, Id};

/// The numbers of a program's inputs: the plan's constants, the tape's pool, then its tensors.
const CONSTANTS: u32 = 0;
const POOL: u32 = 1;
const FIRST_TENSOR: u32 = 2;

pub(crate) struct Plan<T> {
    pub executable: Box<dyn Executable<T>>,
    pub constants: Vec<T>,
    pub listing: Listing,
}

/// A plan in the form that people read.
pub(crate) struct Listing {
    program: Program,
    /// The node behind each instruction.
    nodes: Vec<Id>,
    pub cost: Cost,
}

impl<T: Float> Plan<T> {
    pub fn new(graph: &Graph, outputs: &[Id]) -> Self {
        let (listing, constants) =
            compile(graph, outputs, size_of::<T>(), &|program| T::backend().estimate(program));
        let executable = T::backend().compile(&listing.program);
        Self { executable, constants: constants.into_iter().map(T::of).collect(), listing }
    }
}

fn compile(
    graph: &Graph,
    outputs: &[Id],
    number_size: usize,
    estimate: &dyn Fn(&Program) -> f64,
) -> (Listing, Vec<f64>) {
    let mut flow = simplify::simplify(graph, outputs);
    rows::trace(&mut flow);
    fuse::fuse(&mut flow);
    let lowered = |turned| {
        let mut flow = flow.clone();
        let cuts = stages::schedule(&mut flow, number_size, turned);
        // Sums over rows that turned out to run whole can take what follows them after all.
        fuse::fuse(&mut flow);
        recompute::recompute(&mut flow);
        emit::emit(&flow, &cuts, turned)
    };
    // Only one program is kept at a time, since that of a long graph is large.
    let cheapest = match rows::Turned::candidates(&flow)[..] {
        [only] => only,
        ref several => {
            let costed = several.iter().map(|&turned| (estimate(&lowered(turned).program), turned));
            costed.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are several").1
        }
    };
    let emit::Emitted { mut program, constants, nodes } = lowered(cheapest);
    arena::allocate(&mut program);

    let bytes = |places: &[Place]| program.extent_of(places) * number_size;
    let cost = Cost {
        instructions: nodes.len(),
        flops: flow.values.iter().map(|value| 2.0 * flow.products(value) as f64).sum(),
        arena_bytes: bytes(&[Place::Arena, Place::Partial]),
        block_bytes: bytes(&[Place::Local]),
    };
    (Listing { program, nodes, cost }, constants)
}
