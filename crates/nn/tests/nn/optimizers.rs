use std::assert_matches;

use tapegrad_autodiff::{Param, Tensor, tensor};
use tapegrad_nn::{
    Adagrad, Adam, AdamW, History, Lbfgs, Module, RmsProp, Schedule, Sgd, Stop, TrainError, Trainer,
};

use crate::support::*;

#[test]
fn every_optimizer_and_schedule_follows_pytorch_for_20_steps() {
    let sgd = || Trainer::<f64>::new(Sgd::new(0.1));
    let halving = Schedule::step(6, 0.5);
    let grouped = Trainer::new(AdamW::new(0.05).weight_decay(0.1))
        .group(|name| name.starts_with("layers.0."), Adam::new(0.01));
    let tuned = Adam::new(0.05).betas(0.8, 0.9).epsilon(1e-3).weight_decay(0.1);
    let accumulating = Trainer::new(Sgd::new(0.1).momentum(0.5)).accumulate(2);
    for (case, mut trainer) in [
        ("sgd", sgd()),
        ("sgd_decay", Trainer::new(Sgd::new(0.1).weight_decay(0.1))),
        ("momentum", Trainer::new(Sgd::new(0.05).momentum(0.9).weight_decay(0.01))),
        ("nesterov", Trainer::new(Sgd::new(0.05).nesterov(0.9))),
        ("adam", Trainer::new(Adam::new(0.05))),
        ("adam_tuned", Trainer::new(tuned)),
        ("adamw", Trainer::new(AdamW::new(0.05))),
        ("rmsprop", Trainer::new(RmsProp::new(0.01))),
        (
            "rmsprop_tuned",
            Trainer::new(RmsProp::new(0.01).alpha(0.9).epsilon(1e-3).weight_decay(0.1)),
        ),
        ("adagrad", Trainer::new(Adagrad::new(0.1))),
        ("groups", grouped.schedule(halving)),
        ("clip", Trainer::new(Sgd::new(0.1).weight_decay(0.1)).clip_norm(1.0)),
        ("accumulate", accumulating.schedule(halving).clip_norm(0.7)),
        ("step", sgd().schedule(halving)),
        ("cosine", sgd().schedule(Schedule::cosine(20, 0.1))),
        ("warm_up", sgd().schedule(Schedule::cosine(15, 0.0).warm_up(5))),
        ("plateau", sgd().schedule(Schedule::plateau(2, 0.5))),
    ] {
        let mut model = network();
        for batch in 0..20 {
            let loss = step(&mut trainer, &mut model, batch);
            trainer.report_loss(loss);
        }
        assert_close(&flat(&model), &pytorch_weights(case), case);
    }
}

#[test]
fn the_first_adam_step_moves_by_the_rate() {
    let mut weight = Param::<f64>::new(tensor![1.0]);
    Trainer::new(Adam::new(0.1)).step(&mut weight, |w, tape| tape.param(w).sum() * 0.5).unwrap();
    assert!((weight.value().item() - 0.9).abs() < 1e-8);
}

fn rosenbrock(size: usize, optimizer: Lbfgs) -> History {
    let mut x = Param::<f64>::new(Tensor::from_fn([size], |i| [-1.2, 1.0][i % 2]));
    let history = optimizer.minimize(&mut x, |x, tape| {
        let [a, b] = [0, 1].map(|start| tape.param(x).narrow(0, start, size - 1));
        ((1.0 - a).square() + 100.0 * (b - a * a).square()).sum()
    });
    history.unwrap()
}

#[test]
fn lbfgs_reaches_pytorchs_minima_in_about_as_many_evaluations() {
    let optimizer = Lbfgs::new(1000);
    let penalised = optimizer
        .minimize(&mut network::<f64>(), |m, tape| loss(m, tape, 0) + m.l2_penalty(tape, 0.01));
    for (case, history) in [
        ("rosenbrock_2", rosenbrock(2, optimizer)),
        ("rosenbrock_10", rosenbrock(10, optimizer)),
        ("penalised_network", penalised.unwrap()),
    ] {
        let [loss, evaluations] =
            ["loss", "evaluations"].map(|k| pytorch(case)[k].as_f64().unwrap());
        println!("{case}: {} evaluations, PyTorch {evaluations}", history.evaluations);
        assert_eq!(history.stop, Stop::SmallGradient);
        assert!((history.losses.last().unwrap() - loss).abs() < 1e-10, "{case}: {history:?}");
        assert!(history.evaluations as f64 <= 1.25 * evaluations, "{case}: {history:?}");
        assert!(history.losses.is_sorted_by(|a, b| a > b));
    }
}

#[test]
fn lbfgs_stops_where_it_is_told() {
    let history = rosenbrock(2, Lbfgs::new(3));
    assert_eq!((history.stop, history.losses.len()), (Stop::Limit, 3));
    let history = rosenbrock(2, Lbfgs::new(100).until_loss(0.5));
    assert_eq!(history.stop, Stop::SmallLoss);
    assert_eq!(history.losses.iter().filter(|&&loss| loss <= 0.5).count(), 1);
}

#[test]
fn lbfgs_ends_at_its_best_point_when_rounding_stalls_it() {
    let mut model = network::<f32>();
    let optimizer = Lbfgs::new(10_000).until_gradient(0.0);
    let history = optimizer.minimize(&mut model, |m, t| loss(m, t, 0) + m.l2_penalty(t, 0.01));
    let (history, tape) = (history.unwrap(), Default::default());
    let at_end = (loss(&model, &tape, 0) + model.l2_penalty(&tape, 0.01)).item();
    assert_eq!(history.stop, Stop::Stalled);
    assert!((f64::from(at_end) - history.losses.last().unwrap()).abs() < 1e-6);
}

#[test]
fn lbfgs_backs_away_from_nan_but_refuses_to_start_there() {
    let solve = |start: f64| {
        let mut x = Param::<f64>::new(tensor![start]);
        let history = Lbfgs::new(50)
            .minimize(&mut x, |x, tape| (100.0 * tape.param(x) - tape.param(x).ln()).sum());
        (history, x.value().item())
    };
    assert!((solve(0.5).1 - 0.01).abs() < 1e-8);
    assert_matches!(solve(-1.0), (Err(TrainError::NotFinite { .. }), -1.0));
}

#[test]
fn lbfgs_leaves_frozen_parameters_alone() {
    let mut model = network::<f64>();
    model.layers[0].freeze();
    let before = model.clone();
    Lbfgs::new(5).minimize(&mut model, |model, tape| loss(model, tape, 0)).unwrap();
    assert_eq!(flat(&model.layers[0]), flat(&before.layers[0]));
    assert_ne!(flat(&model.layers[1]), flat(&before.layers[1]));
}
