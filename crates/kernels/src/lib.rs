//! The arithmetic under tapegrad: slices in, slices out.
//!
//! A [`Program`] is a list of [`Instruction`]s over strided operands and says nothing about the
//! processor. A [`Backend`] checks it once, picks kernels for it and runs it. The elementwise
//! functions are defined in [`math`], each beside its slope.
//!
//! Results never depend on the number of threads: the order of every sum comes from shapes alone.

#![allow(unsafe_code, reason = "this crate is the project's one home for it")]

mod backend;
mod cpu;
mod float;
pub mod math;
mod program;
mod simd;
pub mod threads;
mod update;

pub use backend::{Backend, Bindings, Callee, Executable, Loan, Prepared};
pub use float::Float;
pub use program::{
    Blocks, Buffer, Call, Dims, Epilogue, Fold, Formula, Instruction, Kind, Loss, Operand, Place,
    Program, RANDOM_KEY_LEN, Span, Stage, random_key,
};
pub use simd::{Level, peak_gflops};
pub use update::{Gradient, Product, Rule, Update};
