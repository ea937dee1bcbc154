//! A tensor engine with tape-based reverse-mode autodiff.

pub use tapegrad_autodiff::*;

/// Everything that most programs need: `use tapegrad::prelude::*;`.
pub mod prelude {
    pub use tapegrad_autodiff::{
        Float, Operand, Param, Rng, Runner, Tape, Tensor, Var, seeded, tensor,
    };
}
