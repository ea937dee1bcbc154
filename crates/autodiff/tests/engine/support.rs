//! What several modules use.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::Once;

use tapegrad_autodiff::{Runner, Tape, Tensor, Var, seeded, with_threads};

pub type V<'t> = Var<'t, f64>;

pub fn random(shape: &[usize], seed: u64) -> Tensor<f64> {
    Tensor::randn(shape, &mut seeded(seed))
}

#[track_caller]
pub fn assert_within(tolerance: f64, got: &Tensor<f64>, expected: &Tensor<f64>) {
    assert_eq!(got.shape(), expected.shape());
    let near = |(a, b): (f64, f64)| (a - b).abs() <= tolerance * b.abs().max(1.0);
    let close = got.to_vec().into_iter().zip(expected.to_vec()).all(near);
    assert!(close, "got\n{got:.12}\nexpected\n{expected:.12}");
}

#[track_caller]
pub fn assert_close(got: &Tensor<f64>, expected: &Tensor<f64>) {
    assert_within(1e-11, got, expected);
}

/// The value of a direct run, which a plan and its replay must give too.
#[track_caller]
pub fn evaluated(record: impl for<'t> Fn(&'t Tape<f64>) -> V<'t>) -> Tensor<f64> {
    let (direct, mut runner) = (record(&Tape::new()).value(), Runner::new());
    for _ in 0..2 {
        let planned = runner.eval(|tape| {
            tape.reseed(0);
            record(tape)
        });
        assert_close(&planned, &direct);
    }
    assert_eq!(runner.plans_compiled(), 1);
    direct
}

/// The Jacobian of `f` at `x`, by central differences.
pub fn differences(f: impl for<'t> Fn(V<'t>) -> V<'t>, x: &Tensor<f64>) -> Tensor<f64> {
    const STEP: f64 = 1e-5;
    let moved = |element: usize, by: f64| {
        let mut x = x.clone();
        x.values_mut()[element] += by;
        f(Tape::new().input(&x)).value()
    };
    let columns: Vec<_> = (0..x.len())
        .map(|i| (&(&moved(i, STEP) - &moved(i, -STEP)) / (2.0 * STEP)).to_vec())
        .collect();
    let shape = [moved(0, 0.0).shape(), x.shape()].concat();
    Tensor::from_fn(shape, |i| columns[i % x.len()][i / x.len()])
}

/// The heap use of `work`, on one thread so that all of it is counted.
pub fn heap_use(work: impl FnOnce() + Send) -> allocation_counter::AllocationInfo {
    with_threads(1, || allocation_counter::measure(work))
}

/// The message, file and line with which `mistake` panics.
pub fn refusal<R>(mistake: impl FnOnce() -> R) -> (String, String, u32) {
    thread_local!(static PLACE: Cell<(String, u32)> = Cell::default());
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            PLACE.set(info.location().map(|at| (at.file().into(), at.line())).unwrap_or_default());
            usual(info);
        }));
    });
    let payload = panic::catch_unwind(AssertUnwindSafe(mistake)).err().expect("it was accepted");
    let text = payload.downcast_ref::<&str>().map(|text| text.to_string());
    let (file, line) = PLACE.take();
    (text.or(payload.downcast_ref::<String>().cloned()).expect("a message"), file, line)
}

/// Checks that `mistake` panics on the caller's line, with `words` in its message.
#[track_caller]
pub fn assert_refused<R>(words: &str, mistake: impl FnOnce() -> R) {
    let ((message, file, line), caller) = (refusal(mistake), Location::caller());
    assert!(message.contains(words), "{message:?} lacks {words:?}");
    assert_eq!((&*file, line), (caller.file(), caller.line()), "{message}");
}
