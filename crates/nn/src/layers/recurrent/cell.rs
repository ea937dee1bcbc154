//! One time step of each kind of recurrent layer.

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

/// What `project` makes of each of the consecutive time steps `times` of `x`. It gets several at
/// once, which makes its products efficient, but not so many that the results leave the cache.
fn projected<'t, T: Float, const N: usize>(
    x: Var<'t, T>,
    times: &[usize],
    project: impl Fn(Var<'t, T>) -> [Var<'t, T>; N],
) -> impl Iterator<Item = [Var<'t, T>; N]> {
    times.chunks(16).flat_map(move |times| {
        let first = times[0].min(times[times.len() - 1]);
        let all = project(x.narrow(1, first, times.len()));
        times.iter().map(move |time| all.map(|part| part.at(1, time - first)))
    })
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
        let project =
            |x: Var<'t, T>| std::array::from_fn(|gate| x.linear(from_input[gate]) + biases[gate]);
        for gates in projected::<T, 4>(x, times, project) {
            let [input, forget, candidate, output] =
                std::array::from_fn(|gate| hidden.linear(from_hidden[gate]) + gates[gate]);
            cell = forget.sigmoid() * cell + input.sigmoid() * candidate.tanh();
            hidden = output.sigmoid() * cell.tanh();
            states.push(Self { hidden, cell });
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
        for [gates] in projected(x, times, |x| [x.linear(weight_ih) + bias_ih]) {
            let [x_reset, x_keep, x_new] = gates.chunk(-1);
            let [h_reset, h_keep, h_new] = (hidden.linear(weight_hh) + bias_hh).chunk(-1);
            let candidate = (x_new + (x_reset + h_reset).sigmoid() * h_new).tanh();
            hidden = candidate + (x_keep + h_keep).sigmoid() * (hidden - candidate);
            states.push(hidden);
        }
        states
    }
}
