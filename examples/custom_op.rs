//! Writes a custom op with a mistake in its rule, lets the checker find it in a model, and fixes it.

use tapegrad::prelude::*;

/// `x + sin²(αx) / α`, an activation for periodic signals.
#[derive(Clone, Copy)]
struct Snake {
    alpha: f64,
    fixed: bool,
}

impl Elementwise for Snake {
    fn value<M: Math>(&self, x: M) -> M {
        let alpha = x.constant(self.alpha);
        x + (alpha * x).sin().square() / alpha
    }

    fn slope<M: Math>(&self, x: M, _y: M) -> M {
        let slope = x.constant(1.0) + (x.constant(2.0 * self.alpha) * x).sin();
        // The mistake: the chain rule's α has already cancelled the division.
        if self.fixed { slope } else { slope / x.constant(self.alpha) }
    }
}

fn main() {
    let rng = &mut seeded(0);
    let layers = [Linear::<f64>::new(3, 5, rng), Linear::new(5, 2, rng)];
    let (inputs, targets) = (Tensor::randn([8, 3], rng), Tensor::randn([8, 2], rng));
    let check = |snake: Snake| {
        let check = GradCheck::module(&layers, |[first, second], tape| {
            let hidden = snake.apply([first.forward(tape.input(&inputs))]);
            second.forward(hidden).mse(&targets)
        });
        check.order(2).run()
    };

    let broken = check(Snake { alpha: 3.0, fixed: false });
    println!("{broken}");
    assert!(!broken.passed());

    let fixed = check(Snake { alpha: 3.0, fixed: true });
    println!("With the extra division by α taken out:\n\n{fixed}");
    fixed.assert();
}
