//! What `tapegrad-gradcheck` is built from. Of this, the `tapegrad` crate exports only [`OpSite`].

mod by_ops;
mod external;
mod probe;
mod replay;
mod rules;

use std::fmt;
use std::panic::Location;

pub use external::rerun_rules;
pub use probe::Probe;
pub use replay::Replay;
pub use rules::{Rule, gradients, rules};
use tapegrad_kernels::Float;

use crate::graph::{Graph, Id};
use crate::tape::{Bindings, Bound, Tape};
use crate::tensor::Tensor;

/// An op as the user wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OpSite {
    /// Its name.
    pub op: String,
    /// The line that recorded it.
    pub location: &'static Location<'static>,
}

impl OpSite {
    /// The op that caused a node, however many derivatives ago.
    pub(crate) fn of<T: Float>(tape: &Tape<T>, id: Id) -> Self {
        let (origin, location) = tape.with_graph(|graph| (graph.first_origin(id), graph.site(id)));
        Self { op: tape.op_name(origin).to_owned(), location }
    }
}

impl fmt::Display for OpSite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.op, self.location)
    }
}

/// Cuts a node off from its inputs and gives it `value`. Returns the number that it is bound under.
fn hold<T: Float>(
    graph: &mut Graph,
    bindings: &mut Bindings<T>,
    id: Id,
    value: &Tensor<T>,
) -> usize {
    let (slot, value) = (bindings.tensors.len(), value.contiguous());
    bindings.tensors.push(Bound { data: value.data, offset: value.layout.offset });
    graph.make_input(id, slot as u32);
    slot
}

/// The numbers and functions of `bindings`, shared and not copied.
fn share<T: Float>(bindings: &Bindings<T>) -> Bindings<T> {
    Bindings {
        tensors: bindings.tensors.clone(),
        pool: bindings.pool.clone(),
        externals: bindings.externals.clone(),
        ..Bindings::default()
    }
}
