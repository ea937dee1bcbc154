//! Arithmetic, functions of one number, comparisons and selection.

use std::ops::{Add, Div, Mul, Neg, Sub};

use tapegrad_kernels::Float;
use tapegrad_kernels::math::{Binary, Math, Unary};

use super::{Context, Gradient};
use crate::graph::{Node, Op, ShapeOf};
use crate::tape::{Operand, Param, Var};
use crate::tensor::Tensor;
use crate::tensor::shape::{broadcast, same};

macro_rules! unary_methods {
    ($($group:ident { $($Function:ident $method:ident $doc:literal,)* })*) => {
        impl<T: Float> Var<'_, T> {
            $($(
                #[doc = $doc]
                #[track_caller]
                #[inline]
                pub fn $method(self) -> Self {
                    self.same_shape(Op::Unary(Unary::$Function))
                }
            )*)*
        }

        impl<T: Float> Math for Var<'_, T> {
            #[track_caller]
            fn constant(self, value: f64) -> Self {
                self.tape.constant(value)
            }

            #[track_caller]
            fn less(self, other: Self) -> Self {
                self.lt(other)
            }

            #[track_caller]
            fn choose(self, then: Self, otherwise: Self) -> Self {
                self.select(then, otherwise)
            }

            $($(
                #[track_caller]
                fn $method(self) -> Self {
                    Var::$method(self)
                }
            )*)*
        }
    };
}

tapegrad_kernels::with_unary_functions!(unary_methods);

pub(super) fn unary_rule<'t, T: Float>(function: Unary, it: &Context<'_, 't, T>) -> Var<'t, T> {
    let (x, y, reads) = (it.inputs[0], it.output, function.slope_reads());
    // Naming only what the slope reads lets a plan forget the other.
    match (reads.x, reads.y) {
        (false, false) => it.upstream.mul_or_zero(function.slope(x, y)),
        (true, false) => it.upstream.chain(function, x, x),
        (false, true) => it.upstream.chain(function, y, y),
        (true, true) => it.upstream.chain(function, x, y),
    }
}

/// Higher derivatives come from writing the slope out in ops and differentiating that.
pub(super) fn chain_rule<'t, T: Float>(
    function: Unary,
    input: usize,
    it: &Context<'_, 't, T>,
) -> Gradient<'t, T> {
    let (&[factor, x, y], reads) = (it.inputs, function.slope_reads()) else {
        unreachable!("a chain has three inputs")
    };
    if input == 0 {
        return Gradient::Whole(it.upstream.chain(function, x, y));
    }
    if ![reads.x, reads.y][input - 1] {
        return Gradient::None;
    }
    let arguments = [x.fresh(), y.fresh()];
    Gradient::Through {
        value: function.slope(arguments[0], arguments[1]),
        by: arguments[input - 1],
        upstream: it.upstream.mul_or_zero(factor),
    }
}

pub(super) fn binary_rule<'t, T: Float>(
    function: Binary,
    input: usize,
    it: &Context<'_, 't, T>,
) -> Var<'t, T> {
    let (a, b, y, upstream) = (it.inputs[0], it.inputs[1], it.output, it.upstream);
    let (own, other) = if input == 0 { (a, b) } else { (b, a) };
    let number = |value: f64| y.constant(value);
    let slope = match (function, input) {
        (Binary::Add, _) | (Binary::Sub, 0) => return upstream,
        (Binary::Sub, _) => return -upstream,
        (Binary::Mul | Binary::MulOrZero, _) => other,
        (Binary::Div, 0) => b.recip(),
        (Binary::Div, _) => return upstream.mul_or_zero(y).mul_or_zero(-b.recip()),
        (Binary::Pow, 0) => b.mul_or_zero(a.pow(b - number(1.0))),
        // At a base of zero the power does not change with its exponent.
        (Binary::Pow, _) => y.mul_or_zero((a + a.eq(number(0.0))).ln()),
        (Binary::Atan2, _) => {
            if input == 0 { b } else { -a }.mul_or_zero((a.square() + b.square()).recip())
        }
        // A tie shares the gradient equally.
        (Binary::Maximum, _) => (other.lt(own) + other.le(own)) * number(0.5),
        (Binary::Minimum, _) => (own.lt(other) + own.le(other)) * number(0.5),
        (Binary::Leaky, 0) => a.binary(Binary::LeakySlope, b),
        (Binary::Leaky, _) => a.le(number(0.0)).mul_or_zero(a),
        (Binary::LeakySlope, 0) => number(0.0),
        (Binary::LeakySlope, _) => a.le(number(0.0)),
        (Binary::Clip, 0) => a.abs().le(b),
        (Binary::Clip, _) => b.lt(a.abs()) * a.sign(),
        (Binary::Huber, 0) => a.binary(Binary::Clip, b),
        (Binary::Huber, _) => (a.abs() - b).relu(),
        (Binary::LogisticLoss, 0) => a.sigmoid() - b,
        (Binary::LogisticLoss, _) => -a,
        (Binary::Less | Binary::LessEqual | Binary::Equal, _) => {
            unreachable!("comparisons pass no gradient")
        }
    };
    upstream.mul_or_zero(slope)
}

macro_rules! binary_methods {
    ($($method:ident $Function:ident $doc:literal,)*) => {$(
        #[doc = $doc]
        #[track_caller]
        #[inline]
        pub fn $method(self, other: impl Operand<'t, T>) -> Self {
            self.binary(Binary::$Function, other.on(self.tape))
        }
    )*};
}

impl<'t, T: Float> Var<'t, T> {
    #[track_caller]
    #[inline]
    pub(crate) fn binary(self, function: Binary, other: Self) -> Self {
        self.derive(
            function.name(),
            Node::binary(Op::Binary(function), self.id, other.id),
            |graph| {
                let (a, b) = (graph.shape(self.id), graph.shape(other.id));
                Ok(match (a, b) {
                    _ if b.is_empty() || same(a, b) => ShapeOf::Node(self.id),
                    ([], _) => ShapeOf::Node(other.id),
                    _ => ShapeOf::New(broadcast(a, b)?),
                })
            },
        )
    }

    /// `self · f'(x)`, where `y = f(x)`. All three have one shape.
    #[track_caller]
    fn chain(self, function: Unary, x: Self, y: Self) -> Self {
        self.tape.declare("slope", Op::Chain(function), &[self.id, x.id, y.id], &[], &self.shape())
    }

    binary_methods! {
        pow Pow "This value to the power `other`.",
        atan2 Atan2 "The angle of the point whose `y` is this value and whose `x` is `other`.",
        maximum Maximum "The larger of each pair. A tie shares the gradient equally.",
        minimum Minimum "The smaller of each pair. A tie shares the gradient equally.",
        mul_or_zero MulOrZero "The product, which is zero where either factor is, even if the other is NaN or infinite.",
        lt Less "A mask: one where this value is less than `other`, and zero elsewhere.",
        le LessEqual "A mask of where this value is at most `other`.",
        eq Equal "A mask of where this value equals `other`.",
    }
}

impl<T: Float> Neg for Var<'_, T> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        self.negate()
    }
}

macro_rules! operators {
    (@left $Operator:ident $method:ident $($Left:ty),*) => {$(
        impl<'t, T: Float> $Operator<Var<'t, T>> for $Left {
            type Output = Var<'t, T>;

            #[track_caller]
            #[inline]
            fn $method(self, other: Var<'t, T>) -> Var<'t, T> {
                self.on(other.tape).$method(other)
            }
        }
    )*};
    ($($Operator:ident $method:ident $Assign:ident $assign:ident)*) => {$(
        impl<'t, T: Float, Other: Operand<'t, T>> $Operator<Other> for Var<'t, T> {
            type Output = Self;

            #[track_caller]
            #[inline]
            fn $method(self, other: Other) -> Self {
                self.binary(Binary::$Operator, other.on(self.tape))
            }
        }

        impl<'t, T: Float, Other: Operand<'t, T>> std::ops::$Assign<Other> for Var<'t, T> {
            #[track_caller]
            fn $assign(&mut self, other: Other) {
                *self = self.$method(other);
            }
        }

        // `f32` is left out: with both, `(0.5 * x).sin()` would not infer.
        operators!(@left $Operator $method f64, &Tensor<T>, &Param<T>);
    )*};
}

operators! {
    Add add AddAssign add_assign
    Sub sub SubAssign sub_assign
    Mul mul MulAssign mul_assign
    Div div DivAssign div_assign
}
