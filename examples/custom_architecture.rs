//! A model of our own: gated residual blocks, and two outputs that name a digit and redraw it.

use tapegrad::prelude::*;

const PIXELS: usize = 400;
const WIDTH: usize = 64;

#[derive(Module)]
struct Gated {
    norm: RmsNorm,
    gate: Linear,
    up: Linear,
    down: Linear,
    scale: Param,
}

impl Gated {
    fn new(rng: &mut Rng) -> Self {
        Self {
            norm: RmsNorm::new(WIDTH),
            gate: Linear::new(WIDTH, 2 * WIDTH, rng),
            up: Linear::new(WIDTH, 2 * WIDTH, rng),
            down: Linear::new(2 * WIDTH, WIDTH, rng),
            scale: Param::new(Tensor::full([WIDTH], 0.1)),
        }
    }
}

impl Layer for Gated {
    fn forward<'t>(&self, x: Var<'t>) -> Var<'t> {
        let normal = self.norm.forward(x);
        let hidden = self.gate.forward(normal).silu() * self.up.forward(normal);
        x + self.down.forward(hidden.dropout(0.2)) * &self.scale
    }
}

#[derive(Module)]
struct Reader {
    encoder: Linear,
    blocks: Vec<Gated>,
    head: Linear,
}

impl Reader {
    /// The logits and the redrawn image. Redrawing is tied to the encoder's weight.
    fn read<'t>(&self, images: Var<'t>) -> (Var<'t>, Var<'t>) {
        let code = self.blocks.forward(self.encoder.forward(images.dropout(0.2)));
        (self.head.forward(code), code.matmul(&self.encoder.weight))
    }
}

fn main() -> Result<(), TrainError> {
    let (train, test) = datasets::digits::<f32>().stratified_split(0.2, 0);
    let rng = &mut seeded(0);
    let mut model = Reader {
        encoder: Linear::new(PIXELS, WIDTH, rng),
        blocks: vec![Gated::new(rng), Gated::new(rng)],
        head: Linear::new(WIDTH, 10, rng),
    };
    println!("{}\n", model.summary());

    Trainer::new(AdamW::new(3e-3))
        .fit(&mut model, &train)
        .epochs(15)
        .batch_size(50)
        .on_epoch(|status| println!("epoch {:2}  loss {:.4}", status.epoch, status.loss))
        .run(|model, images, labels| {
            let (logits, redrawn) = model.read(images);
            logits.cross_entropy(labels) + redrawn.mse(images)
        })?;

    let tape = Tape::new();
    let (logits, redrawn) = model.read(tape.input(test.inputs()));
    let right = accuracy(test.labels(), &logits.value().argmax_rows());
    println!("held-out accuracy {:.1}%", 100.0 * right);
    println!("held-out error of a redrawn pixel {:.3}", redrawn.mse(test.inputs()).sqrt().item());
    Ok(())
}
