//! Tests of the tape, plans and tensors.

mod random_graphs;
