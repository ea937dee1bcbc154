//! Layers in training: modes, state, plans at sizes that are cut into blocks, and refusals.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tapegrad_autodiff::{Tape, Tensor, seeded, tensor, with_threads};
use tapegrad_nn::*;

use crate::support::{flat, wave};

/// Trains with plans and without, with a step in evaluation mode and a short batch on the way.
#[track_caller]
fn replays(model: impl Layer<f64> + Clone, row: &[usize]) {
    let play = |mut trainer: Trainer<f64>| {
        let (mut model, mut seen) = (model.clone(), Vec::new());
        for (step, rows) in [48, 48, 48, 5, 48].into_iter().enumerate() {
            let x = Tensor::randn([&[rows], row].concat(), &mut seeded(step as u64));
            let loss = trainer.step(&mut model, |model, tape| {
                tape.set_training(step != 2);
                let y = model.forward(tape.input(&x));
                y.mse(&wave(&y.shape(), step))
            });
            seen.push(loss.unwrap());
        }
        [seen, flat(&model)].concat()
    };
    let [planned, direct] = [Trainer::new(Sgd::new(0.1)), Trainer::new(Sgd::new(0.1)).direct()];
    for (planned, direct) in play(planned).into_iter().zip(play(direct)) {
        assert!((planned - direct).abs() < 1e-10, "{planned} with plans, {direct} without");
    }
}

#[test]
fn plans_follow_direct_runs() {
    let rng = &mut seeded(0);
    let stage = (Conv2d::new(2, 8, 3, rng).padding(1), BatchNorm::new(8), Activation::Relu);
    let head = (GroupNorm::new(2, 8), Flatten, Dropout(0.3), Linear::new(8 * 36, 3, rng));
    replays((stage, MaxPool2d::new(2), head), &[2, 12, 12]);
    let block = TransformerBlock::pre_norm(16, 2, 32, Activation::GeluTanh, rng);
    replays(block.causal().rotary(1e4).dropout(0.2), &[12, 16]);
    replays((Lstm::bidirectional(3, 16, 2, rng).dropout(0.2), Gru::new(32, 8, rng)), &[6, 3]);
}

#[test]
fn dropout_has_a_new_mask_each_step_and_the_same_in_backward() {
    let (mut weight, mut trainer) = (Param::new(Tensor::ones([999])), Trainer::new(Sgd::new(1.0)));
    let [first, second] = [(); 2].map(|()| {
        weight.set(&Tensor::<f64>::ones([999]));
        let step = trainer.step(&mut weight, |weight, tape| {
            let kept = Dropout(0.75).forward(tape.param(weight));
            tape.output(kept);
            kept.sum()
        });
        assert!((step.unwrap() / 999.0 - 1.0).abs() < 0.25);
        assert_eq!(weight.value().map(|weight| 1.0 - weight), trainer.outputs()[0]);
        trainer.outputs()[0].to_vec()
    });
    assert!(first != second && first.iter().all(|kept| [0.0, 4.0].contains(kept)));
    assert_eq!(&Dropout(0.75).predict(weight.value()), weight.value());
}

#[test]
fn only_a_training_step_that_succeeds_moves_the_running_statistics() {
    let (mut norm, mut trainer) = (BatchNorm::<f64>::new(1), Trainer::new(Sgd::new(0.0)));
    let mut step = |last: f64, training: bool| {
        let step = trainer.step(&mut norm, |norm, tape| {
            tape.set_training(training);
            norm.forward(tape.input(&tensor![[2.0], [last]])).square().sum()
        });
        (step.is_ok(), norm.running_mean.value().item(), norm.running_var.value().item())
    };
    assert_eq!(step(f64::NAN, true), (false, 0.0, 1.0));
    assert_eq!(step(6.0, false), (true, 0.0, 1.0));
    let (_, mean, variance) = step(6.0, true);
    assert!((mean - 0.4).abs() < 1e-15 && (variance - 1.7).abs() < 1e-15);
}

#[test]
fn batch_norm_keeps_memory_flat_over_10_000_batches() {
    with_threads(1, || {
        let (mut norm, mut trainer) = (BatchNorm::<f32>::new(3), Trainer::new(Adam::new(0.01)));
        let mut train = |batches: usize| {
            for batch in 0..batches {
                let x = wave(&[4, 3], batch);
                trainer.step(&mut norm, |norm, tape| norm.forward(tape.input(&x)).mse(&x)).unwrap();
            }
        };
        train(10);
        let memory = allocation_counter::measure(|| train(10_000));
        assert_eq!(memory.bytes_current, 0);
        assert_eq!(norm.num_batches_tracked.value().item(), 10_010.0);
    });
}

#[test]
fn a_model_with_two_inputs_and_two_outputs_learns_both() {
    let rng = &mut seeded(0);
    let mut model = [(2, 4), (1, 4), (4, 1), (4, 2)].map(|(from, to)| Linear::new(from, to, rng));
    let (a, b) = (Tensor::<f64>::randn([16, 2], rng), Tensor::randn([16, 1], rng));
    let mut trainer = Trainer::new(Adam::new(0.03));
    for _ in 0..400 {
        let step = trainer.step(&mut model, |[from_a, from_b, to_b, to_a], tape| {
            let shared = from_a.forward(tape.input(&a)) + from_b.forward(tape.input(&b));
            let losses = [to_a.forward(shared).mse(&a), to_b.forward(shared).mse(&b)];
            losses.into_iter().for_each(|loss| tape.output(loss));
            losses[0] + losses[1]
        });
        step.unwrap();
    }
    assert!(trainer.outputs()[0].item() < 1e-4 && trainer.outputs()[1].item() < 1e-4);
}

#[test]
fn a_fault_inside_a_sequence_points_at_the_callers_line() {
    let (tape, norm) = (Tape::<f64>::new(), RmsNorm { epsilon: 0.0, ..RmsNorm::new(2) });
    let model = Sequential::new().then((Flatten, norm));
    let (y, line) = (model.forward(tape.input(&Tensor::zeros([1, 2]))), line!());
    let fault = y.find_fault().unwrap().to_string();
    assert!(fault.contains(&format!("{}:{line}:", file!())), "{fault}");
}

#[test]
fn recurrent_layers_record_everything_at_the_callers_line() {
    let (tape, rng) = (Tape::<f32>::new(), &mut seeded(0));
    (Lstm::bidirectional(2, 3, 2, rng), Gru::new(6, 2, rng)).forward(tape.ones([1, 20, 2]));
    assert_eq!(tape.to_text().lines().find(|node| !node.contains(file!())), None);
}

#[test]
fn shapes_that_would_broadcast_or_misfit_are_refused() {
    fn refuses(layer: impl Layer, shape: &[usize], reason: &str) {
        let tape = Tape::new();
        tape.set_training(true);
        let x = tape.input(&Tensor::ones(shape));
        let panic = catch_unwind(AssertUnwindSafe(|| layer.forward(x).len()));
        let message = *panic.unwrap_err().downcast::<String>().unwrap();
        assert!(message.contains(reason), "{message}");
    }
    let rng = &mut seeded(0);
    refuses(LayerNorm::new(4), &[2, 1], "[2, 1] does not end in [4]");
    refuses(BatchNorm::new(3), &[2, 1, 5], "[2, 1, 5] is not [batch, 3, ..]");
    refuses(BatchNorm::new(3), &[1, 3], "two or more values of each channel");
    refuses(Residual(Linear::new(3, 1, rng)), &[2, 3], "[2, 3] into [2, 1]");
    refuses(Lstm::new(3, 4, rng), &[5, 3], "[5, 3] is not [batch, time, 3]");
    refuses(MultiHeadAttention::new(4, 2, rng), &[5, 4], "[batch, length, 4]");
    refuses(Embedding::new(1, 4, rng), &[2], "index 1 is not a whole number below the bound 1");
}

#[test]
fn activations_with_a_setting_use_it() {
    let x = Tensor::<f64>::from(vec![-1.0, 2.0]);
    assert_eq!(Activation::LeakyRelu(0.25).predict(&x).to_vec(), [-0.25, 2.0]);
    let elu = Activation::Elu(0.5).predict(&x).to_vec();
    assert!((elu[0] - 0.5 * f64::exp_m1(-1.0)).abs() < 1e-15 && elu[1] == 2.0);
}

#[test]
fn a_long_sequence_equals_its_steps_one_by_one_in_both_directions() {
    const STEPS: usize = 37;
    let one_way = Lstm::<f64>::new(3, 5, &mut seeded(0));
    let mut both = Lstm::<f64>::bidirectional(3, 5, 1, &mut seeded(1));
    let params = one_way.params();
    both.params_mut()
        .into_iter()
        .zip(params.iter().cycle())
        .for_each(|(to, it)| to.set(it.value()));

    let tape = Tape::new();
    let x = tape.input(&wave(&[2, STEPS, 3], 0));
    let outputs = both.forward(x).chunk::<2>(-1);
    for (output, backwards) in outputs.into_iter().zip([false, true]) {
        let mut states = None;
        for step in 0..STEPS {
            let time = if backwards { STEPS - 1 - step } else { step };
            let (expected, next) = one_way.run(x.narrow(1, time, 1), states.as_deref());
            assert!((output.narrow(1, time, 1) - expected).abs().max().item() < 1e-14, "{time}");
            states = Some(next);
        }
    }
}
