use std::assert_matches;

use tapegrad_autodiff::{Param, Tensor, seeded, tensor};
use tapegrad_nn::{Activation, Adam, Layer, Mlp, Module, Schedule, Sgd, TrainError, Trainer};

use crate::support::*;

#[test]
fn a_replayed_step_allocates_nothing() {
    let (inputs, labels) = (wave::<f32>(&[4, 2], 0), [0, 1, 1, 0]);
    let elaborate = Trainer::new(Adam::new(0.01))
        .group(|name| name.ends_with("bias"), Sgd::new(0.1).momentum(0.9))
        .schedule(Schedule::cosine(100, 0.0))
        .clip_norm(1.0)
        .accumulate(2);
    for mut trainer in [Trainer::new(Sgd::new(0.1)), elaborate] {
        let mut model = Mlp::new([2, 4, 2], Activation::Tanh, &mut seeded(0));
        let mut steps = || {
            for _ in 0..4 {
                let step = trainer.step(&mut model, |model, tape| {
                    let penalty = model.l2_penalty(tape, 0.01);
                    model.forward(tape.input(&inputs)).cross_entropy(&labels) + penalty
                });
                step.unwrap();
            }
        };
        assert!(allocation_counter::measure(&mut steps).count_total > 0);
        assert_eq!(allocation_counter::measure(&mut steps).count_total, 0);
    }
}

#[test]
fn a_step_that_is_not_finite_changes_nothing() {
    let run = |with_failures: bool| {
        let (mut model, mut trainer) = (noisy(), Trainer::new(Adam::new(0.05)).accumulate(2));
        for i in 0..5 {
            for shift in [-1.0, 0.0].into_iter().filter(|_| with_failures) {
                // The root of -1 is NaN. That of 0 is finite, but its slope is not.
                let (line, step) = (
                    line!() + 1,
                    trainer.step(&mut model, |model, tape| {
                        let loss = loss(model, tape, i);
                        (loss - loss.detach() + shift).sqrt()
                    }),
                );
                let Err(TrainError::NotFinite { fault: Some(fault) }) = step else { panic!() };
                assert_eq!((&*fault.op, fault.backward), ("sqrt", shift == 0.0));
                assert!(fault.location.file() == file!() && fault.location.line() >= line);
            }
            step(&mut trainer, &mut model, i);
        }
        flat(&model)
    };
    assert_eq!(run(true), run(false));
}

#[test]
fn an_unreached_parameter_is_named_with_the_opt_in() {
    let mut pair = (network::<f64>(), network::<f64>());
    let before = flat(&pair);
    let step = Trainer::new(Sgd::new(0.1)).step(&mut pair, |pair, tape| loss(&pair.0, tape, 0));
    let message = step.unwrap_err().to_string();
    assert!(message.contains("`1.layers.0.weight`") && message.contains(".allow_unused()"));
    assert_eq!(flat(&pair), before);
}

#[test]
fn with_the_opt_in_an_unreached_parameter_keeps_its_state() {
    let optimizer = Adam::new(0.05).weight_decay(0.1);
    let (mut branches, mut alone) = ([network::<f64>(), network()], network::<f64>());
    let (mut branching, mut plain) =
        (Trainer::new(optimizer).allow_unused(), Trainer::new(optimizer));
    for i in 0..9 {
        branching.step(&mut branches, |branches, tape| loss(&branches[i % 2], tape, i)).unwrap();
        if i % 2 == 1 {
            step(&mut plain, &mut alone, i);
        }
    }
    assert_eq!(flat(&branches[1]), flat(&alone));
}

#[test]
fn the_same_seed_and_a_clone_give_equal_weights_that_are_not_tied() {
    let make = || Mlp::<f64>::new([2, 3, 1], Activation::Relu, &mut seeded(3));
    let original = make();
    let mut pair = (original.clone(), original);
    assert_eq!(flat(&pair.0), flat(&make()));
    let mut trainer = Trainer::new(Sgd::new(0.1)).allow_unused();
    trainer.step(&mut pair, |pair, tape| loss(&pair.0, tape, 0)).unwrap();
    assert_ne!(flat(&pair.0), flat(&make()));
    assert_eq!(flat(&pair.1), flat(&make()));
}

#[test]
fn a_tied_weight_gets_the_sum_of_its_gradients() {
    let mut weight = Param::<f64>::new(tensor![[3.0]]);
    let step = Trainer::new(Sgd::new(0.5))
        .step(&mut weight, |w, tape| tape.ones([1, 1]).linear(w).matmul(w).sum());
    assert_eq!((step, weight.value().item()), (Ok(9.0), 0.0));
}

#[test]
fn two_trainers_each_move_their_own_model() {
    let [mut a, mut b] = [1.0, 2.0].map(|start| Param::<f64>::new(Tensor::scalar(start)));
    let [mut first, mut second] = [0.5, 0.25].map(|rate| Trainer::new(Sgd::new(rate)));
    for _ in 0..2 {
        first.step(&mut a, |a, tape| tape.param(a) * &b).unwrap();
        second.step(&mut b, |b, tape| (tape.param(b) - &a).square()).unwrap();
    }
    assert_eq!([a.value().item(), b.value().item()], [-0.5, 0.25]);
}

#[test]
fn a_step_takes_no_gradient_by_another_model() {
    let [mut a, mut b] = [1.0, 0.0].map(|start| Param::<f64>::new(Tensor::scalar(start)));
    let mut trainer = Trainer::new(Sgd::new(0.5));
    // The slope by `b` is infinite, which would refuse the step.
    trainer.step(&mut a, |a, tape| tape.param(a) + tape.param(&b).sqrt()).unwrap();
    assert!(!trainer.runner().results().has_gradient(b.id()));
    // The same graph, for the other model, must not replay that plan.
    let step = trainer.step(&mut b, |b, tape| tape.param(&a) + tape.param(b).sqrt());
    assert_matches!(step, Err(TrainError::NotFinite { .. }));
    assert_eq!(a.value().item(), 0.5);
}

#[test]
fn buffers_move_on_every_step_even_between_updates() {
    let (mut model, mut trainer) = (noisy(), Trainer::new(Sgd::new(0.1)).accumulate(3));
    step(&mut trainer, &mut model, 0);
    let x = wave::<f64>(&[5, 2], 10);
    let means = [0, 1].map(|column| (0..5).map(|row| x[[row, column]]).sum::<f64>() / 50.0);
    assert_close(&flat(&model.mean), &means, "the running mean");
    assert_eq!(flat(&model.network), flat(&network::<f64>()));
}

#[test]
#[should_panic(expected = "another model's gradients are waiting")]
fn accumulating_for_two_models_in_turn_is_refused() {
    let mut trainer = Trainer::new(Sgd::new(0.1)).accumulate(2);
    step(&mut trainer, &mut network::<f64>(), 0);
    step(&mut trainer, &mut network::<f64>(), 1);
}

#[test]
fn a_benchmark_counts_no_gradient_by_another_model() {
    let [own, other] = [0, 1].map(|phase| Param::new(wave::<f32>(&[8, 8], phase)));
    let x = wave(&[4, 8], 2);
    let benchmark = Trainer::new(Sgd::new(0.0))
        .direct()
        .benchmark(own, |own, tape, _| tape.input(&x).linear(&other).linear(own).square().sum());
    // Two products forward, and one back.
    assert_eq!(benchmark.unwrap().flops, 3.0 * 2.0 * (4 * 8 * 8) as f64);
}
