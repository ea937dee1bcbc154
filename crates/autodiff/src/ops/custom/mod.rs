//! Ops that users define. Their rules are written in ops, so they have every order and run in plans.

mod call;
mod elementwise;
mod gradient;

use std::panic::Location;

pub use call::CustomOp;
pub use elementwise::Elementwise;
pub use gradient::{custom_gradient, surrogate_gradient};
use tapegrad_kernels::Float;

use crate::graph::{Ancestry, Id};
use crate::tape::Var;

impl<T: Float> Var<'_, T> {
    /// The name and line of each op with a surrogate gradient that this value's gradient passes.
    pub fn surrogates(self) -> Vec<(String, &'static Location<'static>)> {
        self.tape.with_graph(|graph| {
            let passed = Ancestry::of([self.id], |id, next| next.extend(graph.upstream_of(id)));
            let surrogate = |id: Id| {
                let external = self.tape.external_of(id)?;
                external.is_surrogate().then(|| (external.name().to_owned(), graph.site(id)))
            };
            passed.ids.into_iter().filter_map(surrogate).collect()
        })
    }
}

/// A type's name without its path and parameters.
fn short_name<Type>() -> &'static str {
    let path = std::any::type_name::<Type>().split('<').next().unwrap_or_default();
    path.rsplit("::").next().unwrap_or(path)
}
