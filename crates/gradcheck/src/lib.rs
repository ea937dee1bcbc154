//! A gradient checker that explains. It compares autodiff, finite differences and, if you have
//! one, a gradient derived by hand. There are no tolerances to tune.
//!
//! ```
//! use tapegrad_autodiff::tensor;
//! use tapegrad_gradcheck::GradCheck;
//!
//! GradCheck::of(|[x]| x.square().sin())
//!     .at([tensor![-2.5, -0.3, 0.4, 1.7]])
//!     .by_hand(|[x], upstream| [x.zip_map(upstream, |x, g| g * 2.0 * x * (x * x).cos())])
//!     .order(2)
//!     .assert();
//! ```

// Each module imports only from those above it.
mod report;

mod subject;

mod differences;

mod judge;

mod pattern;

mod search;

mod plain;

mod plot;

mod taped;

mod blame;

mod check;

pub mod hand;

mod mlp;

mod norms;

pub use check::GradCheck;
pub use hand::Objective;
pub use norms::GradientNorms;
pub use plain::PlainCheck;
pub use report::{Culprit, Entry, InputReport, Mode, Opinion, Pattern, Report, Tally, Verdict};
