//! The hand formulas against autodiff and finite differences.

use rand::RngExt;
use tapegrad_autodiff::{Param, Rng, Tensor, seeded, tensor};
use tapegrad_gradcheck::hand::{Weights, closed_forms, delta_rule};
use tapegrad_gradcheck::{GradCheck, Objective, Opinion, Pattern, Report, Verdict};
use tapegrad_nn::Activation::{self, Identity, Relu, Sigmoid, Tanh};
use tapegrad_nn::{Layer, Mlp};

/// A network with biases that are not zero, which would put ReLUs exactly at their kinks.
pub fn network(widths: &[usize], activation: Activation, rng: &mut Rng) -> Mlp<f64> {
    let mut model = Mlp::new(widths, activation, rng);
    for (layer, &width) in model.layers.iter_mut().zip(&widths[1..]) {
        layer.bias = Some(Param::new(Tensor::uniform([width], -0.5, 0.5, rng)));
    }
    model
}

#[test]
fn three_opinions_agree_on_random_networks() {
    let (mut kinks, mut entries) = (0, 0);
    for seed in 0..90 {
        let rng = &mut seeded(seed);
        let widths: Vec<usize> =
            (0..rng.random_range(2..=6)).map(|_| rng.random_range(1..=7)).collect();
        let (rows, outputs) = (rng.random_range(1..=9), widths[widths.len() - 1]);
        let activation = [Sigmoid, Tanh, Relu][seed as usize % 3];
        let model = network(&widths, activation, rng);
        let inputs = Tensor::randn([rows, widths[0]], rng);
        let targets = Tensor::uniform([rows, outputs], 0.0, 1.0, rng);
        let labels: Vec<usize> = (0..rows).map(|_| rng.random_range(0..outputs)).collect();
        let objective = match seed / 3 % 5 {
            0 => Objective::SquaredError(Sigmoid, &targets),
            1 => Objective::SquaredError(Identity, &targets),
            2 => Objective::SquaredError(activation, &targets),
            3 => Objective::Logistic(&targets),
            // One class has a gradient of zero, which nothing can be relative to.
            _ if outputs == 1 => Objective::Logistic(&targets),
            _ => Objective::CrossEntropy(&labels),
        };
        let report =
            GradCheck::mlp(&model, &inputs, objective, [0.0, 0.3][seed as usize % 2]).run();
        assert!(report.passed(), "seed {seed}\n{report}");
        assert!(report.gap_from_hand().unwrap() < 1e-12, "seed {seed}\n{report}");
        assert!(report.gap_from_differences() < 1e-6, "seed {seed}\n{report}");
        kinks += report.count(Verdict::AtKink);
        entries += report.count(Verdict::Agrees);
    }
    assert!(kinks * 100 < entries, "{kinks} entries are at kinks and {entries} agree");
}

#[test]
fn entries_at_a_relu_kink_are_counted_apart() {
    let mut model = network(&[2, 2, 1], Relu, &mut seeded(0));
    model.layers[0].weight.set(&tensor![[1.0, -1.0], [0.5, 0.5]]);
    model.layers[0].bias = Some(Param::new(tensor![0.0, 0.25]));
    let (inputs, targets) = (tensor![[2.0, 2.0]], tensor![[1.0]]);
    let report = GradCheck::mlp(&model, &inputs, Objective::Logistic(&targets), 0.0).run();
    assert_eq!(report.count(Verdict::AtKink), 3, "{report}");
    assert!(report.passed() && report.gap_from_differences() < 1e-6, "{report}");
}

fn named(gradients: &[Weights]) -> Vec<(String, Tensor<f64>)> {
    let layer = |(depth, Weights { weight, bias }): (usize, &Weights)| {
        let weight = Tensor::from_vec(weight.concat(), [weight.len(), weight[0].len()]);
        [
            (format!("layers.{depth}.weight"), weight),
            (format!("layers.{depth}.bias"), bias.clone().into()),
        ]
    };
    gradients.iter().enumerate().flat_map(layer).collect()
}

#[test]
fn the_closed_forms_equal_the_delta_rule() {
    for seed in 0..20 {
        let rng = &mut seeded(seed);
        let [d, q, l, m] = [(); 4].map(|()| rng.random_range(1..=8));
        let model = network(&[d, q, l], Sigmoid, rng);
        let (inputs, targets) =
            (Tensor::randn([m, d], rng), Tensor::uniform([m, l], 0.0, 1.0, rng));
        for objective in [Objective::SquaredError(Sigmoid, &targets), Objective::Logistic(&targets)]
        {
            let forms = named(&closed_forms(&model, &inputs, objective, 0.7));
            let report = GradCheck::mlp(&model, &inputs, objective, 0.7).by_hand_named(forms).run();
            assert!(
                report.passed() && report.gap_from_hand().unwrap() < 1e-12,
                "seed {seed}\n{report}"
            );
        }
    }
}

/// Checks a 4-4-4-3 network whose gradient by hand for the middle weight went through `spoil`.
fn with_spoiled_formula(spoil: impl Fn(&Tensor<f64>) -> Tensor<f64>) -> Report {
    let rng = &mut seeded(1);
    let (model, inputs) = (network(&[4, 4, 4, 3], Tanh, rng), Tensor::randn([5, 4], rng));
    let objective = Objective::CrossEntropy(&[0, 2, 1, 1, 0]);
    let mut gradients = named(&delta_rule(&model, &inputs, objective, 0.0));
    gradients[2].1 = spoil(&gradients[2].1);
    GradCheck::module(&model, |model, tape| objective.cost(model.forward(tape.input(&inputs))))
        .by_hand_named(gradients)
        .run()
}

#[test]
fn planted_mistakes_are_caught_and_named() {
    let sign = with_spoiled_formula(|gradient| gradient.map(|entry| -entry));
    let factor = with_spoiled_formula(|gradient| gradient.map(|entry| entry * 5.0));
    let transposed = with_spoiled_formula(|gradient| gradient.transpose(0, 1));
    for report in [&sign, &factor, &transposed] {
        let wrong: Vec<_> =
            report.inputs.iter().filter(|it| it.verdict != Verdict::Agrees).collect();
        assert!(!report.passed() && report.culprits.is_empty() && wrong.len() == 1, "{report}");
        assert_eq!(
            (&*wrong[0].name, wrong[0].odd_one_out),
            ("layers.1.weight", Some(Opinion::ByHand))
        );
    }
    assert_eq!(sign.inputs[2].pattern, Some(Pattern::Sign));
    assert!(
        matches!(factor.inputs[2].pattern, Some(Pattern::Factor(by)) if (by - 5.0).abs() < 1e-6)
    );
    assert_eq!(transposed.inputs[2].pattern, Some(Pattern::Transposed));
}

#[test]
fn a_delta_passed_back_through_a_transposed_weight_is_caught() {
    let rng = &mut seeded(2);
    let (model, inputs) = (network(&[3, 4, 4], Sigmoid, rng), Tensor::randn([1, 3], rng));
    let targets = Tensor::uniform([1, 4], 0.0, 1.0, rng);
    let objective = Objective::Logistic(&targets);
    let units = tapegrad_gradcheck::hand::trace(&model, &inputs, objective).remove(0);
    let weight = model.layers[1].weight.value();
    let bias = Tensor::from_fn([4], |j| {
        let fed_back: f64 = (0..4).map(|l| units[1][l].delta * weight[[j, l]]).sum();
        fed_back * units[0][j].output * (1.0 - units[0][j].output)
    });
    let report = GradCheck::mlp(&model, &inputs, objective, 0.0)
        .by_hand_named([("layers.0.bias", bias)])
        .run();
    assert_eq!(
        (report.inputs[1].verdict, report.inputs[1].odd_one_out),
        (Verdict::Wrong, Some(Opinion::ByHand))
    );
}
