//! Cases in which other checkers raise a false alarm or miss a fault, and each kind of verdict.

use tapegrad_autodiff::{
    Param, Tensor, checkpoint, custom_gradient, seeded, surrogate_gradient, tensor,
};
use tapegrad_gradcheck::{GradCheck, Opinion, Pattern, Verdict};
use tapegrad_nn::{Activation, Layer, Module};

use crate::by_hand::network;
use crate::planted::Huber;

#[test]
fn the_huber_example() {
    use tapegrad_autodiff::Elementwise;
    GradCheck::of(|[x]| Huber { delta: 1.0 }.apply([x]))
        .at([tensor![-2.5, -0.3, 0.4, 1.7]])
        .by_hand(|[x], upstream| [x.zip_map(upstream, |x, g| g * x.clamp(-1.0, 1.0))])
        .order(2)
        .assert();
}

#[test]
fn three_x_passes_in_f32() {
    assert_eq!(
        GradCheck::<f32>::new(|[x]| 3.0 * x).at([tensor![1.0]]).run().verdict(),
        Verdict::Agrees
    );
    assert_eq!(
        GradCheck::plain(|x| 3.0 * x[0], |_| vec![3.0], &[1.0_f32]).run().verdict(),
        Verdict::Agrees
    );
}

#[test]
fn relu_at_zero_is_a_kink_and_no_pass() {
    let report = GradCheck::of(|[x]| x.relu()).at([tensor![0.0]]).run();
    assert_eq!((report.verdict(), report.passed()), (Verdict::AtKink, false), "{report}");
    assert_eq!(report.inputs[0].kink.as_ref().unwrap().op, "relu");
    let report = GradCheck::of(|[x]| x.relu()).at([tensor![0.0, 1.0, -1.0]]).run();
    assert_eq!(
        (report.verdict(), report.passed(), report.count(Verdict::AtKink)),
        (Verdict::AtKink, true, 1)
    );
    // The two kinks cancel in the value but not in the gradient.
    assert_eq!(
        GradCheck::of(|[x]| x.relu() - (-x).relu()).at([tensor![0.0]]).run().verdict(),
        Verdict::AtKink
    );
    assert_eq!(
        GradCheck::plain(|x| x[0].max(0.0), |_| vec![0.0], &[0.0_f64]).run().verdict(),
        Verdict::AtKink
    );
}

#[test]
fn a_kink_is_found_at_any_entry_of_a_long_input() {
    for kink in [0, 5, 150, 299] {
        let x = Tensor::<f64>::from_fn([300], |i| if i == kink { 0.0 } else { 1.0 });
        let report = GradCheck::of(|[x]| x.relu()).at([x]).run();
        assert_eq!(report.count(Verdict::AtKink), 1, "{report}");
    }
}

#[test]
fn one_doubled_entry_among_a_thousand_is_named() {
    for (seed, quick) in (0..20).map(|seed| (seed, seed > 0)) {
        let bad = 7 + 49 * seed as usize;
        let check = GradCheck::of(move |[x]| {
            let factors = Tensor::from_fn([1000], |i| if i == bad { 2.0 } else { 1.0 });
            custom_gradient(
                [x],
                |[x]| x.sin(),
                move |[x], _, upstream| [upstream * x.cos() * &factors],
            )
        });
        let check = check.at([Tensor::randn([1000], &mut seeded(seed))]).seed(seed);
        let report = if quick { check.quick().run() } else { check.run() };
        let input = &report.inputs[0];
        assert_eq!(
            (input.verdict, input.worst_entries()[0].index),
            (Verdict::Wrong, bad),
            "{report}"
        );
        assert_eq!(
            (input.tally.count(Verdict::Agrees), input.pattern),
            (999, Some(Pattern::OneEntry)),
            "{report}"
        );
    }
}

#[test]
fn a_wrong_softmax_rule_fails_though_the_sum_is_constant() {
    let softmax =
        GradCheck::of(|[x]| custom_gradient([x], |[x]| x.softmax(0), |_, y, _| [y * 0.0]));
    assert_eq!(softmax.at([tensor![0.1, 0.7, -1.0]]).run().verdict(), Verdict::Wrong);
}

#[test]
fn a_constant_output_passes() {
    let check = GradCheck::<f64>::many(|[x]| [x.exp(), x.tape().ones([2])]).at([tensor![0.3, 1.0]]);
    assert_eq!(check.order(3).forward_mode().run().verdict(), Verdict::Agrees);
}

#[test]
fn zero_gradients_agree() {
    assert_eq!(
        GradCheck::of(|[x]| x.cos() + x * x * x).at([tensor![0.0]]).run().verdict(),
        Verdict::Agrees
    );
    let shifted =
        GradCheck::of(|[x, shift]| (x + shift).softmax(0)).at([tensor![0.1, 2.0], tensor![0.4]]);
    assert_eq!(shifted.run().verdict(), Verdict::Agrees);
}

#[test]
fn masks_and_detached_values_stay_fixed_and_the_model_unchanged() {
    let rng = &mut seeded(0);
    let (model, inputs) = (network(&[3, 6, 4], Activation::Gelu, rng), Tensor::randn([5, 3], rng));
    let before = model.clone();
    let check = GradCheck::module(&model, |model, tape| {
        let y = checkpoint(model.forward(tape.input(&inputs)), |y| y.tanh().dropout(0.5));
        (y * y.detach()).sum()
    });
    let report = check.order(2).forward_mode().run();
    assert_eq!(report.verdict(), Verdict::Agrees, "{report}");
    assert!(model.params().iter().zip(before.params()).all(|(a, b)| a.value() == b.value()));
}

#[test]
fn a_surrogate_is_reported_as_such_and_hides_no_other_fault() {
    let rounded = |factor: f64| {
        let check = GradCheck::of(move |[x]| {
            let x =
                custom_gradient([x], |[x]| x.exp(), move |_, y, upstream| [upstream * y * factor]);
            surrogate_gradient([x], |[x]| x.round(), |_, _, upstream| [upstream]).square()
        });
        check.at([tensor![0.3, 1.1]]).run()
    };
    let (right, wrong) = (rounded(1.0), rounded(2.0));
    assert_eq!((right.verdict(), right.passed()), (Verdict::Surrogate, true), "{right}");
    assert_eq!(
        wrong.culprits.iter().map(|it| &*it.site.op).collect::<Vec<_>>(),
        ["custom_gradient"]
    );
}

#[test]
fn disconnected_not_finite_and_imprecise_inputs_do_not_pass() {
    let unused = GradCheck::of(|[x, y]| x * y.detach()).at([tensor![1.0], tensor![2.0]]).run();
    assert_eq!((unused.inputs[1].verdict, unused.passed()), (Verdict::Disconnected, false));
    let root = GradCheck::of(|[x]| x.sqrt()).at([tensor![0.0, 1.0]]).run();
    assert_eq!((root.verdict(), root.passed()), (Verdict::NotFinite, false));
    assert!(root.to_string().contains("the derivative of sqrt"), "{root}");
    let saturated = GradCheck::of(|[x]| x.sigmoid()).at([tensor![30.0]]).run();
    assert_eq!((saturated.verdict(), saturated.passed()), (Verdict::Imprecise, false));
}

#[test]
fn a_drowned_slope_agrees_op_by_op_only_if_it_is_right() {
    let drowned = |factor: f64| {
        let check = GradCheck::of(move |[x]| {
            let sine =
                custom_gradient([x], |[x]| x.sin(), move |[x], _, up| [up * x.cos() * factor]);
            (sine.matmul(x.t()).softmax(1) - sine.square()).tanh() + 1e18
        });
        check.at([tensor![[0.5, -1.2], [0.9, 0.3]]])
    };
    let right = drowned(1.0).run();
    assert_eq!(right.verdict(), Verdict::Agrees, "{right}");
    assert!(right.to_string().contains("each op was differenced alone"), "{right}");
    for factor in [0.0, -1.0, 1.0001] {
        let wrong = drowned(factor).run();
        assert_eq!((wrong.count(Verdict::Agrees), wrong.passed()), (0, false), "{wrong}");
    }
    assert!(!drowned(1.0).by_hand(|[x], _| [x.clone()]).run().passed());
}

#[test]
fn a_zero_gradient_does_not_agree_with_a_function_that_only_looks_flat() {
    let check =
        GradCheck::of(|[x]| custom_gradient([x], |[x]| x.sin(), |_, _, up| [up * 0.0]) + 1e18);
    assert!(!check.at([tensor![0.5]]).run().passed());
}

#[test]
fn a_plain_function_needs_no_tape() {
    let rosenbrock = |x: &[f64]| (1.0 - x[0]).powi(2) + 100.0 * (x[1] - x[0] * x[0]).powi(2);
    let gradient = |by: f64| {
        move |x: &[f64]| {
            vec![
                2.0 * (x[0] - 1.0) - 400.0 * x[0] * (x[1] - x[0] * x[0]),
                by * (x[1] - x[0] * x[0]),
            ]
        }
    };
    GradCheck::plain(rosenbrock, gradient(200.0), &[-1.2, 1.0]).assert();
    let report = GradCheck::plain(rosenbrock, gradient(100.0), &[-1.2, 1.0]).run();
    assert_eq!(
        (report.inputs[0].worst_entries()[0].index, report.inputs[0].odd_one_out),
        (1, Some(Opinion::ByHand))
    );
}

#[test]
fn frozen_parameters_are_left_out() {
    let mut model = vec![Param::<f64>::new(tensor![1.0]), Param::new(tensor![2.0])];
    model[0].set_frozen(true);
    let report = GradCheck::module(&model, |model, tape| tape.param(&model[0]) * &model[1]).run();
    assert_eq!(report.inputs.iter().map(|it| &*it.name).collect::<Vec<_>>(), ["1"]);
}

#[test]
fn a_touchy_gradient_is_not_taken_for_zero() {
    for point in [1e12, 1e15, 1e17] {
        let flipped = GradCheck::of(|[x]| {
            custom_gradient([x], |[x]| x.sin(), |[x], _, upstream| [-upstream * x.cos()])
        });
        let report = flipped.at([tensor![point, 1.5 * point]]).run();
        assert!(!report.passed(), "{report}");
    }
}
