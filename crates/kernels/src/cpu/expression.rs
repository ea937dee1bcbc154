//! Elementwise formulas as types, so that kernels can be compiled for each.

use std::marker::PhantomData;

use crate::math::{Binary, BinaryVisitor, Pointwise, Unary, pointwise};
use crate::program::Formula;
use crate::simd::Vector;

/// A formula, known at compile time.
pub(super) trait Expression {
    const SOURCES: usize;
    fn evaluate<V: Vector>(sources: [V; 3]) -> V;

    /// Two vectors at a time give the processor independent work to overlap.
    #[inline(always)]
    fn evaluate_two<V: Vector>(first: [V; 3], second: [V; 3]) -> [V; 2] {
        [Self::evaluate(first), Self::evaluate(second)]
    }
}

macro_rules! expressions {
    ($([$($generics:tt)*] $Name:ty: $count:literal, |$sources:pat_param| $value:expr;)*) => {$(
        impl<$($generics)*> Expression for $Name {
            const SOURCES: usize = $count;

            #[inline(always)]
            fn evaluate<V: Vector>($sources: [V; 3]) -> V {
                $value
            }
        }
    )*};
}

/// Expressions `a · b + c` in which zero beats NaN in the product. Each gives its `[a, b, c]`.
/// That seldom matters, so it is seen to only once a NaN has turned up.
macro_rules! guarded_expressions {
    ($([$($generics:tt)*] $Name:ty: $count:literal, |$sources:pat_param| $terms:expr;)*) => {$(
        impl<$($generics)*> Expression for $Name {
            const SOURCES: usize = $count;

            #[inline(always)]
            fn evaluate<V: Vector>($sources: [V; 3]) -> V {
                let terms @ [a, b, c] = $terms;
                let result = a.mul_add(b, c);
                if V::any(result.is_nan()) { mended(result, terms) } else { result }
            }

            #[inline(always)]
            fn evaluate_two<V: Vector>(first: [V; 3], second: [V; 3]) -> [V; 2] {
                let $sources = first;
                let first @ [a, b, c] = $terms;
                let $sources = second;
                let second @ [d, e, f] = $terms;
                let results = [a.mul_add(b, c), d.mul_add(e, f)];
                match V::any(results[0].is_nan() | results[1].is_nan()) {
                    true => [mended(results[0], first), mended(results[1], second)],
                    false => results,
                }
            }
        }
    )*};
}

/// The `result` of `a · b + c`, with `c` in place of each NaN that has a factor of zero.
#[inline(always)]
fn mended<V: Vector>(result: V, [a, b, c]: [V; 3]) -> V {
    let zero = a.constant(0.0);
    V::select(result.is_nan() & (a.eq(zero) | b.eq(zero)), c, result)
}

struct Zero;
struct Same;
struct MulAdd;
struct MulOrZero;
struct MulOrZeroAdd;
pub(super) struct ReluChain;

struct Value<F>(PhantomData<F>);
struct Chain<F>(PhantomData<F>);
/// The same as `Chain`, in the form that suits a tile.
pub(super) struct Branchless<F>(PhantomData<F>);
struct Pair<const FUNCTION: usize>;
struct Times<const FUNCTION: usize>;

expressions! {
    [] Zero: 0, |[any, ..]| any.constant(0.0);
    [] Same: 1, |[x, ..]| x;
    [] MulAdd: 3, |[a, b, c]| a.mul_add(b, c);
    [] ReluChain: 3, |[upstream, _, y]| V::select(y.constant(0.0).lt(y), upstream, y.constant(0.0));
    [F: Pointwise] Branchless<F>: 3, |[upstream, x, y]| upstream.mul_or_zero(F::slope(x, y));
    [const FUNCTION: usize] Pair<FUNCTION>: 2, |[a, b, _]| Binary::value::<FUNCTION, V>(a, b);
}

guarded_expressions! {
    [] MulOrZero: 2, |[a, b, _]| [a, b, a.constant(0.0)];
    [] MulOrZeroAdd: 3, |[a, b, c]| [a, b, c];
    [F: Pointwise] Chain<F>: 3, |[upstream, x, y]| [upstream, F::slope(x, y), x.constant(0.0)];
    [const FUNCTION: usize] Times<FUNCTION>: 3, |[a, b, c]| [Binary::value::<FUNCTION, V>(a, b), c, c.constant(0.0)];
}

/// Turns a [`Formula`] known at run time into an [`Expression`].
pub(super) trait Visitor {
    type Output;
    fn visit<E: Expression>(self) -> Self::Output;
}

struct OfBinary<Inner, const TIMES: bool>(Inner);

impl<Inner: Visitor, const TIMES: bool> BinaryVisitor for OfBinary<Inner, TIMES> {
    type Output = Inner::Output;

    #[inline(always)]
    fn visit<const FUNCTION: usize>(self) -> Self::Output {
        if const { !TIMES } {
            self.0.visit::<Pair<FUNCTION>>()
        } else if const { Binary::ALL[FUNCTION].is_factor() } {
            self.0.visit::<Times<FUNCTION>>()
        } else {
            panic!("only a factor can multiply")
        }
    }
}

macro_rules! define_visit {
    ($($group:ident { $($Function:ident $method:ident $doc:literal,)* })*) => {
        // By the method and not by `Pointwise::value`, since vectors have quicker ways to some.
        expressions! {
            $($([] Value<pointwise::$Function>: 1, |[x, ..]| x.$method();)*)*
        }

        #[inline(always)]
        pub(super) fn visit<Inner: Visitor>(formula: Formula, visitor: Inner) -> Inner::Output {
            match formula {
                Formula::Zero => visitor.visit::<Zero>(),
                Formula::Copy => visitor.visit::<Same>(),
                Formula::MulAdd => visitor.visit::<MulAdd>(),
                Formula::MulOrZeroAdd => visitor.visit::<MulOrZeroAdd>(),
                Formula::Binary(function) if function == Binary::MulOrZero => visitor.visit::<MulOrZero>(),
                // Its slope is a mask, so no product is needed.
                Formula::Chain(function) if function == Unary::Relu => visitor.visit::<ReluChain>(),
                Formula::Binary(function) => function.visit(OfBinary::<_, false>(visitor)),
                Formula::Times(function) => function.visit(OfBinary::<_, true>(visitor)),
                $($(
                    Formula::Unary(Unary::$Function) => visitor.visit::<Value<pointwise::$Function>>(),
                    Formula::Chain(Unary::$Function) => visitor.visit::<Chain<pointwise::$Function>>(),
                )*)*
            }
        }
    };
}

crate::with_unary_functions!(define_visit);

/// Evaluates a formula on one vector of each source.
#[inline(always)]
pub(super) fn evaluate<V: Vector>(formula: Formula, sources: [V; 3]) -> V {
    struct On<V>([V; 3]);

    impl<V: Vector> Visitor for On<V> {
        type Output = V;

        #[inline(always)]
        fn visit<E: Expression>(self) -> V {
            E::evaluate(self.0)
        }
    }
    visit(formula, On(sources))
}
