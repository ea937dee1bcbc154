//! What every row must pass.

use std::panic::catch_unwind;

use super::{Function, Row, Shapes};
use crate::graph::{Id, Op};
use crate::{Float, Runner, Tape, Tensor, Var, seeded};

/// The step of central differences, and the error that they are allowed.
const STEP: f64 = 1e-6;
const DIFFERENCE_ERROR: f64 = 1e-6;

/// Where an op is tried. Every number is exact in `f32`.
#[derive(Clone)]
struct Point {
    operands: Vec<Tensor<f64>>,
    directions: Vec<Tensor<f64>>,
    upstream: Tensor<f64>,
}

impl Point {
    fn new(row: &Row, shapes: Shapes) -> Self {
        let mut rng = seeded(0);
        let mut draw = |shape: &[usize], (low, high)| {
            Tensor::<f32>::uniform(shape, low, high, &mut rng).cast()
        };
        let operands: Vec<_> = shapes.iter().map(|shape| draw(shape, row.domain)).collect();
        let directions = shapes.iter().map(|shape| draw(shape, (-1.0, 1.0))).collect();
        Self { upstream: draw((row.plain)(&operands).shape(), (-1.0, 1.0)), operands, directions }
    }

    fn moved(&self, by: f64) -> Self {
        let step = |(x, v): (&Tensor<f64>, _)| x.zip_map(v, |x, v| x + by * v);
        Self {
            operands: self.operands.iter().zip(&self.directions).map(step).collect(),
            ..self.clone()
        }
    }

    /// The value, the forward derivative, each gradient, and each gradient's derivative along the directions.
    fn results<T: Float>(
        &self,
        op: Function<T>,
        mut runner: Runner<T>,
        strided: bool,
    ) -> Vec<Tensor<f64>> {
        let laid_out = |x: &Tensor<f64>| if strided { scattered(&x.cast()) } else { x.cast() };
        let results = runner.run(|tape| {
            let put = |list: &[Tensor<f64>]| -> Vec<Var<T>> {
                list.iter().map(|x| tape.input(&laid_out(x))).collect()
            };
            let (operands, directions) = (put(&self.operands), put(&self.directions));
            let along: Vec<_> = operands.iter().copied().zip(directions).collect();
            let (value, upstream) = (op(&operands), tape.input(&laid_out(&self.upstream)));
            let firsts =
                [value, value.jvp(&along)].into_iter().chain(value.vjp(upstream, &operands));
            firsts
                .chain((value * upstream).sum().hvp(&along))
                .for_each(|result| tape.output(result));
            value
        });
        results.outputs().iter().map(Tensor::cast).collect()
    }
}

/// The same tensor, stored with its axes reversed and a gap after each number.
fn scattered<T: Float>(x: &Tensor<T>) -> Tensor<T> {
    let (reversed, rank): (Vec<usize>, _) = ((0..x.rank()).rev().collect(), x.rank());
    let stored = x.permute(&reversed);
    let spaced = stored.values().iter().flat_map(|&value| [T::nan(), value]).collect();
    let spaced = Tensor::from_vec(spaced, [stored.shape(), &[2]].concat());
    spaced.narrow(rank, 1, 1).reshape(stored.shape()).permute(&reversed)
}

fn dot(a: &Tensor<f64>, b: &Tensor<f64>) -> f64 {
    a.values().iter().zip(&*b.values()).map(|(a, b)| a * b).sum()
}

fn difference(ahead: &Tensor<f64>, behind: &Tensor<f64>) -> Tensor<f64> {
    ahead.zip_map(behind, |a, b| (a - b) / (2.0 * STEP))
}

#[track_caller]
fn assert_close(what: &str, ours: &[Tensor<f64>], expected: &[Tensor<f64>], tolerance: f64) {
    assert_eq!(ours.len(), expected.len(), "{what}");
    for (number, (a, b)) in ours.iter().zip(expected).enumerate() {
        let scale = b.values().iter().fold(1.0, |scale, value| value.abs().max(scale));
        let close =
            a.values().iter().zip(&*b.values()).all(|(a, b)| (a - b).abs() <= tolerance * scale);
        assert!(a.shape() == b.shape() && close, "{what}, result {number}: {a:?} is not {b:?}");
    }
}

fn check(row: &Row, shapes: Shapes) {
    let (at, count) = (Point::new(row, shapes), shapes.len());
    let direct = |at: &Point| at.results(row.double, Runner::direct(), false);
    let ours = direct(&at);
    let (gradients, seconds) = ours[2..].split_at(count);
    assert_close("the value", &ours[..1], &[(row.plain)(&at.operands)], 1e-12);

    let slope = |operand: usize, element: usize| {
        let loss = |by: f64| {
            let mut operands = at.operands.clone();
            operands[operand].values_mut()[element] += by;
            dot(&(row.plain)(&operands), &at.upstream)
        };
        (loss(STEP) - loss(-STEP)) / (2.0 * STEP)
    };
    let slopes: Vec<_> =
        (0..count).map(|i| Tensor::from_fn(shapes[i], |element| slope(i, element))).collect();
    assert_close("the gradients", gradients, &slopes, DIFFERENCE_ERROR);

    let (ahead, behind) = (direct(&at.moved(STEP)), direct(&at.moved(-STEP)));
    let changes: Vec<_> = (2..2 + count).map(|i| difference(&ahead[i], &behind[i])).collect();
    assert_close("the second derivatives", seconds, &changes, DIFFERENCE_ERROR);

    let reverse = gradients.iter().zip(&at.directions).map(|(g, v)| dot(g, v)).sum();
    let forward = dot(&ours[1], &at.upstream);
    assert_close("forward mode", &[Tensor::scalar(forward)], &[Tensor::scalar(reverse)], 1e-11);

    assert_close("strided", &at.results(row.double, Runner::direct(), true), &ours, 1e-12);
    assert_close("planned", &at.results(row.double, Runner::new(), false), &ours, 1e-12);
    assert_close(
        "f32, planned and strided",
        &at.results(row.single, Runner::new(), true),
        &ours,
        1e-4,
    );
}

/// Records the op on zeros. Each node must carry the row's line, or a refusal would not.
fn record(row: &Row, shapes: Shapes, tape: &Tape<f64>) {
    let operands: Vec<_> = shapes.iter().map(|shape| tape.input(&Tensor::zeros(shape))).collect();
    let value = (row.double)(&operands);
    for id in 0..tape.len() as Id {
        let site = tape.with_graph(|graph| graph.site(id));
        assert!(site.file().contains("table"), "a node was recorded at {site}");
    }
    value.vjp(value, &operands);
}

fn panic_of(work: impl FnOnce() + std::panic::UnwindSafe) -> Option<String> {
    let payload = catch_unwind(work).err()?;
    Some(
        payload
            .downcast_ref::<String>()
            .cloned()
            .unwrap_or_else(|| format!("{:?}", payload.downcast_ref::<&str>())),
    )
}

pub(super) fn failures(row: &Row) -> Vec<String> {
    let mut failures = Vec::new();
    for &shapes in row.cases {
        let failure = panic_of(|| {
            record(row, shapes, &Tape::new());
            check(row, shapes);
        });
        failures.extend(failure.map(|reason| format!("{} on {shapes:?}: {reason}", row.name)));
    }
    if let Some((shapes, expected)) = row.refusal {
        let message = panic_of(|| record(row, shapes, &Tape::new()));
        if message.as_deref() != Some(expected) {
            failures.push(format!("{} on {shapes:?} was refused with {message:?}", row.name));
        }
    }
    failures
}

/// The primitives in the op and its gradient. An elementwise function counts only where it is the
/// op's last step, so that being part of another row is not enough.
pub(super) fn primitives(row: &Row) -> Vec<Op> {
    let tape = Tape::new();
    let operands: Vec<_> =
        row.cases[0].iter().map(|shape| tape.input(&Tensor::zeros(shape))).collect();
    let value = (row.double)(&operands);
    value.vjp(value, &operands);
    value.sum().hvp(&[(operands[0], operands[0])]);
    let ops = (0..tape.len() as Id).map(|id| (id, tape.with_graph(|graph| graph.op(id))));
    ops.filter(|&(id, op)| id == value.id || !matches!(op, Op::Unary(_) | Op::Binary(_)))
        .map(|(_, op)| op)
        .collect()
}
