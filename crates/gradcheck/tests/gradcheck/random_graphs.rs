//! Random graphs of right ops, which must never be called wrong. `GRADCHECK_GRAPHS` sets how many.

use rand::RngExt;
use tapegrad_autodiff::{CustomOp, Float, Tensor, Var, seeded};
use tapegrad_gradcheck::{GradCheck, Report, Verdict};

const SMOOTH_OPS: usize = 18;
const ALL_OPS: usize = 25;
const FULL_SWEEP: u64 = 10_000;

/// An op that the checker cannot see into or run in another type.
struct Opaque;

impl<T: Float> CustomOp<T, 1> for Opaque {
    fn forward(&self, [x]: [Tensor<T>; 1]) -> Tensor<T> {
        x.map(|x| x.hypot(T::one()))
    }

    fn backward<'t>(
        &self,
        [x]: [Var<'t, T>; 1],
        y: Var<'t, T>,
        upstream: Var<'t, T>,
    ) -> [Var<'t, T>; 1] {
        [upstream * x / y]
    }
}

fn apply<'t, T: Float>(op: usize, a: Var<'t, T>, b: Var<'t, T>) -> Var<'t, T> {
    match op {
        0 => a + b,
        1 => a - b.mean_keep(0),
        2 => a * b,
        3 => a / (b.square() + 1.0),
        4 => a.matmul(b),
        5 => a.t() * 0.7,
        6 => a.sin(),
        7 => a.tanh(),
        8 => a.sigmoid(),
        9 => a.softplus(),
        10 => a.gelu(),
        11 => a.softmax(1),
        12 => a.log_softmax(0),
        13 => a.square().ln_1p(),
        14 => (a.square() + 0.5).sqrt(),
        15 => (-a.square()).exp(),
        16 => a.atan(),
        17 => Opaque.apply([a]),
        18 => a.relu(),
        19 => a.abs(),
        20 => a.maximum(b),
        21 => a - b.max_keep(1),
        22 => a.gt(b).select(a * 2.0, b),
        23 => a - a.floor(),
        _ => a.relu() - (-a).relu(),
    }
}

/// A graph on inputs whose size is within `powers` powers of ten of one.
fn check<T: Float>(seed: u64, smooth: bool, powers: f64) -> Report {
    let rng = &mut seeded(seed);
    let ops = if smooth { SMOOTH_OPS } else { ALL_OPS };
    let steps: Vec<(usize, usize)> = (0..rng.random_range(1..=6))
        .map(|made| (rng.random_range(0..ops), rng.random_range(0..made + 2)))
        .collect();
    let (scale, on_grid) =
        (10_f64.powf(rng.random_range(-powers..=powers)), !smooth && rng.random_bool(0.5));
    // Whole multiples of the scale land exactly on zeros and ties.
    let mut draw = || {
        Tensor::<f64>::randn([2, 2], rng)
            .map(|x| scale * if on_grid { x.round() } else { x })
            .cast()
    };
    let check = GradCheck::<T>::new(|[x, y]| {
        let mut values = vec![y, x + y * 0.5];
        for &(op, other) in &steps {
            values.push(apply(op, values[values.len() - 1], values[other]));
        }
        values[values.len() - 1]
    });
    check.at([draw(), draw()]).seed(seed).run()
}

#[test]
fn right_graphs_are_never_called_wrong() {
    let count: u64 = std::env::var("GRADCHECK_GRAPHS").map_or(300, |count| count.parse().unwrap());
    let (mut agreeing, mut wrong) = ([0; 2], Vec::new());
    for seed in 0..count {
        let smooth = seed % 2 == 0;
        for (agreeing, report) in agreeing
            .iter_mut()
            .zip([check::<f64>(seed, smooth, 6.0), check::<f32>(seed, smooth, 6.0)])
        {
            *agreeing += u64::from(smooth && report.verdict() == Verdict::Agrees);
            if report.verdict() == Verdict::Wrong {
                wrong.push(format!("seed {seed}: {report}"));
            }
        }
    }
    let [in_f64, in_f32] = agreeing.map(|agreeing| agreeing as f64 / count.div_ceil(2) as f64);
    println!(
        "{count} graphs: {} called wrong; of the smooth ones {in_f64:.3} agree in f64 and {in_f32:.3} in f32",
        wrong.len()
    );
    assert!(wrong.is_empty(), "{}", wrong[..wrong.len().min(5)].join("\n"));
    // The aim is 95% of the full sweep. A share of it may fall short by its sampling error.
    let standard_error = (0.95 * 0.05 / count.div_ceil(2) as f64).sqrt();
    let least = if count >= FULL_SWEEP { 0.95 } else { 0.95 - 2.0 * standard_error };
    assert!(in_f64 >= least, "only {in_f64:.3} of the smooth graphs agree in f64");
}

#[test]
fn smooth_graphs_at_ordinary_scales_agree() {
    let agrees = |seed: &u64| check::<f64>(*seed, true, 1.0).verdict() == Verdict::Agrees;
    let agreeing = (0..200).filter(agrees).count();
    assert!(agreeing >= 190, "{agreeing} of 200 agree");
}
