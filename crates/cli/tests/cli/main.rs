//! The command, run as a user runs it.

mod bad_input;
mod bench;
mod check;
mod estimators;
mod support;
mod tables;
