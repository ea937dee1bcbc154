//! Stack, memory and work grow no faster than the job.

use tapegrad_autodiff::{Param, Runner, Tape, Tensor};

use crate::support::{assert_close, heap_use, random};

/// Checks that four times the steps cost under five times the bytes. Quadratic work costs sixteen.
#[track_caller]
fn assert_linear(job: impl Fn(usize) + Sync) {
    let [short, long] = [256, 1024].map(|steps| heap_use(|| job(steps)).bytes_total);
    assert!(long < 5 * short, "{short} bytes, then {long}");
}

#[test]
fn a_million_additions_need_no_stack() {
    let differentiate_and_drop = || {
        let tape = Tape::<f32>::new();
        let (x, one) = (tape.scalar(0.0), tape.scalar(1.0));
        let y = (0..1_000_000).fold(x, |y, _| y + one);
        (y.item(), y.grad(x).item())
    };
    let thread = std::thread::Builder::new().stack_size(256 << 10).spawn(differentiate_and_drop);
    assert_eq!(thread.unwrap().join().unwrap(), (1e6, 1.0));
}

#[test]
fn memory_is_flat_over_forward_only_calls() {
    let (w, x) = (Param::<f32>::new(Tensor::ones([4, 4])), Tensor::ones([2, 4]));
    for new in [Runner::new, Runner::direct] {
        let peak = |calls: usize| {
            let run = || {
                let mut runner = new();
                for call in 0..calls {
                    runner.eval(|tape| (tape.input(&x).linear(&w) * call as f64).tanh());
                }
            };
            heap_use(run).bytes_max
        };
        let (few, many) = (peak(10), peak(10_000));
        assert!(many <= few, "{few} bytes, then {many}");
    }
}

#[test]
fn a_slice_at_each_time_step_has_a_linear_backward_pass() {
    assert_linear(|steps| {
        let tape = Tape::<f32>::new();
        let series = tape.input(&Tensor::ones([steps, 64]));
        let total = (0..steps).fold(tape.zeros([1, 64]), |sum, t| sum + series.narrow(0, t, 1));
        assert_eq!(total.sum().grad(series).value(), Tensor::ones([steps, 64]));
    });
}

#[test]
fn reading_after_each_step_is_linear() {
    assert_linear(|steps| {
        let tape = Tape::<f32>::new();
        let mut y = tape.ones([16]);
        for step in 0..steps {
            y += 1.0;
            assert_eq!(y.max().item(), step as f32 + 2.0);
        }
    });
}

#[test]
fn a_gradient_after_each_step_is_linear() {
    assert_linear(|steps| {
        let tape = Tape::<f64>::new();
        let mut x = tape.scalar(0.0);
        for _ in 0..steps {
            x -= (x - 3.0).square().grad(x) * 0.25;
            assert!(x.item() <= 3.0);
        }
        assert_eq!(x.item(), 3.0);
    });
}

#[test]
fn a_gradient_records_only_what_leads_to_its_variable() {
    let tape = Tape::<f64>::new();
    let (x, other) = (tape.scalar(1.0), tape.scalar(1.0));
    let y = (0..1000).fold(other, |y, _| y.sin()) * x;
    let before = tape.len();
    y.grad(x);
    assert!(tape.len() - before < 5);
}

#[test]
fn cheap_values_are_made_again_instead_of_kept() {
    const SHAPE: [usize; 2] = [4096, 64];
    let (x, scale) = (random(&SHAPE, 0), Param::new(random(&SHAPE[1..], 1)));
    let gradient = |runner: &mut Runner<f64>| {
        // Each mean over the rows ends a stage, and the backward pass reads `active` again.
        let results = runner.differentiate(|tape| {
            let active = (tape.input(&x) * &scale + 0.5).relu();
            active.mean_over(0).square().sum()
        });
        results.gradient(scale.id()).expect("the loss reaches it").clone()
    };
    let mut runner = Runner::new();
    assert_close(&gradient(&mut runner), &gradient(&mut Runner::direct()));
    let cost = runner.cost().expect("it has run");
    assert!(cost.arena_bytes < size_of_val(&*x.values()) / 4, "{cost:?}");
}
