//! Whatever changes between steps, a trainer with plans must do what a direct one does.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tapegrad_autodiff::{Param, Tensor};
use tapegrad_nn::{Adam, Layer, Module, Sgd, Trainer};

use crate::support::*;

/// Plays `round` eight times on each kind of trainer, and checks how many plans that took.
#[track_caller]
fn replays(plans: usize, mut round: impl FnMut(&mut Trainer<f64>, &mut Noisy, usize) -> f64) {
    let mut play = |trainer: &mut Trainer<f64>| {
        let mut model = noisy();
        let losses: Vec<_> = (0..8).map(|i| round(trainer, &mut model, i)).collect();
        [losses, flat(&model)].concat()
    };
    let mut planned = Trainer::new(Adam::new(0.05));
    assert_close(&play(&mut planned), &play(&mut Trainer::new(Adam::new(0.05)).direct()), "replay");
    assert_eq!(planned.runner().plans_compiled(), plans);
}

#[test]
fn a_captured_scalar_and_a_rate_that_change() {
    replays(1, |trainer, model, i| {
        trainer.set_rate(0.1 / (1 + i) as f64);
        trainer.step(model, |model, tape| loss(model, tape, 0) * i as f64).unwrap()
    });
}

#[test]
fn a_branch_on_a_value_read_mid_step() {
    replays(2, |trainer, model, i| {
        let step = trainer.step(model, |model, tape| {
            let loss = loss(model, tape, i);
            if (loss * (i % 3) as f64).item() > 0.0 { loss.sqrt() } else { loss.square() }
        });
        step.unwrap()
    });
}

#[test]
fn a_short_last_batch() {
    replays(2, |trainer, model, _| {
        trainer.fit(model, &rows(11, 0)).batch_size(4).run(mse).unwrap().losses[0]
    });
}

#[test]
fn two_graphs_in_turn() {
    replays(2, |trainer, model, i| match i % 2 {
        0 => step(trainer, model, i),
        _ => trainer.step(model, |m, tape| loss(m, tape, i) + m.l2_penalty(tape, 0.1)).unwrap(),
    });
}

#[test]
fn freezing_a_layer() {
    replays(2, |trainer, model, i| {
        let (frozen, before) = ((3..6).contains(&i), flat(&model.network.layers[0]));
        model.unfreeze();
        if frozen {
            model.network.layers[0].freeze();
        }
        let loss = step(trainer, model, i);
        assert_eq!(flat(&model.network.layers[0]) == before, frozen);
        loss
    });
}

#[test]
fn switching_to_evaluation() {
    replays(2, |trainer, model, i| {
        let step = trainer.step(model, |model, tape| {
            if i % 3 == 1 {
                tape.set_training(false);
            }
            loss(model, tape, i)
        });
        let x = wave(&[1, 2], i);
        assert_eq!(model.predict(&x), model.network.predict(&(&x - model.mean.value())));
        step.unwrap()
    });
}

#[test]
fn weights_loaded_between_steps() {
    replays(1, |trainer, model, i| {
        model.network.layers[0].weight.set(&wave(&[3, 2], i));
        if i == 4 {
            model.network.layers[1].weight = Param::new(wave(&[1, 3], i));
        }
        step(trainer, model, i)
    });
}

#[test]
fn a_step_after_one_that_panicked() {
    replays(1, |trainer, model, i| {
        let misfit = Tensor::zeros([7]);
        let mistake = || trainer.step(model, |model, tape| loss(model, tape, i).mse(&misfit));
        assert!(i % 3 > 0 || catch_unwind(AssertUnwindSafe(mistake)).is_err());
        step(trainer, model, i)
    });
}

#[test]
fn a_second_model_through_one_trainer_has_its_own_state() {
    let [mut shared, mut own] = [(); 2].map(|()| Trainer::<f64>::new(Adam::new(0.05)));
    let [mut first, mut second, mut alone] = [(); 3].map(|()| network());
    for i in 0..6 {
        step(&mut shared, &mut first, 100 + i);
        step(&mut shared, &mut second, i);
        step(&mut own, &mut alone, i);
    }
    assert_eq!(flat(&second), flat(&alone));
    assert_eq!(shared.runner().plans_compiled(), 1);
}

#[test]
fn random_masks_are_new_each_step_and_the_same_in_backward() {
    let masks = |seed| {
        let mut trainer = Trainer::<f64>::new(Sgd::new(1.0)).seed(seed);
        let mut weight = Param::new(Tensor::zeros([64]));
        [(); 2].map(|()| {
            let before = weight.value().clone();
            let step = trainer.step(&mut weight, |weight, tape| {
                let mask = tape.rand([64]).gt(0.5);
                tape.output(mask);
                (mask * weight).sum()
            });
            step.unwrap();
            assert_eq!(&before - weight.value(), trainer.outputs()[0]);
            trainer.outputs()[0].clone()
        })
    };
    assert_eq!(masks(0), masks(0));
    assert_ne!(masks(0)[0], masks(0)[1]);
    assert!(!masks(0).contains(&masks(1)[0]));
}
