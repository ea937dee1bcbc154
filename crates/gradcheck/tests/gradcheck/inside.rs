//! The tools for seeing inside, and the cost of a check.

use std::time::Instant;

use tapegrad_autodiff::{Runner, Tape, Tensor, seeded, tensor};
use tapegrad_gradcheck::{GradCheck, GradientNorms, Objective};
use tapegrad_nn::{Activation, Layer};

use crate::by_hand::network;

#[test]
fn the_tape_prints_as_text_and_as_graphviz() {
    let tape = Tape::<f64>::new();
    tape.input(&tensor![1.0, 2.0]).sin();
    let text = tape.to_text();
    assert!(
        text.lines().nth(1).is_some_and(|it| it.starts_with("%1 = sin %0") && it.contains(file!())),
        "{text}"
    );
    assert!(tape.to_dot().contains("n0 -> n1"));
}

#[test]
fn a_plan_draws_and_norms_show_a_vanishing_gradient() {
    let rng = &mut seeded(0);
    let (model, inputs) = (network(&[4; 9], Activation::Sigmoid, rng), Tensor::randn([3, 4], rng));
    let mut runner = Runner::new();
    let results =
        runner.differentiate(|tape| model.forward(tape.input(&inputs)).cross_entropy(&[0, 1, 2]));
    let norms = GradientNorms::new(&model, results).layers;
    assert_eq!((norms.len(), &*norms[7].0), (8, "layers.7"));
    assert!(norms[0].1 < 0.01 * norms[7].1, "{norms:?}");
    let dot = runner.plan_dot().unwrap();
    assert!(dot.contains("sigmoid") && dot.contains("->") && dot.contains("mistyrose"), "{dot}");
}

#[test]
fn a_plot_keeps_a_name_as_text() {
    let svg = GradCheck::of(|[x]| x.exp()).at([tensor![0.7]]).named(["<x>"]).step_plot("<x>", 0);
    assert!(svg.contains("&lt;x&gt;") && svg.matches("<polyline").count() == 3, "{svg}");
}

#[test]
#[ignore = "a timing: run it with --release"]
fn timings() {
    for (widths, quick) in [(&[400, 25, 10][..], false), (&[784, 700, 640, 10][..], true)] {
        let rng = &mut seeded(0);
        let activation = if quick { Activation::Relu } else { Activation::Sigmoid };
        let (model, inputs) =
            (network(widths, activation, rng), Tensor::randn([16, widths[0]], rng));
        let targets = Tensor::uniform([16, 10], 0.0, 1.0, rng);
        let check = GradCheck::module(&model, |model, tape| {
            Objective::Logistic(&targets).cost(model.forward(tape.input(&inputs)))
        });
        let (check, start) = (if quick { check.quick() } else { check }, Instant::now());
        let report = check.run();
        println!("{widths:?}, quick: {quick}, {:.3?}\n{report}", start.elapsed());
        report.assert();
    }
}
