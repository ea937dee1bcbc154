//! A Wasserstein GAN with a gradient penalty learns to draw digits. It shows two models that train
//! against each other, and a loss with a gradient inside it.

use tapegrad::prelude::*;

const NOISE: usize = 32;
/// The images in a step.
pub const BATCH: usize = 100;

/// The two players, each with its own trainer.
pub struct Gan {
    /// From noise to the logits of 400 pixels.
    pub generator: Mlp,
    /// From pixels to a score, which is higher for real images.
    pub critic: Mlp,
    /// The generator's and the critic's.
    pub trainers: [Trainer; 2],
}

fn draw<'t>(generator: &Mlp, images: usize, tape: &'t Tape) -> Var<'t> {
    generator.forward(tape.randn([images, NOISE])).sigmoid()
}

/// Low when the critic takes the generator's images for real.
pub fn generator_loss<'t>(generator: &Mlp, critic: &Mlp, tape: &'t Tape) -> Var<'t> {
    -critic.forward(draw(generator, BATCH, tape)).mean()
}

/// Low when the critic tells the images apart, with a slope of about one between them.
pub fn critic_loss<'t>(generator: &Mlp, critic: &Mlp, real: Var<'t>) -> Var<'t> {
    let fake = draw(generator, BATCH, real.tape());
    let between = real + real.tape().rand([BATCH, 1]) * (fake - real);
    // Images do not affect each other, so the gradient of the sum holds each one's slopes.
    let slopes = critic.forward(between).sum().grad(between);
    let penalty = (slopes.norm_over(1, 2.0) - 1.0).square().mean();
    critic.forward(fake).mean() - critic.forward(real).mean() + 10.0 * penalty
}

impl Gan {
    /// Both players, untrained.
    pub fn new(rng: &mut Rng) -> Self {
        Self {
            generator: Mlp::new([NOISE, 128, 256, 400], Activation::Relu, rng),
            critic: Mlp::new([400, 256, 128, 1], Activation::LeakyRelu(0.2), rng),
            trainers: [0, 1].map(|seed| Trainer::new(Adam::new(2e-4).betas(0.5, 0.9)).seed(seed)),
        }
    }

    /// Moves each player once, and returns the critic's loss.
    pub fn step(&mut self, real: &Tensor) -> Result<f32, TrainError> {
        let Self { generator, critic, trainers: [for_generator, for_critic] } = self;
        let loss = for_critic
            .step(critic, |critic, tape| critic_loss(generator, critic, tape.input(real)))?;
        for_generator.step(generator, |generator, tape| generator_loss(generator, critic, tape))?;
        Ok(loss)
    }
}

fn main() -> Result<(), TrainError> {
    let (data, mut gan) = (datasets::digits::<f32>(), Gan::new(&mut seeded(0)));
    for epoch in 0..100 {
        let mut loss = 0.0;
        for (images, _) in data.shuffled(0, epoch).batches(BATCH) {
            loss = gan.step(&images)?;
        }
        if epoch % 10 == 9 {
            println!("epoch {:3}  critic's loss {loss:.3}", epoch + 1);
        }
    }

    // Four new images, side by side.
    let tape = Tape::new();
    let lines = draw(&gan.generator, 4, &tape).reshape([4, 20, 20]).transpose(0, 1).to_vec();
    let shade = |pixel: &f32| [' ', '.', '+', '#'][(pixel * 3.99) as usize];
    lines.chunks(80).for_each(|line| println!("{}", String::from_iter(line.iter().map(shade))));
    Ok(())
}
