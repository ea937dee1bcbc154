//! A graph convolutional network that finds the communities of a random graph.

use rand::RngExt;
use tapegrad::prelude::*;

use crate::program::{Batch, Program, Training, as_tensor};

const NODES: usize = 4000;
const FEATURES: usize = 32;
const COMMUNITIES: usize = 8;

struct Graph {
    features: Tensor,
    labels: Vec<usize>,
    senders: Vec<usize>,
    receivers: Vec<usize>,
    /// Of shape `[edges, 1]`.
    weights: Tensor,
}

#[derive(Module)]
struct Gcn {
    layers: [Linear; 2],
    head: Linear,
}

fn loss<'t>(gcn: &Gcn, graph: &Graph, tape: &'t Tape) -> Var<'t> {
    let mut x = tape.input(&graph.features);
    for layer in &gcn.layers {
        let own = layer.forward(x);
        let messages = own.index_select(0, &graph.senders) * &graph.weights;
        x = tape.zeros(own.shape()).index_add(0, &graph.receivers, messages).relu();
    }
    gcn.head.forward(x).cross_entropy(&graph.labels)
}

/// Each node links to itself and, both ways, to five others, of which about half are in its
/// community. Its features are noise with a hint of that community.
fn random_graph(rng: &mut Rng) -> Graph {
    let labels: Vec<_> = (0..NODES).map(|node| node % COMMUNITIES).collect();
    let mut edges: Vec<_> = (0..NODES).map(|node| (node, node)).collect();
    for node in (0..5 * NODES).map(|link| link / 5) {
        let any = rng.random_range(0..NODES);
        let other = if rng.random_bool(0.5) { any - labels[any] + labels[node] } else { any };
        edges.extend([(node, other), (other, node)]);
    }
    let (senders, receivers): (Vec<_>, Vec<_>) = edges.into_iter().unzip();
    let mut degrees = vec![0f32; NODES];
    receivers.iter().for_each(|&node| degrees[node] += 1.0);
    let weight = |edge: usize| (degrees[senders[edge]] * degrees[receivers[edge]]).sqrt().recip();
    let weights = Tensor::from_fn([senders.len(), 1], weight);
    let hints = Tensor::normal([COMMUNITIES, FEATURES], 0.0, 0.2, rng).select_rows(&labels);
    let features = &hints + &Tensor::randn([NODES, FEATURES], rng);
    Graph { features, labels, senders, receivers, weights }
}

pub fn start() -> impl Program {
    let rng = &mut seeded(0);
    let layers = [FEATURES, 64].map(|inputs| Linear::new(inputs, 64, rng));
    let model = Gcn { layers, head: Linear::new(64, COMMUNITIES, rng) };
    let trainer = Trainer::new(Adam::new(3e-3));
    Training { model, loss, batches: vec![random_graph(rng)], trainer, steps: 100 }
}

impl Batch for Graph {
    fn arrays(&self) -> Vec<(&'static str, Tensor)> {
        vec![
            ("features", self.features.clone()),
            ("labels", as_tensor(&self.labels)),
            ("senders", as_tensor(&self.senders)),
            ("receivers", as_tensor(&self.receivers)),
            ("weights", self.weights.clone()),
        ]
    }
}
