//! Recurrent layers over `[batch, time, inputs]`.

mod cell;
mod stack;

pub use cell::LstmState;
use stack::Stack;
use tapegrad_autodiff::{Float, Rng, Var};

use crate::{Layer, Module};

macro_rules! recurrent {
    ($(#[$doc:meta])* $Name:ident, $gates:literal gates, $State:ty) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Module)]
        pub struct $Name<T: Float = f32>(#[module(flatten)] Stack<T>);

        impl<T: Float> $Name<T> {
            /// One layer, with every parameter uniform within `±1 / √width`.
            #[track_caller]
            pub fn new(inputs: usize, width: usize, rng: &mut Rng) -> Self {
                Self::stacked(inputs, width, 1, rng)
            }

            /// Several layers, each reading the outputs of the one before.
            #[track_caller]
            pub fn stacked(inputs: usize, width: usize, layers: usize, rng: &mut Rng) -> Self {
                Self(Stack::new(stringify!($Name), $gates, inputs, width, layers, 1, rng))
            }

            /// Layers that read the sequence both ways, and so give `2 · width` outputs.
            #[track_caller]
            pub fn bidirectional(inputs: usize, width: usize, layers: usize, rng: &mut Rng) -> Self {
                Self(Stack::new(stringify!($Name), $gates, inputs, width, layers, 2, rng))
            }

            /// In training, drops this share of what each layer passes to the next.
            pub fn dropout(mut self, rate: f64) -> Self {
                self.0.dropout = rate;
                self
            }

            /// The top layer's hidden state once it has read all of `x`: `[batch, width]`, or both
            /// directions' side by side.
            #[track_caller]
            pub fn last<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
                self.0.last::<$State>(x)
            }

            /// The outputs and the final states, from the given states or else from zeros. There is
            /// a state for each layer and direction, a layer's forward one first.
            #[track_caller]
            pub fn run<'t>(
                &self,
                x: Var<'t, T>,
                states: Option<&[$State]>,
            ) -> (Var<'t, T>, Vec<$State>) {
                self.0.run(x, states)
            }
        }

        impl<T: Float> Layer<T> for $Name<T> {
            #[track_caller]
            fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
                self.run(x, None).0
            }
        }
    };
}

recurrent! {
    /// Long short-term memory, from `[batch, time, inputs]` to `[batch, time, width]`.
    ///
    /// ```
    /// use tapegrad_autodiff::{Tape, seeded};
    /// use tapegrad_nn::{Layer, Lstm};
    ///
    /// let (lstm, tape) = (Lstm::new(3, 8, &mut seeded(0)), Tape::<f32>::new());
    /// let x = tape.randn([2, 10, 3]);
    /// let (_, states) = lstm.run(x.slice(1, ..6), None);
    /// let (rest, _) = lstm.run(x.slice(1, 6..), Some(&states));
    /// assert!((rest - lstm.forward(x).slice(1, 6..)).norm().item() < 1e-5);
    /// ```
    Lstm, 4 gates, LstmState<'t, T>
}

recurrent! {
    /// Gated recurrent units, from `[batch, time, inputs]` to `[batch, time, width]`. A state has
    /// the shape `[batch, width]`.
    Gru, 3 gates, Var<'t, T>
}
