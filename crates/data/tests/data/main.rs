//! All tests of the data crate, in one binary.

mod datasets;
mod metrics;
