//! Traces NaN and infinity back to where they began.

use std::fmt;
use std::panic::Location;

use tapegrad_kernels::Float;

use crate::graph::Id;
use crate::tape::Var;

/// Where a value that is not finite came from.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// The op that produced it from finite inputs, or `"input"` or `"parameter"`.
    pub op: String,
    /// The line that recorded that op.
    pub location: &'static Location<'static>,
    /// Whether it arose in the op's derivative.
    pub backward: bool,
    /// The first such element: NaN or an infinity.
    pub value: f64,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pass = if self.backward { "the derivative of " } else { "" };
        write!(f, "{} first appears in {pass}{} at {}", self.value, self.op, self.location)
    }
}

impl std::error::Error for Fault {}

impl<T: Float> Var<'_, T> {
    /// If this value holds NaN or infinity, the op at which that began, forward or backward.
    /// Such values that do not reach this one, as under a mask, are passed over.
    pub fn find_fault(self) -> Option<Fault> {
        let tape = self.tape;
        let bad_element =
            |id: Id| tape.evaluate(id).values().iter().find(|x| !x.is_finite()).map(|x| x.as_f64());
        let (mut id, mut value) = (self.id, bad_element(self.id)?);
        loop {
            let inputs = tape.with_graph(|graph| graph.sources(id).to_vec());
            let bad_inputs =
                inputs.into_iter().filter_map(|input| Some((input, bad_element(input)?)));
            // NaN has one cause, where an infinity may be a mask that does no harm.
            match bad_inputs.min_by_key(|&(input, value)| (!value.is_nan(), input)) {
                Some(earlier) => (id, value) = earlier,
                None => break,
            }
        }
        let (origin, location) = tape.with_graph(|graph| (graph.first_origin(id), graph.site(id)));
        Some(Fault { op: tape.op_name(origin).to_owned(), location, backward: origin != id, value })
    }
}
