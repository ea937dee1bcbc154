//! Trains a small GPT on the characters of a text, and lets it write:
//! `cargo run --release --example char_gpt -- [FILE] [STEPS]`. With no file it reads a licence.

use std::collections::BTreeSet;
use std::error::Error;

use rand::RngExt;
use tapegrad::prelude::*;

const CONTEXT: usize = 64;
const WIDTH: usize = 64;
const BATCH: usize = 16;

#[derive(Module)]
struct Gpt {
    tokens: Embedding,
    blocks: [TransformerBlock; 2],
    norm: LayerNorm,
}

impl Layer for Gpt {
    fn forward<'t>(&self, tokens: Var<'t>) -> Var<'t> {
        let x = self.blocks.forward(self.tokens.forward(tokens));
        // The last layer is tied to the embedding.
        self.norm.forward(x).linear(&self.tokens.weight)
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let text = match args.next() {
        Some(path) => std::fs::read_to_string(&path).map_err(|error| format!("{path}: {error}"))?,
        None => Vec::from_iter(include_str!("../LICENSE-APACHE").split_whitespace()).join(" "),
    };
    let steps: u64 = args.next().map_or(Ok(1000), |steps| steps.parse())?;
    let alphabet = Vec::from_iter(BTreeSet::from_iter(text.chars()));
    let text: Vec<usize> = text.chars().map(|c| alphabet.partition_point(|&a| a < c)).collect();
    if text.len() <= CONTEXT {
        return Err(format!("the text must have more than {CONTEXT} characters").into());
    }

    let rng = &mut seeded(0);
    let block = |()| TransformerBlock::pre_norm(WIDTH, 4, 4 * WIDTH, Activation::GeluTanh, rng);
    let mut model = Gpt {
        blocks: [(); 2].map(block).map(|block| block.causal().rotary(1e4)),
        tokens: Embedding::with_init(alphabet.len(), WIDTH, Init::Normal(0.1), rng),
        norm: LayerNorm::new(WIDTH),
    };
    let schedule = Schedule::cosine(steps.max(1), 0.1).warm_up(50);
    let mut trainer = Trainer::new(AdamW::new(5e-3)).schedule(schedule).clip_norm(1.0);
    for step in 1..=steps {
        let starts = [(); BATCH].map(|()| rng.random_range(0..text.len() - CONTEXT));
        let [seen, next] = [0, 1].map(|on| starts.map(|at| &text[at + on..][..CONTEXT]).concat());
        let loss = trainer.step(&mut model, |model, tape| {
            model.forward(tape.indices(&seen, [BATCH, CONTEXT])).cross_entropy(&next)
        })?;
        if step % 100 == 0 {
            println!("step {step:4}  training loss {loss:.3}");
        }
    }

    let mut written = text[..CONTEXT].to_vec();
    for _ in 0..400 {
        let recent = &written[written.len() - CONTEXT..];
        let logits = model.predict(&Tensor::from_fn([1, CONTEXT], |i| recent[i] as f32));
        // The largest logit after Gumbel noise is a draw from the softmax, here at temperature 0.7.
        let last = logits.narrow(1, CONTEXT - 1, 1).reshape([1, alphabet.len()]);
        let noisy = last.map(|logit| logit - 0.7 * (-rng.random::<f32>().ln()).ln());
        written.extend(noisy.argmax_rows());
    }
    println!("\n{}", String::from_iter(written.iter().map(|&token| alphabet[token])));
    Ok(())
}
