use std::assert_matches;
use std::ops::ControlFlow;

use tapegrad_autodiff::{Param, Tape, Tensor, tensor};
use tapegrad_data::Dataset;
use tapegrad_nn::{Adam, Schedule, Sgd, Stop, TrainError, Trainer};

use crate::support::*;

#[test]
fn one_epoch_five_times_has_the_bits_of_five_epochs() {
    let run = |calls: usize, epochs: usize| {
        let mut trainer = Trainer::new(Adam::new(0.05)).schedule(Schedule::cosine(15, 0.1));
        let (mut model, data, mut losses) = (noisy(), rows(11, 0), Vec::new());
        for _ in 0..calls {
            let fit = trainer.fit(&mut model, &data).epochs(epochs).batch_size(4);
            losses.extend(fit.run(mse).unwrap().losses);
        }
        (losses, flat(&model))
    };
    assert_eq!(run(5, 1), run(1, 5));
}

#[test]
fn each_epoch_shows_every_row_once_in_a_new_order() {
    let data = Dataset::<f64>::new(Tensor::from_fn([10, 1], |row| row as f64), (0..10).collect());
    for (batch_size, steps) in [(1, 10), (3, 4), (10, 1)] {
        let (mut weight, mut seen) = (Param::new(tensor![1.0]), Vec::new());
        let mut trainer = Trainer::new(Sgd::new(0.0));
        let fit = trainer.fit(&mut weight, &data).epochs(2).batch_size(batch_size);
        let history = fit.run(|weight, x, labels| {
            assert!(x.to_vec().iter().zip(labels).all(|(&x, &label)| x == label as f64));
            seen.extend_from_slice(labels);
            (x * weight).mean()
        });
        let history = history.unwrap();
        assert_eq!(history.evaluations, 2 * steps);
        assert_close(&history.losses, &[4.5, 4.5], "the mean over rows");
        assert_eq!(seen[..10] == seen[10..], steps == 1);
        for epoch in seen.chunks_mut(10) {
            epoch.sort();
            assert_eq!(epoch, data.labels());
        }
    }
}

#[test]
fn it_stops_once_the_loss_is_small_enough() {
    let (mut model, data, mut trainer) = (network(), rows(3, 0), Trainer::new(Adam::new(0.05)));
    let fit = trainer.fit(&mut model, &data).epochs(1000).full_batch().until_loss(1e-3);
    let history = fit.run(mse).unwrap();
    assert_eq!(history.stop, Stop::SmallLoss);
    assert_eq!(history.losses.iter().position(|&loss| loss <= 1e-3), Some(trainer.epochs() - 1));
}

#[test]
fn early_stopping_restores_the_best_weights_and_buffers() {
    let (mut model, mut trainer) = (noisy(), Trainer::new(Adam::new(0.05)));
    let (train, held_out, mut snapshots) = (rows(6, 0), rows(7, 2), Vec::new());
    let history = trainer
        .fit(&mut model, &train)
        .epochs(500)
        .batch_size(3)
        .validate(&held_out)
        .early_stopping(4)
        .on_epoch(|status| snapshots.push(flat(status.model)))
        .run(mse)
        .unwrap();
    let best = history.best_epoch.unwrap();
    assert_eq!((history.stop, history.losses.len()), (Stop::Stalled, best + 4));
    assert_eq!(flat(&model), snapshots[best - 1]);
    let lowest = history.validation_losses.iter().copied().fold(f64::INFINITY, f64::min);
    let now = mse(&model, Tape::new().input(held_out.inputs()), held_out.targets()).item();
    assert_close(&[now], &[lowest], "the validation loss");
}

#[test]
fn a_plateau_schedule_hears_each_epoch() {
    let mut trainer = Trainer::new(Sgd::new(1e-9)).schedule(Schedule::plateau(1, 0.5));
    trainer.fit(&mut network(), &rows(4, 0)).epochs(5).run(mse).unwrap();
    assert_eq!(trainer.rate(), 0.25e-9);
}

#[test]
fn callbacks_stop_a_run_or_fail_it() {
    let (mut model, data, mut trainer) = (network(), rows(4, 0), Trainer::new(Sgd::new(0.1)));
    let fit = trainer.fit(&mut model, &data).epochs(9).on_epoch(|status| match status.epoch {
        3 => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    assert_eq!((fit.run(mse).unwrap().stop, trainer.epochs()), (Stop::Callback, 3));
    let fit = trainer.fit(&mut model, &data).on_step(|_| Err::<(), _>("the disk is full"));
    assert_eq!(fit.run(mse).unwrap_err().to_string(), "a callback failed: the disk is full");
}

#[test]
fn data_that_is_not_finite_is_an_error() {
    let data = rows(4, 0).map_inputs(|x| x * f64::NAN);
    let mut model = network();
    let history = Trainer::new(Sgd::new(0.1)).fit(&mut model, &data).run(mse);
    assert_matches!(history, Err(TrainError::NotFinite { .. }));
    assert_eq!(flat(&model), flat(&network::<f64>()));
}

#[cfg(feature = "progress")]
#[test]
fn a_progress_bar_changes_no_result() {
    let ([mut plain, mut shown], data) = ([noisy(), noisy()], rows(40, 0));
    Trainer::new(Sgd::new(0.1)).fit(&mut plain, &data).epochs(2).run(mse).unwrap();
    Trainer::new(Sgd::new(0.1)).fit(&mut shown, &data).progress_bar().epochs(2).run(mse).unwrap();
    assert_eq!(flat(&plain), flat(&shown));
}
