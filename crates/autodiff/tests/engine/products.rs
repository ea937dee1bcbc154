//! The special routes of matrix products, against plain loops.

use rand::RngExt;
use tapegrad_autodiff::internal::{held_gradient, keep_factors};
use tapegrad_autodiff::{Float, Param, Runner, Tape, Tensor, seeded, with_threads};
use tapegrad_kernels::{Gradient, Rule, Update};

fn by_loops(a: &Tensor<f64>, b: &Tensor<f64>) -> Tensor<f64> {
    let (depth, cols) = (b.shape()[0], b.shape()[1]);
    let (left, right) = (a.to_vec(), b.to_vec());
    let entry = |i: usize| {
        (0..depth).map(|k| left[i / cols * depth + k] * right[k * cols + i % cols]).sum()
    };
    Tensor::from_fn([a.shape()[0], cols], entry)
}

#[track_caller]
fn assert_close<T: Float>(got: &Tensor<T>, expected: &Tensor<f64>) {
    let tolerance = 200.0
        * T::epsilon().as_f64()
        * expected.values().iter().fold(1.0_f64, |a, b| a.max(b.abs()));
    assert!(
        (&got.cast() - expected).values().iter().all(|gap| gap.abs() <= tolerance),
        "{got:?}\n{expected:?}"
    );
}

fn skip_zeros<T: Float>() {
    let rng = &mut seeded(0);
    for [m, k, n] in [[270, 70, 101], [64, 1030, 97], [97, 129, 200]] {
        let (a, b) =
            (Tensor::<f64>::randn([k, m], rng).transpose(0, 1), Tensor::randn([k, n], rng));
        let bias = Tensor::<f64>::randn([n], rng);
        let expected = by_loops(&a.map(|x| x.max(0.0)), &b);
        let (a, b, narrow_bias) = (a.cast::<T>(), b.cast::<T>(), bias.cast::<T>());
        for mut runner in [Runner::new(), Runner::direct()] {
            let on_the_left =
                runner.eval(|tape| (tape.input(&a).relu().matmul(&b) + &narrow_bias).abs());
            assert_close(&on_the_left, &(&expected + &bias).map(f64::abs));
            let turned = a.transpose(0, 1);
            let on_the_right =
                runner.eval(|tape| tape.input(&b).t().matmul(tape.input(&turned).relu()));
            assert_close(&on_the_right, &expected.transpose(0, 1));
        }
        let product = || Tape::new().input(&a).relu().matmul(&b).value();
        assert_eq!(with_threads(1, product), with_threads(3, product));
    }
}

#[test]
fn products_after_a_relu_equal_plain_loops() {
    skip_zeros::<f32>();
    skip_zeros::<f64>();
}

fn tiny_layers<T: Float>() {
    let rng = &mut seeded(1);
    for _ in 0..300 {
        let [m, k, n] = [4, 70, 40]
            .map(|most: usize| rng.random_range(1..=most).min(rng.random_range(1..=most)));
        let (x, weight) = (Tensor::<f64>::randn([m, k], rng), Tensor::randn([n, k], rng));
        let bias = Tensor::<f64>::randn([n], rng);
        let expected = (&by_loops(&x, &weight.transpose(0, 1)) + &bias).map(f64::abs);
        let (x, weight, bias) = (x.cast::<T>(), weight.cast::<T>(), bias.cast::<T>());
        let turned = weight.transpose(0, 1).contiguous();
        let mut runner = Runner::new();
        assert_close(
            &runner.eval(|tape| (tape.input(&x).linear(&weight) + &bias).abs()),
            &expected,
        );
        assert_close(
            &runner.eval(|tape| (tape.input(&x).matmul(&turned) + &bias).abs()),
            &expected,
        );
        let sums = runner.eval(|tape| (tape.input(&x).linear(&weight) + &bias).abs().sum_keep(0));
        assert_close(&sums, &by_loops(&Tensor::ones([1, m]), &expected));
    }
}

#[test]
fn tiny_layers_equal_plain_loops() {
    tiny_layers::<f32>();
    tiny_layers::<f64>();
}

#[test]
fn long_sums_over_a_large_operand_equal_plain_loops() {
    let rng = &mut seeded(2);
    for [m, k, n] in [[1, 301, 130], [7, 1000, 201], [3, 4099, 70]] {
        let (a, b) = (Tensor::<f64>::randn([m, k], rng), Tensor::randn([k, n], rng));
        let bias = Tensor::<f64>::randn([n], rng);
        let product = || Runner::new().eval(|tape| (tape.input(&a).matmul(&b) + &bias).abs());
        assert_close(&product(), &(&by_loops(&a, &b) + &bias).map(f64::abs));
        assert!([2, 7].iter().all(|&it| with_threads(it, product) == with_threads(1, product)));
    }
}

/// A turned left factor is packed, here in several chunks of rows for each of several of columns.
#[test]
fn products_of_many_packed_chunks_equal_plain_loops() {
    let rng = &mut seeded(3);
    for [m, k, n] in [[128, 100, 400], [128, 270, 380]] {
        let (a, b) =
            (Tensor::<f64>::randn([k, m], rng).transpose(0, 1), Tensor::randn([k, n], rng));
        let product = with_threads(1, || Tape::new().input(&a).matmul(&b).value());
        assert_close(&product, &by_loops(&a, &b));
    }
}

#[test]
fn an_update_from_factors_equals_one_from_their_product() {
    let rng = &mut seeded(1);
    let adam = Rule::Adam { betas: [0.9, 0.999], beta_powers: [0.9, 0.999], epsilon: 0.1 };
    for (rule, l2) in [(Rule::Sgd, 0.0), (Rule::Sgd, 0.1), (adam, 0.0), (adam, 0.1)] {
        for [rows, inputs, outputs] in
            [[1, 400, 25], [1, 700, 67], [3, 45, 131], [16, 531, 203], [1, 8, 300], [2, 11, 4001]]
        {
            let mut weight = Param::<f64>::new(Tensor::randn([outputs, inputs], rng));
            let (x, upstream) =
                (Tensor::randn([rows, inputs], rng), Tensor::randn([rows, outputs], rng));
            let mut runner = Runner::new();
            keep_factors(&mut runner, true);
            let results =
                runner.differentiate(|tape| (tape.input(&x).linear(&weight) * &upstream).sum());
            let gradient = by_loops(&upstream.transpose(0, 1), &x);

            let update = Update { l2, gradient_scale: rng.random(), ..Update::new(rule, 0.1) };
            let mut states = [0, 1].map(|_| vec![0.5; rule.moments() * outputs * inputs]);
            let [mut whole, mut factored] =
                states.each_mut().map(|it| it.chunks_mut(outputs * inputs).collect::<Vec<_>>());
            let mut expected = weight.value().clone();
            f64::backend().update(
                &update,
                expected.values_mut(),
                Gradient::Whole(&gradient.values()),
                &mut whole,
            );
            let factors = held_gradient(results, weight.id()).expect("the loss reaches the weight");
            assert!(matches!(factors, Gradient::Factors(_)), "the batch is small");
            f64::backend().update(&update, weight.values_mut(), factors, &mut factored);
            assert_close(weight.value(), &expected);
            let [whole, factored] = states.map(Tensor::from);
            assert_close(&factored, &whole);
            assert_close(results.gradient(weight.id()).unwrap(), &gradient);
        }
    }
}

#[test]
fn finite_factors_do_not_hide_a_product_that_overflows() {
    let weight = Param::<f32>::new(Tensor::zeros([64, 64]));
    let mut runner = Runner::new();
    keep_factors(&mut runner, true);
    for (size, is_finite) in [(1.0, true), (1e19, true), (1e20, false)] {
        let x = Tensor::full([1, 64], size);
        let results = runner.differentiate(|tape| (tape.input(&x).linear(&weight) * &x).sum());
        assert_eq!(results.is_finite(), is_finite, "{size}");
        assert_eq!(
            results.fault().map(|fault| (fault.op.as_str(), fault.backward)),
            (!is_finite).then_some(("matmul", true))
        );
    }
}
