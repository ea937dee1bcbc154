//! The checker, against right gradients and planted mistakes.

mod by_hand;
mod inside;
mod planted;
mod random_graphs;
mod traps;
