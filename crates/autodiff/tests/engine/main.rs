//! Tests of the tape, plans and tensors.

mod batching;
mod checkpoints;
mod convolutions;
mod custom_ops;
mod edges;
mod growth;
mod losses;
mod picking;
mod products;
mod random_graphs;
mod refusals;
mod replay;
mod support;
#[cfg(feature = "linalg")]
mod systems;
mod tensors;
mod transforms;
