//! A variational autoencoder of the digits.

use tapegrad::prelude::*;

use crate::program::{Digits, Program, Training, digits};

const LATENT: usize = 16;

#[derive(Module)]
struct Vae {
    encoder: Mlp,
    decoder: Mlp,
}

/// The negative evidence lower bound of an image.
fn loss<'t>(vae: &Vae, (images, _): &Digits, tape: &'t Tape) -> Var<'t> {
    let [mean, log_variance] = vae.encoder.forward(tape.input(images)).chunk(1);
    let code = mean + (0.5 * log_variance).exp() * tape.randn(mean.shape());
    let reconstruction = vae.decoder.forward(code).bce_with_logits_each(images).sum_over(1);
    let divergence = 0.5 * (mean.square() + log_variance.exp() - log_variance - 1.0).sum_over(1);
    (reconstruction + divergence).mean()
}

pub fn start() -> impl Program {
    let rng = &mut seeded(0);
    let model = Vae {
        encoder: Mlp::new([400, 256, 2 * LATENT], Activation::Relu, rng),
        decoder: Mlp::new([LATENT, 256, 400], Activation::Relu, rng),
    };
    let trainer = Trainer::new(Adam::new(1e-3));
    Training { model, loss, batches: digits(100), trainer, steps: 1000 }
}
