//! Ops where other engines have gone wrong: ties, kinks, zeros, overflow and bad arguments.

use tapegrad_autodiff::{
    Attention, Conv, CrossEntropy, Order, Pool, Runner, Tape, Tensor, Var, tensor,
};

use crate::support::assert_refused;

const INFINITY: f32 = f32::INFINITY;

/// Checks the value of `f` at `x` and the gradient of its sum, direct and planned, in `f32`.
#[track_caller]
fn check(x: Tensor, f: impl for<'t> Fn(Var<'t>) -> Var<'t>, value: &[f32], gradient: &[f32]) {
    for mut runner in [Runner::direct(), Runner::new()] {
        let results = runner.run(|tape| {
            let x = tape.input(&x);
            tape.output(f(x).sum().grad(x));
            f(x)
        });
        assert_eq!(results.outputs()[0].shape(), x.shape());
        for (ours, expected) in [(results.value(), value), (&results.outputs()[0], gradient)] {
            let near = |(&a, &b): (&f32, &f32)| a == b || (a - b).abs() <= 1e-5;
            let close =
                ours.len() == expected.len() && ours.values().iter().zip(expected).all(near);
            assert!(close, "{ours} is not {expected:?}");
        }
    }
}

#[test]
fn ties_and_kinks() {
    check(tensor![-2.0], |x| x.maximum(0.5 * x), &[-1.0], &[0.5]);
    check(tensor![-2.0], |x| x.minimum(x), &[-2.0], &[1.0]);
    check(tensor![1.0, 1.0], |x| x.max(), &[1.0], &[0.5, 0.5]);
    check(tensor![[1.0, 2.0], [3.0, 4.0]], |x| x.max_pool2d(2), &[4.0], &[0.0, 0.0, 0.0, 1.0]);
    check(tensor![[1.0, 4.0], [4.0, 4.0]], |x| x.max_pool2d(2), &[4.0], &[0.0, 1.0, 0.0, 0.0]);
    check(tensor![2.0, 5.0, 5.0], |x| x.topk(0, 1).0, &[5.0], &[0.0, 1.0, 0.0]);
    check(
        tensor![5.0, 5.0, 1.0],
        |x| x.slice(0, ..1).index_max(0, &[0, 0], x.slice(0, 1..)),
        &[5.0],
        &[0.5, 0.5, 0.0],
    );
    check(tensor![0.0], |x| x.abs(), &[0.0], &[0.0]);
    check(tensor![0.0], |x| x.relu(), &[0.0], &[0.0]);
    check(tensor![0.0], |x| x.leaky_relu(0.25), &[0.0], &[0.25]);
    check(tensor![0.0], |x| x.elu(0.5), &[0.0], &[0.5]);
    check(tensor![0.0, 1.0, 2.0], |x| x.clamp(0.0, 1.0), &[0.0, 1.0, 1.0], &[1.0, 1.0, 0.0]);
    check(tensor![0.0], |x| x.pow(0.0) + x.tape().zeros([]).pow(x + 2.0), &[1.0], &[0.0]);
}

#[test]
fn gradients_reach_the_right_places() {
    fn joined(x: Var<'_>) -> Var<'_> {
        Var::concat(&[x.tape().ones([2]), x], 0).matmul(&tensor![1.0, 2.0, 3.0, 4.0])
    }
    fn added(v: Var<'_>) -> Var<'_> {
        v.tape().zeros([3]).index_add(0, &[2, 0], v).matmul(&tensor![10.0, 20.0, 30.0])
    }
    check(tensor![1.0, 1.0], joined, &[10.0], &[3.0, 4.0]);
    check(tensor![1.0, 2.0], added, &[50.0], &[30.0, 10.0]);
    check(tensor![[3.0]], |x| x.matmul(x.t()), &[9.0], &[6.0]);
    check(Tensor::scalar(2.0), |v| v * &tensor![1.0, 2.0, 3.0], &[2.0, 4.0, 6.0], &[6.0]);
    check(Tensor::zeros([2, 0]), |x| x.matmul(&Tensor::zeros([0, 3])), &[0.0; 6], &[]);

    let (ones, kernel) = (Tensor::ones([1, 1, 2, 2]), tensor![[[[1.0, 2.0], [3.0, 4.0]]]]);
    let conv = Conv::new().stride(2);
    check(ones.clone(), |x| x.conv_transpose2d(&kernel, conv).sum(), &[40.0], &[10.0; 4]);
    check(kernel, |w| w.tape().input(&ones).conv_transpose2d(w, conv).sum(), &[40.0], &[4.0; 4]);

    for x in [tensor![[3.0], [4.0]], tensor![[3.0, 9.0], [4.0, 9.0]].narrow(1, 0, 1)] {
        check(x, |x| x.rms_norm(0, 0.0).at(0, 0), &[0.84853], &[0.18102, -0.13576]);
    }
}

#[test]
fn the_gamma_functions_at_known_points_and_poles() {
    use std::f64::consts::{EULER_GAMMA, PI};
    let tape = Tape::<f64>::new();
    let x = tape.scalar(1.0);
    let derivatives = std::iter::successors(Some(x.ln_gamma()), |y| Some(y.grad(x)));
    // Euler's constant, then `±n! ζ(n + 1)`.
    let known = [0.0, -EULER_GAMMA, PI * PI / 6.0, -2.4041138063191885, PI.powi(4) / 15.0];
    for (ours, known) in derivatives.zip(known) {
        assert!((ours.item() - known).abs() <= 1e-14 * known.abs(), "{ours:.17} is not {known}");
    }
    let poles = tape.input(&tensor![0.0, -1.0, -1e20]);
    assert_eq!((poles.ln_gamma().is_finite() + poles.digamma().is_finite()).to_vec(), [0.0; 3]);
}

#[test]
fn finite_input_gives_no_nan() {
    check(tensor![-200.0], |x| x.sigmoid(), &[0.0], &[0.0]);
    check(tensor![120.0], |x| x.softplus(), &[120.0], &[1.0]);
    check(tensor![-120.0], |x| x.log_sigmoid(), &[-120.0], &[1.0]);
    check(tensor![200.0], |x| x.elu(1.0), &[200.0], &[1.0]);
    check(tensor![200.0], |x| x.bce_with_logits(&tensor![0.0]), &[200.0], &[1.0]);
    check(tensor![1e3, -1e3], |x| x.logsumexp_over(0), &[1e3], &[1.0, 0.0]);
    check(tensor![0.0, 0.0], |x| x.norm(), &[0.0], &[0.0, 0.0]);
    check(tensor![0.0, 0.0], |x| x.norm_over(0, 3.0), &[0.0], &[0.0, 0.0]);
    check(tensor![2.0, 2.0], |x| x.std(), &[0.0], &[0.0, 0.0]);
    check(tensor![0.0, 0.0], |x| x.normalize(0, 0.5), &[0.0, 0.0], &[2.0, 2.0]);
    check(tensor![3.0, 0.0, 2.0], |x| x.cumprod(0), &[3.0, 0.0, 0.0], &[1.0, 9.0, 0.0]);
    check(tensor![3.0, 0.0, 2.0], |x| x.prod(), &[0.0], &[0.0, 6.0, 0.0]);
    check(tensor![-9.0], |x| x.gt(0.0).select(x.sqrt(), x), &[-9.0], &[1.0]);
    check(tensor![0.0], |x| (x.exp() - 1.0).square().sum().grad(x), &[0.0], &[2.0]);
    check(tensor![0.0], |x| x.exp().jvp(&[(x, &tensor![1.0])]), &[1.0], &[1.0]);
}

#[test]
fn what_is_masked_has_no_effect() {
    fn blind(x: Var<'_>) -> Var<'_> {
        x.attention(x, x, Attention::new().mask(x.tape().zeros([2, 2])))
    }
    fn barred(x: Var<'_>) -> Var<'_> {
        x.attention(x, x, Attention::new().bias(x.tape().full([2, 2], f64::NEG_INFINITY)))
    }
    fn ignored(x: Var<'_>) -> Var<'_> {
        x.cross_entropy_with(&[7], CrossEntropy::new().ignore(7))
    }
    check(tensor![[1.0], [2.0]], blind, &[0.0; 2], &[0.0; 2]);
    check(tensor![[1.0], [2.0]], barred, &[0.0; 2], &[0.0; 2]);
    check(tensor![[1.0, 2.0]], ignored, &[0.0], &[0.0; 2]);
    check(
        tensor![-INFINITY, 1.0],
        |x| x.masked_fill(&tensor![1.0, 0.0], 5.0),
        &[5.0, 1.0],
        &[0.0, 1.0],
    );
    check(tensor![-INFINITY, 1.0], |x| x.cross_entropy(&[1]), &[0.0], &[0.0; 2]);
    check(tensor![-INFINITY, 1.0], |x| x.soft_cross_entropy(&tensor![0.0, 1.0]), &[0.0], &[0.0; 2]);
    check(tensor![-INFINITY, INFINITY], |x| x.clamp(0.0, 1.0), &[0.0, 1.0], &[0.0; 2]);
}

#[test]
fn nan_sorts_last_and_is_never_hidden() {
    let tape = Tape::<f32>::new();
    let x = tape.input(&tensor![0.0, f32::NAN, -0.0, -INFINITY]);
    assert_eq!(x.argsort(0, Order::Ascending).to_vec(), [3.0, 0.0, 2.0, 1.0]);
    assert_eq!(x.argsort(0, Order::Descending).to_vec(), [1.0, 0.0, 2.0, 3.0]);
    assert_eq!([x.argmax(0).item(), x.argmin(0).item()], [1.0, 1.0]);
    let others = [x.max(), x.max_pool1d(4), x.clamp(0.0, 1.0).sum(), x.elu(1.0).sum()];
    assert!(others.iter().all(|y| y.item().is_nan()));
}

#[test]
fn zero_beats_infinity_in_a_product_that_joins_a_sum() {
    // The lengths take the paths for one vector, for pairs and for ragged ends.
    for len in [3, 100] {
        let cycle = |values: [f32; 4]| Tensor::from_fn([len], |i| values[i % 4]);
        let (a, b) = (cycle([0.0, 2.0, INFINITY, 3.0]), cycle([INFINITY, 4.0, 0.0, f32::NAN]));
        let mut runner = Runner::new();
        let sums = runner.eval(|tape| tape.input(&a).mul_or_zero(&b) + &cycle([1.0; 4]));
        assert!(runner.plan_text().unwrap().contains("mul_or_zero + addend"));
        assert_eq!(sums.to_string(), cycle([1.0, 9.0, 1.0, f32::NAN]).to_string());
    }
}

#[cfg(feature = "linalg")]
#[test]
fn a_singular_matrix_has_a_gradient_of_its_determinant() {
    check(tensor![[1.0, 2.0], [2.0, 4.0]], |a| a.det(), &[0.0], &[4.0, -2.0, -2.0, 1.0]);
    check(tensor![[0.0, 0.0], [2.0, 4.0]], |a| a.det(), &[0.0], &[4.0, -2.0, 0.0, 0.0]);
    check(tensor![[0.0]], |a| a.det(), &[0.0], &[1.0]);
    assert!(!Tape::<f32>::new().ones([2, 2]).inverse().value().is_finite());
}

#[test]
fn work_that_is_cut_into_tasks_lands_in_its_place() {
    const ROWS: usize = 700;
    const LEN: usize = 100;
    let tape = Tape::<f32>::new();
    let counting = Tensor::from_fn([ROWS, LEN], |i| i as f32);
    let x = tape.input(&counting);
    let reversed = Tensor::from_fn([ROWS, LEN], |i| (i / LEN * LEN + LEN - 1 - i % LEN) as f32);
    assert_eq!(x.flip(1).value(), reversed);
    assert_eq!(x.sort(1, Order::Descending).value(), reversed);
    let running = |i: usize| (i - i % LEN..=i).sum::<usize>() as f32;
    assert_eq!(x.cumsum(1).value(), Tensor::from_fn([ROWS, LEN], running));
    #[cfg(feature = "linalg")]
    {
        let (swap, wide) = (tape.input(&tensor![[0.0, 1.0], [1.0, 0.0]]), x.t().slice(0, ..2));
        assert_eq!(swap.solve(wide).value(), wide.flip(0).value());
    }
}

#[test]
fn random_values_have_the_right_moments() {
    const DRAWS: usize = 100_000;
    let tape = Tape::<f64>::new();
    let ones = tape.ones([DRAWS]);
    assert_eq!(ones.dropout(0.2).var().item(), 0.0);
    tape.set_training(true);
    let normal = tape.randn([DRAWS]);
    let cases = [
        (normal, 0.0, 1.0),
        (normal.square(), 1.0, 2.0),
        (tape.bernoulli([DRAWS], 0.2), 0.2, 0.16),
        (ones.dropout(0.2), 1.0, 0.25),
    ];
    for (values, mean, variance) in cases {
        // Five standard errors of the mean, and about as many of the least certain variance.
        assert!((values.mean().item() - mean).abs() < 5.0 * (variance / DRAWS as f64).sqrt());
        assert!((values.var().item() / variance - 1.0).abs() < 0.06);
    }
    assert_eq!(ones.dropout(1.0).sum().item(), 0.0);
}

#[test]
fn a_loss_never_broadcasts() {
    let tape = Tape::<f32>::new();
    let x = tape.ones([3, 1]);
    for shape in [&[3][..], &[1, 3]] {
        let (y, both) = (tape.ones(shape), format!("[3, 1] but the target has shape {shape:?}"));
        assert_refused(&both, || x.mse(y));
        assert_refused(&both, || x.l1_loss(y));
        assert_refused(&both, || x.huber_loss(y, 1.0));
        assert_refused(&both, || x.bce_with_logits(y));
        assert_refused(&both, || x.weighted_bce_with_logits_each(y, 2.0));
        assert_refused(&both, || x.soft_cross_entropy(y));
        assert_refused(&both, || x.squared_error_cost(y));
        assert_refused(&both, || x.logistic_cost(y));
    }
}

#[test]
fn bad_arguments_are_named_on_their_line() {
    const OUTSIDE: &str = "index 3 is not below the bound 3";
    let tape = Tape::<f32>::new();
    let (x, image) = (tape.ones([1, 3]), tape.ones([1, 1, 4]));
    assert_refused(OUTSIDE, || x.cross_entropy(&[3]));
    assert_refused(OUTSIDE, || x.index_select(1, &[3]));
    assert_refused(OUTSIDE, || tape.one_hot(&[3], 3));
    let (three, half) = (tape.indices(&[3], [1, 1]), tape.input(&tensor![[0.5]]));
    assert_refused("index 3 is not a whole number below the bound 3", || x.gather(1, three));
    assert_refused("index 0.5 is not a whole number", || x.gather(1, half));
    assert_refused("the rate 1.5 is not between", || x.dropout(1.5));
    assert_refused("the step is 0", || x.slice_by(1, .., 0));
    assert_refused("the stride [0] has a zero", || image.conv1d(image, Conv::new().stride(0)));
    assert_refused("more than half the window", || x.max_pool1d(Pool::new(2).padding(2)));
    assert_refused("overflows", || x.pad([(usize::MAX, 1)]));
    assert_refused("overflows", || x.repeat([usize::MAX]));
    assert_refused("'1' is not a letter", || Var::einsum("i1", &[x]));
    assert_refused("is in no operand", || Var::einsum("ij->k", &[x]));
}
