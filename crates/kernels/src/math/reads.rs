//! Finds which arguments a slope reads by running it, so that no declaration can be wrong.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Math, Unary};

/// Which of a function's argument and value its slope depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reads {
    /// Whether it reads the argument.
    pub x: bool,
    /// Whether it reads the value.
    pub y: bool,
}

impl Unary {
    /// What the slope depends on. The other need not be kept for the backward pass.
    pub fn slope_reads(self) -> Reads {
        self.slope(Reads { x: true, y: false }, Reads { x: false, y: true })
    }
}

impl Reads {
    fn union(self, other: Self) -> Self {
        Self { x: self.x || other.x, y: self.y || other.y }
    }
}

macro_rules! operators_read_both {
    ($($Operator:ident $method:ident)*) => {$(
        impl $Operator for Reads {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                self.union(other)
            }
        }
    )*};
}

operators_read_both!(Add add Sub sub Mul mul Div div);

impl Neg for Reads {
    type Output = Self;
    fn neg(self) -> Self {
        self
    }
}

macro_rules! functions_read_their_argument {
    (elementary { $($Function:ident $method:ident $doc:literal,)* } derived $derived:tt) => {
        $(fn $method(self) -> Self { self })*
    };
}

impl Math for Reads {
    fn constant(self, _: f64) -> Self {
        Self { x: false, y: false }
    }

    fn less(self, other: Self) -> Self {
        self.union(other)
    }

    fn choose(self, then: Self, otherwise: Self) -> Self {
        self.union(then).union(otherwise)
    }

    crate::with_unary_functions!(functions_read_their_argument);
}
