//! Plans against direct runs, finite differences and other thread counts, on seeded random graphs.
//! Set `TAPEGRAD_GRAPHS` to run more of them.

use rand::RngExt;
use rand::seq::IndexedRandom;
use tapegrad_autodiff::{Conv, Float, Param, Rng, Runner, Tape, Tensor, Var, seeded, with_threads};

use crate::support::random;

/// Records the same graph for the same seed, making its parameters on the first pass.
struct Builder<'a, 't, T> {
    tape: &'t Tape<T>,
    rng: Rng,
    params: &'a mut Vec<Param<T>>,
    used: usize,
    smooth: bool,
}

impl<'t, T: Float> Builder<'_, 't, T> {
    fn param(&mut self, shape: &[usize]) -> Var<'t, T> {
        let seed = self.rng.random();
        if self.used == self.params.len() {
            let deviation = (*shape.last().unwrap_or(&1) as f64).powf(-0.5);
            self.params.push(Param::new(Tensor::normal(shape, 0.0, deviation, &mut seeded(seed))));
        }
        self.used += 1;
        self.tape.param(&self.params[self.used - 1])
    }

    fn data(&mut self, shape: &[usize]) -> Var<'t, T> {
        if self.rng.random_bool(0.8) {
            return self.tape.input(&Tensor::randn(shape, &mut self.rng));
        }
        let backwards: Vec<_> = shape.iter().rev().copied().collect();
        let order: Vec<_> = (0..shape.len()).rev().collect();
        self.tape.input(&Tensor::randn(backwards, &mut self.rng).permute(order))
    }

    fn width(&mut self) -> usize {
        *[1, 2, 3, 4, 7, 8, 10, 16, 25, 33, 70].choose(&mut self.rng).unwrap()
    }

    fn positions(&mut self, len: usize, bound: usize) -> Vec<usize> {
        (0..len).map(|_| self.rng.random_range(0..bound)).collect()
    }

    /// Any axis, though seldom the batch's.
    fn axis(&mut self, x: Var<'t, T>) -> usize {
        if x.rank() == 1 || self.rng.random_bool(0.15) {
            0
        } else {
            self.rng.random_range(1..x.rank())
        }
    }

    fn grow(&mut self, x: Var<'t, T>, earlier: &[Var<'t, T>]) -> Var<'t, T> {
        let (shape, axis) = (x.shape(), self.axis(x));
        let last = shape[shape.len() - 1];
        let twins: Vec<_> = earlier.iter().filter(|other| other.shape() == shape).collect();
        let twin = **twins.choose(&mut self.rng).unwrap();
        match self.rng.random_range(0..30) {
            0..=4 if x.rank() > 1 && last < 100 => {
                let width = self.width();
                x.linear(self.param(&[width, last])) + self.param(&[width])
            }
            5 if last < 100 => {
                let weight = self.param(&[last, last]);
                x.matmul(weight).tanh().matmul(weight.t())
            }
            6 if !self.smooth => x.relu() + twin.maximum(x * 0.5).leaky_relu(0.1),
            7 => x.sigmoid(),
            8 => x.silu() * twin.cos(),
            9 => x * twin + twin,
            10 => x - x.mean_keep(axis),
            11 => x / (x.square().mean_keep(axis) + 1.0).sqrt(),
            12 => x.softmax(axis),
            13 => x * self.param(&[last]) - self.data(&shape),
            14 => {
                let start = self.rng.random_range(0..shape[axis]);
                x.narrow(axis, start, self.rng.random_range(1..=shape[axis] - start))
            }
            15 if x.len() < 50_000 => Var::concat(&[x, twin.sin()], axis),
            16 if x.rank() > 1 => x.transpose(axis, -1),
            17 if x.rank() > 2 => x.reshape([shape[0] * shape[1], x.len() / (shape[0] * shape[1])]),
            18 if x.rank() == 2 && last % 2 == 0 => x.reshape([shape[0], 2, last / 2]),
            19 if x.rank() == 3 && shape[1] < 20 => x.matmul(twin.t()).softmax(-1).matmul(twin),
            20 if x.rank() > 2 => x.mean_over(axis),
            21 if !self.smooth => x.max_keep(axis) + x,
            22 => x * self.tape.rand(&shape),
            23 if earlier.len() > 1 => x + x.tanh().sum().grad(x) * twin.mean(),
            24 if x.len() < 50_000 => {
                let len = self.rng.random_range(1..=5 * shape[axis]);
                let [from, to] = [(); 2].map(|()| self.positions(len, shape[axis]));
                twin.index_add(axis, &to, x.index_select(axis, &from).sin())
            }
            25 => {
                let picks = self.tape.indices(&self.positions(x.len(), shape[axis]), &shape);
                x.gather(axis, picks) + twin.scatter_add(axis, picks, x)
            }
            26 if last > 1 && self.smooth => x.avg_pool1d(2),
            26 if last > 1 => x.max_pool1d(2),
            27 if x.rank() == 3 && shape[1] < 100 => {
                let (channels, stride) = (self.width().min(10), self.rng.random_range(1..3));
                x.conv1d(
                    self.param(&[channels, shape[1], 3]) * 0.5,
                    Conv::new().padding(1).stride(stride),
                )
            }
            28 if x.rank() > 1 => x.tril(1) + twin.t().t(),
            _ => x.tanh(),
        }
    }

    fn loss(mut self, max_rows: usize) -> Var<'t, T> {
        self.tape.reseed(self.rng.random());
        let rows = (max_rows as f64).powf(self.rng.random()) as usize;
        let mut shape = vec![rows, self.width()];
        if self.rng.random_bool(0.3) {
            shape.insert(1, self.rng.random_range(1..5));
        }
        let mut values = vec![self.data(&shape) + self.param(&shape[1..])];
        for _ in 0..self.rng.random_range(1..12) {
            values.push(self.grow(values[values.len() - 1], &values));
        }
        let x = values[values.len() - 1];
        self.tape.output(*values.choose(&mut self.rng).unwrap());
        let classes = x.shape()[x.rank() - 1];
        let fit = match self.rng.random_range(0..3) {
            0 => x.mse(self.data(&x.shape())),
            1 => x.bce_with_logits(self.data(&x.shape()).sigmoid()),
            _ => x.cross_entropy(&self.positions(x.len() / classes, classes)),
        };
        fit + self.tape.param(&self.params[self.used - 1]).square().sum() * 0.01
    }
}

#[derive(Clone, Copy)]
struct Case {
    seed: u64,
    max_rows: usize,
    smooth: bool,
}

impl Case {
    /// The loss, the extra output and each gradient.
    fn run<T: Float>(self, runner: &mut Runner<T>, params: &mut Vec<Param<T>>) -> Vec<Tensor<T>> {
        let Self { seed, max_rows, smooth } = self;
        let results = runner.differentiate(|tape| {
            Builder { tape, rng: seeded(seed), params, used: 0, smooth }.loss(max_rows)
        });
        let gradients = params
            .iter()
            .map(|param| results.gradient(param.id()).expect("every parameter is used"));
        [results.value(), &results.outputs()[0]].into_iter().chain(gradients).cloned().collect()
    }
}

fn seeds(default: u64) -> std::ops::Range<u64> {
    0..std::env::var("TAPEGRAD_GRAPHS").map_or(default, |count| count.parse().expect("a count"))
}

fn compare_with_direct<T: Float>(case: Case, tolerance: f64) {
    let (mut params, mut runner) = (Vec::new(), Runner::<T>::new());
    let direct = case.run(&mut Runner::direct(), &mut params);
    let planned = case.run(&mut runner, &mut params);
    for (number, (direct, planned)) in direct.iter().zip(&planned).enumerate() {
        assert_eq!(direct.shape(), planned.shape());
        let scale = direct.values().iter().fold(1.0_f64, |scale, x| scale.max(x.as_f64().abs()));
        let close =
            (direct - planned).values().iter().all(|gap| gap.as_f64().abs() <= tolerance * scale);
        assert!(
            close,
            "seed {}, result {number}:\n{direct}\n{planned}\n{}",
            case.seed,
            runner.plan_text().unwrap()
        );
    }
    assert_eq!(case.run(&mut runner, &mut params), planned, "seed {}", case.seed);
    assert_eq!(runner.plans_compiled(), 1, "seed {}", case.seed);
}

#[test]
fn plans_equal_direct_runs() {
    for seed in seeds(400) {
        compare_with_direct::<f64>(Case { seed, max_rows: 2000, smooth: false }, 1e-11);
        // Rounding in f32 can put the two on different sides of a kink.
        compare_with_direct::<f32>(Case { seed, max_rows: 2000, smooth: true }, 2e-4);
    }
}

#[test]
fn results_have_the_same_bits_on_any_number_of_threads() {
    let run_all = || -> Vec<_> {
        let cases = seeds(60).map(|seed| Case { seed, max_rows: 6000, smooth: false });
        let both = |case: Case| {
            [Runner::<f32>::new(), Runner::direct()]
                .map(|mut runner| case.run(&mut runner, &mut Vec::new()))
        };
        cases.map(both).collect()
    };
    let one = with_threads(1, run_all);
    for threads in [2, 7] {
        let differing =
            with_threads(threads, run_all).iter().zip(&one).position(|(many, one)| many != one);
        assert_eq!(differing, None, "on {threads} threads");
    }
}

#[test]
fn trying_one_thread_in_a_long_loop_changes_no_bits() {
    let (x, weight) = (random(&[400, 30], 0), Param::new(random(&[20, 30], 1)));
    with_threads(2, || {
        let mut runner = Runner::new();
        let mut gradient = || {
            let results = runner.differentiate(|tape| tape.input(&x).linear(&weight).tanh().sum());
            results.gradient(weight.id()).cloned()
        };
        let first = gradient();
        assert!((0..200).all(|_| gradient() == first));
        assert_eq!(tapegrad_kernels::threads::available(), 2);
    });
}

#[test]
fn planned_gradients_equal_finite_differences() {
    const STEP: f64 = 1e-5;
    for seed in seeds(200) {
        let (case, mut params) = (Case { seed, max_rows: 300, smooth: true }, Vec::new());
        let mut runner = Runner::<f64>::new();
        let gradients = case.run(&mut runner, &mut params).split_off(2);
        let rng = &mut seeded(seed);
        let directions: Vec<Tensor<f64>> =
            params.iter().map(|param| Tensor::randn(param.shape(), rng)).collect();
        let mut loss_after = |step: f64| {
            params
                .iter_mut()
                .zip(&directions)
                .for_each(|(param, direction)| param.set(&(param.value() + &(direction * step))));
            case.run(&mut runner, &mut params)[0].item()
        };
        let measured = (loss_after(STEP) - loss_after(-2.0 * STEP)) / (2.0 * STEP);
        let derived: f64 =
            gradients.iter().zip(&directions).flat_map(|(a, b)| (a * b).to_vec()).sum();
        assert!(
            (measured - derived).abs() < 1e-6 * derived.abs().max(1.0),
            "seed {seed}: {measured} against {derived}"
        );
    }
}
