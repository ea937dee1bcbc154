//! Elementwise functions, written once for SIMD vectors and for variables on a tape.
//!
//! To add one, give it a [`Pointwise`] definition in `pointwise.rs` and a line in the list here.

mod binary;
pub(crate) mod pointwise;
mod reads;

use std::ops::{Add, Div, Mul, Neg, Sub};

pub use binary::Binary;
pub(crate) use binary::BinaryVisitor;
pub use reads::Reads;

/// An elementwise function beside its slope.
///
/// With `M` a SIMD vector these are the kernels. With `M` a variable they are the derivative
/// rule, which can be differentiated again.
pub trait Pointwise {
    /// The function.
    fn value<M: Math>(x: M) -> M;
    /// Its derivative at `x`, where its value is `y`.
    fn slope<M: Math>(x: M, y: M) -> M;
}

/// Passes the list of elementwise functions to a macro. Every [`Math`] type supplies the
/// `elementary` ones, and the `derived` ones are written in terms of those.
#[macro_export]
#[doc(hidden)]
macro_rules! with_unary_functions {
    ($then:ident) => {
        $then! {
            elementary {
                Abs abs "The absolute value. Its slope at 0 is 0.",
                Floor floor "The largest whole number that is not above the value.",
                Ceil ceil "The smallest whole number that is not below the value.",
                Round round "The nearest whole number, with ties to the even one.",
                Sqrt sqrt "The square root.",
                Exp exp "`eˣ`.",
                ExpM1 exp_m1 "`eˣ - 1`, accurate near 0.",
                Ln ln "The natural logarithm.",
                Ln1p ln_1p "`ln(1 + x)`, accurate near 0.",
                Sin sin "The sine.",
                Cos cos "The cosine.",
                Tan tan "The tangent.",
                Asin asin "The inverse sine.",
                Acos acos "The inverse cosine.",
                Atan atan "The inverse tangent.",
                Sinh sinh "The hyperbolic sine.",
                Cosh cosh "The hyperbolic cosine.",
                Tanh tanh "The hyperbolic tangent.",
                Erf erf "The error function.",
            }
            derived {
                Negate negate "`-x`.",
                Sign sign "-1, 0 or 1.",
                Square square "`x²`.",
                Recip recip "`1 / x`.",
                Rsqrt rsqrt "`1 / √x`.",
                Relu relu "`max(x, 0)`. Its slope at 0 is 0.",
                Sigmoid sigmoid "The logistic function `1 / (1 + e⁻ˣ)`.",
                Softplus softplus "`ln(1 + eˣ)`, finite wherever `x` is.",
                Silu silu "`x · sigmoid(x)`.",
                Gelu gelu "`x · Φ(x)`, with `Φ` the normal distribution function.",
                GeluTanh gelu_tanh "The tanh approximation of GELU.",
            }
        }
    };
}

macro_rules! define_math {
    (
        elementary { $($Elementary:ident $elementary:ident $elementary_doc:literal,)* }
        derived { $($Derived:ident $derived:ident $derived_doc:literal,)* }
    ) => {
        /// Something that elementwise formulas can be written in.
        pub trait Math:
            Copy
            + Add<Output = Self>
            + Sub<Output = Self>
            + Mul<Output = Self>
            + Div<Output = Self>
            + Neg<Output = Self>
        {
            /// A constant of the same kind as `self`.
            fn constant(self, value: f64) -> Self;
            /// One where `self < other` and zero elsewhere.
            fn less(self, other: Self) -> Self;
            /// `then` where `self` is one and `otherwise` where it is zero.
            fn choose(self, then: Self, otherwise: Self) -> Self;
            /// `self · factor + addend`.
            #[inline(always)]
            fn mul_add(self, factor: Self, addend: Self) -> Self {
                self * factor + addend
            }
            /// The distribution function of the standard normal.
            #[inline(always)]
            fn normal_cdf(self) -> Self {
                pointwise::normal_cdf(self)
            }
            $(#[doc = $elementary_doc] fn $elementary(self) -> Self;)*
            $(
                #[doc = $derived_doc]
                #[inline(always)]
                fn $derived(self) -> Self {
                    pointwise::$Derived::value(self)
                }
            )*
        }

        define_math!(@unary $($Elementary $elementary $elementary_doc,)* $($Derived $derived $derived_doc,)*);
    };
    (@unary $($Function:ident $method:ident $doc:literal,)*) => {
        /// A built-in function of one number.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Unary {
            $(#[doc = $doc] $Function,)*
        }

        impl Unary {
            /// Every function.
            pub const ALL: &[Self] = &[$(Self::$Function),*];

            /// The name of the method that applies it.
            #[inline]
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$Function => stringify!($method),)*
                }
            }

            /// The derivative at `x`, where the value is `y`.
            pub fn slope<M: Math>(self, x: M, y: M) -> M {
                match self {
                    $(Self::$Function => pointwise::$Function::slope(x, y),)*
                }
            }
        }
    };
}

with_unary_functions!(define_math);
