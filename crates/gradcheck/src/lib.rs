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

// From the outside in: `check` records a function, `taped` goes through the orders, and a `pass`
// takes one. For each input, `search` picks lines, and `judge` has a `trial` decide each from
// `differences`. `examine` sums that up as a `report`, and `blame` looks for the op at fault.
mod blame;
mod check;
mod differences;
mod examine;
pub mod hand;
mod judge;
mod mlp;
mod norms;
mod pass;
mod pattern;
mod plain;
mod plot;
mod replayed;
mod report;
mod search;
mod subject;
mod taped;
mod trial;

pub use check::GradCheck;
pub use hand::Objective;
pub use norms::GradientNorms;
pub use plain::PlainCheck;
pub use report::{Culprit, Entry, InputReport, Mode, Opinion, Pattern, Report, Tally, Verdict};
