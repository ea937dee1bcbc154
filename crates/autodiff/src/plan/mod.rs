//! Compiles the nodes that some outputs need into a program. Each pass has a file; [`Plan::new`]
//! gives their order.

mod arena;
mod cuts;
mod emit;
mod fence;
mod flow;
mod fuse;
mod losses;
pub(crate) mod lower;
mod openings;
mod recompute;
mod report;
mod rows;
mod simplify;
mod stages;
mod weights;

pub(crate) use report::Listing;
pub use report::{Cost, Timing};
use tapegrad_kernels::{Executable, Float, Place, Program};

use crate::graph::{Graph, Id};

/// The numbers of a program's inputs: the plan's constants, the tape's pool, then its tensors.
const CONSTANTS: u32 = 0;
const POOL: u32 = 1;
const FIRST_TENSOR: u32 = 2;

/// What the passes know of the number type and the processor.
#[derive(Clone, Copy)]
struct Numbers {
    /// The bytes in one.
    size: usize,
    /// How many a vector holds.
    lanes: usize,
}

pub(crate) struct Plan<T> {
    pub executable: Box<dyn Executable<T>>,
    pub constants: Vec<T>,
    pub listing: Listing,
}

impl<T: Float> Plan<T> {
    pub fn new(graph: &Graph, outputs: &[Id]) -> Self {
        let numbers = Numbers { size: size_of::<T>(), lanes: T::backend().lanes() };
        let (emit::Emitted { program, constants, nodes }, cost) =
            compile(graph, outputs, numbers, &|program| T::backend().estimate(program));
        let (executable, listing) =
            (T::backend().compile(&program), Listing::new(&program, nodes, cost));
        Self { executable, constants: constants.into_iter().map(T::of).collect(), listing }
    }
}

fn compile(
    graph: &Graph,
    outputs: &[Id],
    numbers: Numbers,
    estimate: &dyn Fn(&Program) -> f64,
) -> (emit::Emitted, Cost) {
    let mut flow = simplify::simplify(graph, outputs);
    rows::trace(&mut flow);
    fuse::fuse(&mut flow);
    let lowered = |turned| {
        let mut flow = flow.clone();
        let cuts = stages::schedule(&mut flow, numbers, turned);
        // Sums over rows that turned out to run whole can take what follows them after all.
        fuse::fuse(&mut flow);
        losses::fuse(&mut flow, turned);
        recompute::recompute(&mut flow);
        weights::turn(&mut flow, &cuts, turned);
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
    let mut emitted = lowered(cheapest);
    arena::allocate(&mut emitted.program);
    openings::open(&mut emitted);

    let bytes = |places: &[Place]| emitted.program.extent_of(places) * numbers.size;
    let cost = Cost {
        instructions: emitted.nodes.len(),
        flops: flow.values.iter().map(|value| 2.0 * flow.products(value) as f64).sum(),
        arena_bytes: bytes(&[Place::Arena, Place::Partial]),
        block_bytes: bytes(&[Place::Local]),
    };
    (emitted, cost)
}
