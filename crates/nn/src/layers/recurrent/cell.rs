//! One time step of each kind of recurrent layer.
//!
//! Ops are recorded in loops, since a closure would put its own line in place of the caller's.

use tapegrad_autodiff::{Float, Var};

/// What a layer carries from one time step to the next.
pub(super) trait State<'t, T: Float>: Copy {
    /// The state whose every part is `value`.
    fn filled(value: Var<'t, T>) -> Self;
    /// Its parts, the hidden state first.
    fn parts(self) -> Vec<Var<'t, T>>;
    /// The states after each of the time steps `times` of `x`.
    #[track_caller]
    fn scan(self, x: Var<'t, T>, times: &[usize], weights: [Var<'t, T>; 4]) -> Vec<Self>;
}

/// How many time steps of the input go through its weights at once: enough to make the products
/// efficient, but not so many that the results leave the cache.
const STEPS_AT_ONCE: usize = 16;

/// The consecutive time steps `times` of `x`, in rising order, and the earliest of them.
#[track_caller]
fn stretch<'t, T: Float>(x: Var<'t, T>, times: &[usize]) -> (Var<'t, T>, usize) {
    let first = times[0].min(times[times.len() - 1]);
    (x.narrow(1, first, times.len()), first)
}

/// What an [`Lstm`](crate::Lstm) layer carries from one time step to the next.
#[derive(Clone, Copy)]
pub struct LstmState<'t, T = f32> {
    /// The output, of shape `[batch, width]`.
    pub hidden: Var<'t, T>,
    /// The memory, of the same shape.
    pub cell: Var<'t, T>,
}

impl<'t, T: Float> State<'t, T> for LstmState<'t, T> {
    fn filled(value: Var<'t, T>) -> Self {
        Self { hidden: value, cell: value }
    }

    fn parts(self) -> Vec<Var<'t, T>> {
        vec![self.hidden, self.cell]
    }

    fn scan(self, x: Var<'t, T>, times: &[usize], weights: [Var<'t, T>; 4]) -> Vec<Self> {
        let [weight_ih, weight_hh, bias_ih, bias_hh] = weights;
        let (Self { mut hidden, mut cell }, mut states) = (self, Vec::with_capacity(times.len()));
        // A product for each gate takes its activation as an epilogue, and needs no gradients joined.
        let (from_input, from_hidden) = (weight_ih.chunk::<4>(0), weight_hh.chunk::<4>(0));
        let biases = (bias_ih + bias_hh).chunk::<4>(0);
        for times in times.chunks(STEPS_AT_ONCE) {
            let ((x, first), mut projected) = (stretch(x, times), biases);
            for (gate, weight) in projected.iter_mut().zip(from_input) {
                *gate = x.linear(weight) + *gate;
            }
            for time in times {
                let mut gates = projected;
                for gate in &mut gates {
                    *gate = gate.at(1, time - first);
                }
                for (gate, weight) in gates.iter_mut().zip(from_hidden) {
                    *gate = hidden.linear(weight) + *gate;
                }
                let [input, forget, candidate, output] = gates;
                cell = forget.sigmoid() * cell + input.sigmoid() * candidate.tanh();
                hidden = output.sigmoid() * cell.tanh();
                states.push(Self { hidden, cell });
            }
        }
        states
    }
}

/// A GRU carries only its hidden state.
impl<'t, T: Float> State<'t, T> for Var<'t, T> {
    fn filled(value: Self) -> Self {
        value
    }

    fn parts(self) -> Vec<Self> {
        vec![self]
    }

    fn scan(self, x: Self, times: &[usize], weights: [Self; 4]) -> Vec<Self> {
        let [weight_ih, weight_hh, bias_ih, bias_hh] = weights;
        let (mut hidden, mut states) = (self, Vec::with_capacity(times.len()));
        for times in times.chunks(STEPS_AT_ONCE) {
            let (x, first) = stretch(x, times);
            let projected = x.linear(weight_ih) + bias_ih;
            for time in times {
                let [x_reset, x_keep, x_new] = projected.at(1, time - first).chunk(-1);
                let [h_reset, h_keep, h_new] = (hidden.linear(weight_hh) + bias_hh).chunk(-1);
                let candidate = (x_new + (x_reset + h_reset).sigmoid() * h_new).tanh();
                hidden = candidate + (x_keep + h_keep).sigmoid() * (hidden - candidate);
                states.push(hidden);
            }
        }
        states
    }
}
