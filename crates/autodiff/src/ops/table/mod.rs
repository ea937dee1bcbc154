//! One table drives the tests of every op. A row has the op, the same thing in plain loops, the
//! shapes to try and the shapes to refuse.

mod checks;
mod elementwise;
mod layers;
#[cfg(feature = "linalg")]
mod linalg;
mod plain;
mod structure;

use std::collections::HashSet;

use tapegrad_kernels::math::{Binary, Unary};

use crate::graph::{Op, Reduction};
use crate::{Tensor, Var};

type Function<T> = for<'t> fn(&[Var<'t, T>]) -> Var<'t, T>;

/// A shape for each operand.
type Shapes = &'static [&'static [usize]];

struct Row {
    name: &'static str,
    double: Function<f64>,
    single: Function<f32>,
    plain: fn(&[Tensor<f64>]) -> Tensor<f64>,
    cases: &'static [Shapes],
    /// The range that operands are drawn from.
    domain: (f64, f64),
    /// Shapes that do not fit, and the message that they must give.
    refusal: Option<(Shapes, &'static str)>,
}

impl Row {
    fn within(self, low: f64, high: f64) -> Self {
        Self { domain: (low, high), ..self }
    }

    fn refusing(self, shapes: Shapes, message: &'static str) -> Self {
        Self { refusal: Some((shapes, message)), ..self }
    }
}

/// `row!(cases, |operands| the op, the same in plain loops)`.
macro_rules! row {
    ($cases:expr, |$($x:ident),+| $op:expr, $plain:expr) => {
        super::Row {
            name: stringify!($op),
            double: |operands| row!(@with operands.iter().copied(), $($x)+, $op),
            single: |operands| row!(@with operands.iter().copied(), $($x)+, $op),
            plain: |operands| row!(@with operands.iter(), $($x)+, $plain),
            cases: $cases,
            domain: (-2.0, 2.0),
            refusal: None,
        }
    };
    (@with $operands:expr, $($x:ident)+, $body:expr) => {{
        let mut operands = $operands;
        $(let $x = operands.next().expect("a shape for each operand");)+
        $body
    }};
}
use row;

/// The primitives that none of `seen` is. A new primitive does not compile until it is listed.
fn primitives_missing_from(seen: &HashSet<Op>) -> Vec<String> {
    macro_rules! missing {
        ($($primitive:pat,)*) => {{
            let _exhaustive = |op: Op| match op { $($primitive)|* => () };
            [$((stringify!($primitive), seen.iter().any(|op| matches!(op, $primitive)))),*]
        }};
    }
    let kinds = missing! {
        Op::Input(_) | Op::Pooled(_), Op::Param(_) | Op::PooledParam(_),
        Op::Constant, Op::Iota, Op::Random,
        Op::Identity, Op::Detach, Op::Unary(_), Op::Chain(_), Op::Binary(_), Op::Contract(_),
        Op::Reduce { by: Reduction::Sum, .. }, Op::Reduce { by: Reduction::Max, .. },
        Op::Reduce { by: Reduction::Min, .. }, Op::Reduce { by: Reduction::FirstMax, .. },
        Op::Reshape, Op::View(_), Op::Assemble(_), Op::Gather(_), Op::Scatter(_),
        Op::Call(_), Op::Surrogate(_), Op::Checkpoint(_), Op::Barrier, Op::Recomputed,
    };
    let functions =
        Unary::ALL.iter().map(|&f| Op::Unary(f)).chain(Binary::ALL.iter().map(|&f| Op::Binary(f)));
    let kinds = kinds.into_iter().filter(|kind| !kind.1).map(|kind| kind.0.to_owned());
    kinds.chain(functions.filter(|op| !seen.contains(op)).map(|op| format!("{op:?}"))).collect()
}

fn rows() -> impl Iterator<Item = Row> {
    [
        elementwise::rows(),
        structure::rows(),
        layers::rows(),
        #[cfg(feature = "linalg")]
        linalg::rows(),
    ]
    .into_iter()
    .flatten()
}

#[test]
fn every_row_passes_every_check() {
    let failures: Vec<String> = rows().flat_map(|row| checks::failures(&row)).collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

#[test]
fn every_primitive_has_a_row() {
    let seen = rows().flat_map(|row| checks::primitives(&row)).collect();
    assert_eq!(primitives_missing_from(&seen), [""; 0]);
}
