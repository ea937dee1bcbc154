//! What the recurrent layers share: layers, directions, and PyTorch's names for their parameters.

use tapegrad_autodiff::{Float, Param, Rng, Var};

use super::cell::State;
use crate::{Init, Module, ParamPath, Visitor};

#[derive(Clone, Debug)]
pub(super) struct Stack<T: Float> {
    name: &'static str,
    /// The two weights and the two biases of each layer and direction.
    cells: Vec<[(String, Param<T>); 4]>,
    directions: usize,
    inputs: usize,
    width: usize,
    pub dropout: f64,
}

impl<T: Float> Stack<T> {
    #[track_caller]
    pub fn new(
        name: &'static str,
        gates: usize,
        inputs: usize,
        width: usize,
        layers: usize,
        directions: usize,
        rng: &mut Rng,
    ) -> Self {
        assert!(layers > 0 && width > 0, "{name}: {layers} layers of width {width} hold nothing");
        let (init, rows) =
            (Init::Uniform((width as f64).sqrt().recip()), width.saturating_mul(gates));
        let mut cells = Vec::new();
        for layer in 0..layers {
            let columns = if layer == 0 { inputs } else { directions * width };
            for suffix in &["", "_reverse"][..directions] {
                let named = |kind: &str| format!("{kind}_l{layer}{suffix}");
                cells.push([
                    (named("weight_ih"), init.param([rows, columns], rng)),
                    (named("weight_hh"), init.param([rows, width], rng)),
                    (named("bias_ih"), init.param([rows], rng)),
                    (named("bias_hh"), init.param([rows], rng)),
                ]);
            }
        }
        Self { name, cells, directions, inputs, width, dropout: 0.0 }
    }

    #[track_caller]
    pub fn last<'t, S: State<'t, T>>(&self, x: Var<'t, T>) -> Var<'t, T> {
        let (_, states) = self.run::<S>(x, None);
        side_by_side(&hidden_parts(&states[states.len() - self.directions..]))
    }

    #[track_caller]
    pub fn run<'t, S: State<'t, T>>(
        &self,
        mut x: Var<'t, T>,
        given: Option<&[S]>,
    ) -> (Var<'t, T>, Vec<S>) {
        let mut states = self.first_states(x, given);
        let (tape, mut times) = (x.tape(), Vec::from_iter(0..x.shape()[1]));
        let layers = self.cells.chunks(self.directions).zip(states.chunks_mut(self.directions));
        for (depth, (cells, states)) in layers.enumerate() {
            if depth > 0 {
                x = x.dropout(self.dropout);
            }
            let mut outputs = Vec::new();
            for (cell, state) in cells.iter().zip(states) {
                let backwards = !outputs.is_empty();
                times.sort_by(|a, b| if backwards { b.cmp(a) } else { a.cmp(b) });
                let mut weights = [x; 4];
                for (weight, (_, param)) in weights.iter_mut().zip(cell) {
                    *weight = tape.param(param);
                }
                let mut path = state.scan(x, &times, weights);
                *state = path[path.len() - 1];
                if backwards {
                    path.reverse();
                }
                outputs.push(Var::stack(&hidden_parts(&path), 1));
            }
            x = side_by_side(&outputs);
        }
        (x, states)
    }

    /// The given states or else zeros, once they and `x` are known to fit.
    #[track_caller]
    fn first_states<'t, S: State<'t, T>>(&self, x: Var<'t, T>, given: Option<&[S]>) -> Vec<S> {
        let (&Self { name, inputs, width, .. }, shape, count) = (self, x.shape(), self.cells.len());
        assert!(
            matches!(*shape, [_, time, last] if time > 0 && last == inputs),
            "{name}: the shape {shape:?} is not [batch, time, {inputs}] with one or more time steps"
        );
        let expected = [shape[0], width];
        let Some(given) = given else { return vec![S::filled(x.tape().zeros(expected)); count] };
        let len = given.len();
        assert!(len == count, "{name}: {len} states do not fit {count} layers and directions");
        for part in given.iter().flat_map(|state| state.parts()) {
            let own = part.shape();
            assert!(*own == expected, "{name}: a state has the shape {own:?}, not {expected:?}");
        }
        given.to_vec()
    }
}

fn hidden_parts<'t, T: Float>(states: &[impl State<'t, T>]) -> Vec<Var<'t, T>> {
    states.iter().map(|state| state.parts()[0]).collect()
}

#[track_caller]
fn side_by_side<'t, T: Float>(directions: &[Var<'t, T>]) -> Var<'t, T> {
    if let [only] = directions { *only } else { Var::concat(directions, -1) }
}

impl<T: Float> Module<T> for Stack<T> {
    fn visit<'a>(&'a self, path: &ParamPath<'_>, visitor: &mut Visitor<'_, &'a Param<T>>) {
        for (name, param) in self.cells.as_flattened() {
            visitor(&path.field(name), param);
        }
    }

    fn visit_mut<'a>(
        &'a mut self,
        path: &ParamPath<'_>,
        visitor: &mut Visitor<'_, &'a mut Param<T>>,
    ) {
        for (name, param) in self.cells.as_flattened_mut() {
            visitor(&path.field(name), param);
        }
    }
}
