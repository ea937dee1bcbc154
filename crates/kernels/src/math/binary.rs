//! The functions of two numbers.

use crate::simd::{Vector, logistic_loss};

macro_rules! binary {
    ($($Function:ident $name:literal $doc:literal: |$a:ident, $b:ident| $value:expr;)*) => {
        /// A built-in function of two numbers.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Binary {
            $(#[doc = $doc] $Function,)*
        }

        impl Binary {
            /// Every function.
            pub const ALL: &[Self] = &[$(Self::$Function),*];

            /// The name that messages give it.
            #[inline]
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$Function => $name,)*
                }
            }

            /// Kernels call this on a constant, so the match folds away.
            #[inline(always)]
            pub(crate) fn value<const FUNCTION: usize, V: Vector>(a: V, b: V) -> V {
                $(if const { FUNCTION == Self::$Function as usize } {
                    let ($a, $b) = (a, b);
                    return $value;
                })*
                unreachable!()
            }

            /// Calls `visitor` with this function as a constant.
            #[inline(always)]
            pub(crate) fn visit<Visitor: BinaryVisitor>(self, visitor: Visitor) -> Visitor::Output {
                match self {
                    $(Self::$Function => visitor.visit::<{ Self::$Function as usize }>(),)*
                }
            }
        }
    };
}

impl Binary {
    /// Whether it gives masks or slopes, which are mostly made to multiply something.
    pub const fn is_factor(self) -> bool {
        matches!(self, Self::Less | Self::LessEqual | Self::Equal | Self::Clip | Self::LeakySlope)
    }
}

/// Turns a [`Binary`] known at run time into one known at compile time.
pub(crate) trait BinaryVisitor {
    type Output;
    fn visit<const FUNCTION: usize>(self) -> Self::Output;
}

binary! {
    Add "add" "`a + b`.": |a, b| a + b;
    Sub "sub" "`a - b`.": |a, b| a - b;
    Mul "mul" "`a · b`.": |a, b| a * b;
    Div "div" "`a / b`.": |a, b| a / b;
    MulOrZero "mul_or_zero" "`a · b`, but zero if either is zero, whatever the other is.":
        |a, b| a.mul_or_zero(b);
    Pow "pow" "`aᵇ`.": |a, b| a.pow(b);
    Atan2 "atan2" "The angle of the point `(b, a)`.": |a, b| a.atan2(b);
    Maximum "maximum" "The larger, or NaN if either is.": |a, b| a.maximum(b);
    Minimum "minimum" "The smaller, or NaN if either is.": |a, b| a.minimum(b);
    Less "lt" "One where `a < b`.": |a, b| a.less(b);
    LessEqual "le" "One where `a ≤ b`.": |a, b| a.indicator(a.le(b));
    Equal "eq" "One where `a = b`.": |a, b| a.indicator(a.eq(b));
    LeakySlope "leaky_slope" "One where `a` is positive, and `b` elsewhere.":
        |a, b| V::select(a.constant(0.0).lt(a), a.constant(1.0), b);
    Leaky "leaky_relu" "`a` where it is positive, and `a · b` elsewhere.":
        |a, b| V::select(a.constant(0.0).lt(a), a, a * b);
    Clip "clip" "`a`, but no further from zero than `b`.": |a, b| a.minimum(b).maximum(-b);
    Huber "huber" "`a² / 2` as far as `b` from zero, and straight from there on.": |a, b| {
        let slope = a.abs().minimum(b);
        slope * slope.mul_add(a.constant(-0.5), a.abs())
    };
    LogisticLoss "logistic_loss" "The cross-entropy of `sigmoid(a)` against the target `b`.":
        |a, b| logistic_loss(a, b);
}
