//! The GAN of `examples/gan.rs`.

#[expect(dead_code, reason = "the example has a `main` of its own")]
#[path = "../../examples/gan.rs"]
mod example;

use std::path::Path;

use example::{BATCH, Gan, critic_loss, generator_loss};
use tapegrad::gradcheck::Report;
use tapegrad::prelude::*;

use crate::program::{Digits, Outcome, Program, digits, export_batches};

struct Contest {
    gan: Gan,
    batches: Vec<Digits>,
}

pub fn start() -> impl Program {
    Contest { gan: Gan::new(&mut seeded(0)), batches: digits(BATCH) }
}

impl Program for Contest {
    fn steps(&self) -> usize {
        1000
    }

    fn step(&mut self, step: usize) -> Result<f64, TrainError> {
        self.gan.step(&self.batches[step % self.batches.len()].0).map(f64::from)
    }

    fn check(&self) -> Vec<Report> {
        let (Gan { generator, critic, .. }, real) = (&self.gan, &self.batches[0].0);
        let checks = [
            GradCheck::module(generator, |it, tape| generator_loss(it, critic, tape)),
            GradCheck::module(critic, |it, tape| critic_loss(generator, it, tape.input(real))),
        ];
        checks.map(|check| check.quick().run()).into()
    }

    fn export(&self, stem: &Path) -> Outcome {
        let players = (self.gan.generator.clone(), self.gan.critic.clone());
        players.save(stem.with_extension("safetensors"))?;
        export_batches(&self.batches, stem)
    }

    fn runners(&mut self) -> Vec<&mut Runner> {
        self.gan.trainers.iter_mut().map(Trainer::runner_mut).collect()
    }
}
