//! Whatever a closure does differently from one run to the next, a plan gives the direct result.

use tapegrad_autodiff::{Param, Runner, Tape, Tensor, tensor};

use crate::support::{V, assert_close, random, refusal};

/// Runs a step and checks it against a new direct runner.
#[track_caller]
fn check(runner: &mut Runner<f64>, record: impl for<'t> Fn(&'t Tape<f64>) -> V<'t>) {
    let mut direct = Runner::direct();
    let (expected, got) = (direct.differentiate(&record), runner.differentiate(&record));
    assert_close(got.value(), expected.value());
    assert_eq!(got.gradients().len(), expected.gradients().len());
    for (param, gradient) in expected.gradients() {
        assert_close(got.gradient(param).expect("a gradient"), gradient);
    }
}

fn setup() -> (Runner<f64>, Param<f64>, Tensor<f64>) {
    (Runner::new(), Param::new(random(&[3, 4], 1)), random(&[8, 4], 2))
}

#[test]
fn scalars_labels_seeds_and_weights_change_without_a_new_plan() {
    let (mut runner, mut w, x) = setup();
    for (step, scale) in [1.0, 0.0, -1.0, 2.5].into_iter().enumerate() {
        w.set(&random(&[3, 4], step as u64));
        check(&mut runner, |tape| {
            tape.reseed(step as u64);
            (tape.input(&x).linear(&w) * scale + tape.rand([8, 3])).cross_entropy(&[step % 3; 8])
        });
    }
    assert_eq!(runner.plans_compiled(), 1);
}

#[test]
fn a_branch_on_a_value_read_midway() {
    let (mut runner, w, x) = setup();
    for sign in [1.0, -1.0, -2.0, 3.0] {
        check(&mut runner, |tape| {
            let y = (tape.input(&x) * sign).linear(&w);
            if y.sum().item() > 0.0 { y.tanh() } else { y.sin() }.mean()
        });
    }
    assert_eq!(runner.plans_compiled(), 2);
}

#[test]
fn a_branch_that_only_returns_another_value() {
    let (mut runner, w, _) = setup();
    for choice in [0, 1, 1, 0] {
        check(&mut runner, |tape| [tape.param(&w).sum(), tape.param(&w).max()][choice]);
    }
}

#[test]
fn a_short_batch_and_a_strided_one() {
    let (mut runner, w, x) = setup();
    let batches = [x.clone(), x.narrow(0, 5, 3), random(&[4, 8], 3).transpose(0, 1)];
    for batch in batches.iter().cycle().take(7) {
        check(&mut runner, |tape| tape.input(batch).linear(&w).square().mean());
    }
    assert_eq!(runner.plans_compiled(), 3);
}

#[test]
fn freezing_tying_and_swapping_parameters() {
    let (mut runner, mut a, x) = setup();
    let b = Param::new(random(&[3, 4], 3));
    for frozen in [false, true, false] {
        a.set_frozen(frozen);
        for (first, second) in [(&a, &b), (&b, &a), (&b, &b)] {
            check(&mut runner, |tape| tape.input(&x).linear(first).tanh().matmul(second).mean());
        }
    }
}

#[test]
fn more_graphs_than_the_cache_holds() {
    let (mut runner, w, _) = setup();
    for depth in (0..40).chain((0..40).rev()) {
        check(&mut runner, |tape| (0..depth).fold(tape.param(&w), |y, _| y.sin()).sum());
    }
    // On the way back the latest are still there, and the earliest are not.
    assert!((41..80).contains(&runner.plans_compiled()));
}

#[test]
fn a_run_after_one_that_panicked_while_recording_or_differentiating() {
    let (mut runner, w, x) = setup();
    for (target, rule) in [(3, 3), (2, 3), (3, 3), (3, 2), (3, 3)] {
        let mut step = || {
            let results = runner.differentiate(|tape| {
                let y = tape.input(&x).linear(&w);
                tapegrad_autodiff::custom_gradient(
                    [y],
                    |[y]| y,
                    move |_, _, up| [up.narrow(1, 0, rule)],
                )
                .mse(tape.ones([8, target]))
            });
            results.gradient(w.id()).cloned().unwrap()
        };
        if (target, rule) == (3, 3) {
            let tape = Tape::new();
            let expected = tape.input(&x).linear(&w).mse(tape.ones([8, 3])).grad(&w);
            assert_close(&step(), &expected.value());
        } else {
            assert!(refusal(step).0.contains("[8, 2]"));
        }
    }
    assert_eq!(runner.plans_compiled(), 1);
}

#[test]
fn a_kept_result_is_not_overwritten_by_the_next_run() {
    let mut runner = Runner::<f64>::new();
    let kept = [1.0, 2.0].map(|value| runner.eval(|tape| tape.full([100], value).square()));
    assert_eq!(kept, [1.0, 4.0].map(|value| Tensor::full([100], value)));
}

#[test]
fn a_parameter_updated_inside_the_closure_gets_the_sum() {
    for mut runner in [Runner::new(), Runner::direct()] {
        let mut w = Param::new(Tensor::scalar(2.0));
        for expected in [4.0 + 10.0, 10.0 + 10.0] {
            let results = runner.differentiate(|tape| {
                let before = tape.param(&w).square();
                w.set(&Tensor::scalar(5.0));
                before + tape.param(&w).square()
            });
            assert_eq!(results.gradient(w.id()).unwrap().item(), expected);
        }
    }
}

#[test]
fn each_run_starts_in_evaluation_mode() {
    let mut runner = Runner::<f64>::new();
    let trained = runner.eval(|tape| {
        tape.set_training(true);
        tape.ones([100]).dropout(0.5)
    });
    assert_ne!(trained, Tensor::ones([100]));
    assert_eq!(runner.eval(|tape| tape.ones([100]).dropout(0.5)), Tensor::ones([100]));
}

#[test]
fn a_result_that_shares_its_input_is_not_changed_through_it() {
    let (mut runner, mut x) = (Runner::<f64>::new(), random(&[3, 4096], 1));
    let (before, row) = (x.to_vec(), runner.eval(|tape| tape.input(&x).at(0, 1)));
    // Another plan takes over the memory of the first one's result.
    runner.eval(|tape| tape.input(&x).at(0, 0).sin());
    assert_eq!(x.to_vec(), before);
    x.values_mut().fill(0.0);
    assert_eq!(row.to_vec(), before[4096..8192]);
}

#[test]
fn a_profile_names_the_ops_outside_the_instruction_set() {
    let (mut runner, w, _) = setup();
    runner.start_profile();
    runner.differentiate(|tape| tape.param(&w).cumsum(0).ln_gamma().sum());
    let profile = runner.finish_profile();
    let calls = profile.iter().filter(|timing| timing.instruction == "call");
    let calls: Vec<_> = calls.map(|timing| (timing.op, timing.backward)).collect();
    for call in [("cumsum", false), ("ln_gamma", false), ("ln_gamma", true), ("cumsum", true)] {
        assert!(calls.contains(&call), "{call:?} is not among {calls:?}");
    }
}

#[test]
fn only_what_has_no_gradient_can_be_assigned() {
    let (tape, w) = (Tape::<f64>::new(), Param::new(Tensor::scalar(1.0)));
    assert!(refusal(|| tape.assign(&w, tape.scalar(2.0))).0.contains("Param::buffer"));
}

#[test]
fn a_small_parameter_is_read_afresh_whenever_it_changes_or_moves() {
    let (mut a, b) = (Param::<f64>::new(tensor![1.0, 2.0]), Param::new(tensor![10.0, 20.0]));
    let mut runner = Runner::new();
    for (round, order) in
        ["ab", "ab", "ab", "ba", "xb", "ab", "xxa", "ab", "", "ab"].iter().enumerate()
    {
        if round == 2 {
            a.values_mut()[0] += 1.0;
        }
        let x = tensor![100.0, 200.0];
        let tensor_of = |name: char| [a.value(), b.value(), &x]["abx".find(name).unwrap()];
        let expected =
            order.chars().fold(tensor![0.0, 0.0], |sum, name| &(&sum * 2.0) + tensor_of(name));
        for _ in 0..2 {
            let found = runner.eval(|tape| {
                let leaf = |name| match name {
                    'a' => tape.param(&a),
                    'b' => tape.param(&b),
                    _ => tape.input(&x),
                };
                let leaves: Vec<_> = order.chars().map(leaf).collect();
                leaves.into_iter().fold(tape.zeros([2]), |sum, leaf| sum * 2.0 + leaf)
            });
            assert_eq!(found, expected, "{order}");
        }
    }
}
