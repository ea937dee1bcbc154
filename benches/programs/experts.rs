//! A mixture of experts that classifies the digits. Each image goes to the two that the router
//! likes best, and an expert with no seat left drops it.

use tapegrad::prelude::*;

use crate::program::{Digits, Program, Training, digits};

const BATCH: usize = 250;
const WIDTH: usize = 64;
const EXPERTS: usize = 8;
const CHOICES: usize = 2;
/// The images that an expert takes in a step: about a quarter more than its share.
const SEATS: usize = 80;

#[derive(Module)]
struct Mixture {
    embed: Linear,
    router: Linear,
    experts: [Mlp; EXPERTS],
    head: Linear,
}

fn loss<'t>(model: &Mixture, (images, labels): &Digits, tape: &'t Tape) -> Var<'t> {
    let x = model.embed.forward(tape.input(images)).relu();
    let preferences = model.router.forward(x).softmax(1);
    let (gates, choices) = preferences.topk(1, CHOICES);

    // Each choice joins its expert's queue.
    let queues = tape.one_hot(choices.flatten(), EXPERTS);
    let places = (queues.cumsum(0) * queues).sum_over(1).reshape([BATCH, CHOICES]) - 1.0;
    let seated = places.lt(SEATS as f64);
    let seats = choices * SEATS as f64 + places * seated;

    let sent = (x.unsqueeze(1) * seated.unsqueeze(2)).reshape([BATCH * CHOICES, WIDTH]);
    let rooms = tape.zeros([EXPERTS * SEATS, WIDTH]).index_add(0, seats.flatten(), sent);
    let rooms = rooms.chunk::<EXPERTS>(0).into_iter().zip(&model.experts);
    let answers: Vec<_> = rooms.map(|(room, expert)| expert.forward(room)).collect();
    let returned = Var::concat(&answers, 0).index_select(0, seats);
    let mixed = (returned * (gates * seated).unsqueeze(2)).sum_over(1);

    let imbalance = (queues.mean_over(0) * preferences.mean_over(0)).sum() * EXPERTS as f64;
    model.head.forward(x + mixed).cross_entropy(labels) + 0.01 * imbalance
}

pub fn start() -> impl Program {
    let rng = &mut seeded(0);
    let model = Mixture {
        embed: Linear::new(400, WIDTH, rng),
        router: Linear::new(WIDTH, EXPERTS, rng),
        experts: std::array::from_fn(|_| Mlp::new([WIDTH, 128, WIDTH], Activation::Relu, rng)),
        head: Linear::new(WIDTH, 10, rng),
    };
    let trainer = Trainer::new(Adam::new(1e-3));
    Training { model, loss, batches: digits(BATCH), trainer, steps: 200 }
}
