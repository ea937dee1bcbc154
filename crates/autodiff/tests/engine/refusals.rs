//! Mistakes panic on the line that made them, and name the cause.

use tapegrad_autodiff::{
    CrossEntropy, Param, Runner, Tape, Tensor, Var, custom_gradient, grad, hessian,
    per_sample_grads, tensor, vjp, vmap,
};

use crate::support::{assert_refused, refusal};

#[test]
fn variables_of_two_tapes() {
    const CAUSE: &str = "two different tapes";
    let (one, other) = (Tape::<f32>::new(), Tape::new());
    let (x, y) = (one.ones([2]), other.ones([2]));
    assert_refused(CAUSE, || x + y);
    assert_refused(CAUSE, || x.matmul(y));
    assert_refused(CAUSE, || Var::concat(&[x, y], 0));
    assert_refused(CAUSE, || x.sum().grad(y));
    assert_refused(CAUSE, || x.vjp(y, &[x]));
    assert_refused(CAUSE, || x.jvp(&[(x, y)]));
    assert_refused(CAUSE, || x.jacobian(y));
    assert_refused(CAUSE, || vmap([x, y], |[x, _]| x));
    assert_refused(CAUSE, || vmap([x], |_| y));
    assert_refused(CAUSE, || tapegrad_autodiff::checkpoint(x, |_| y));
    assert_refused(CAUSE, || one.output(y));
}

#[test]
fn shapes_whose_size_overflows() {
    const HUGE: usize = 1 << 40;
    let tape = Tape::<f32>::new();
    let (column, row) = (tape.ones([HUGE, 1]), tape.ones([1, HUGE]));
    assert_refused("overflows", || Tensor::<f32>::zeros([HUGE, HUGE]));
    assert_refused("overflows", || Tensor::<f32>::from_vec(vec![], [HUGE, HUGE, 0]));
    assert_refused("overflows", || Tensor::scalar(1.0).broadcast_to([usize::MAX, 2]));
    assert_refused("overflows", || tape.rand([HUGE, HUGE]));
    assert_refused("overflows", || row.reshape([HUGE, HUGE]));
    assert_refused("overflows", || column + row);
    assert_refused("overflows", || column.matmul(row));
    assert_refused("more than 16 axes", || tape.ones([1; 17]));
}

#[test]
fn shapes_that_do_not_fit_an_op() {
    let tape = Tape::<f32>::new();
    let (a, b) = (tape.ones([2, 3]), tape.ones([4]));
    assert_refused("add: the shapes [2, 3] and [4]", || a + b);
    assert_refused("matmul: the shapes [2, 3] and [4]", || a.matmul(b));
    assert_refused("[2, 3] has no axis 2", || a.sum_over(2));
    assert_refused("[2, 3] and [5]", || a.reshape([5]));
    assert_refused("[2, 3] does not have exactly one", || a.item());
}

#[test]
fn shapes_that_do_not_fit_a_derivative() {
    let tape = Tape::<f32>::new();
    let (a, b) = (tape.ones([2, 3]), tape.ones([4]));
    assert_refused("only a scalar has a gradient", || a.grad(a));
    assert_refused("only a scalar has a gradient", || a.hessian(a));
    assert_refused("upstream gradient has shape [4]", || a.vjp(b, &[a]));
    assert_refused("[2, 3] has a tangent of shape [4]", || a.jvp(&[(a, b)]));
    assert_refused("[2, 3] has a tangent of shape [4]", || a.sum().hvp(&[(a, b)]));
    assert_refused("[2, 3] and [4] differ", || vmap([a, b], |[a, _]| a));
    assert_refused("a scalar has no rows", || vmap([a.sum()], |[a]| a));
    let mut runner = Runner::<f32>::new();
    assert_refused("only a scalar", || runner.differentiate(|tape| tape.ones([2])).is_finite());
    assert_refused("only a scalar", || per_sample_grads([a], &[b], |[a]| a));
}

#[test]
fn a_returned_closure_begins_its_refusal_with_the_line_that_made_it() {
    let tape = Tape::<f32>::new();
    let (a, b) = (tape.ones([2, 3]), tape.ones([4]));
    for (message, line) in [
        (refusal(|| grad(|x| x)(a)).0, line!()),
        (refusal(|| hessian(|x| x)(a)).0, line!()),
        (refusal(|| vjp(|x| x, a).1(b)).0, line!()),
    ] {
        let place = format!("{}:{line}:", file!());
        assert!(message.starts_with(&place) && message.contains("[2, 3]"), "{message}");
    }
}

#[test]
fn labels_that_do_not_fit() {
    let tape = Tape::<f32>::new();
    let (logits, labels) = (tape.ones([2, 3]), tape.indices(&[0, 3], [2]));
    assert_refused("index 3 is not", || logits.cross_entropy(labels));
    assert_refused("index 3 is not", || logits.cross_entropy_with(labels, CrossEntropy::new()));
    assert_refused("labels of shape [2]", || logits.t().cross_entropy(labels));
}

#[test]
fn a_computed_label_is_checked_when_it_runs() {
    let uses: [for<'t> fn(Var<'t>) -> Var<'t>; 6] = [
        |label| label.tape().one_hot(label + 0.0, 3),
        |label| vmap([label], |[label]| label.tape().one_hot(label, 3)),
        |label| vmap([label], |[label]| label.tape().ones([3]).cross_entropy(label)),
        |label| vmap([label], |[label]| label.tape().ones([3, 2]).embedding(label)),
        |label| label.tape().ones([3]).index_max(0, label + 0.0, label),
        |label| {
            let (logits, settings) = (label.tape().ones([2, 3]), CrossEntropy::new().ignore(7));
            logits.cross_entropy_with(label, settings).grad(logits)
        },
    ];
    for (used, bad) in uses.into_iter().flat_map(|it| [3.0, -1.0, 0.5, f32::NAN].map(|x| (it, x))) {
        for mut runner in [Runner::direct(), Runner::new()] {
            let mut run = |label| runner.eval(|tape| used(tape.input(&tensor![1.0, label])));
            assert!(run(2.0).is_finite());
            let message = refusal(|| run(bad)).0;
            assert!(message.contains(&format!("index {bad} is not")), "{message}");
        }
    }
}

#[test]
fn what_would_be_lost_without_a_word() {
    let (tape, w) = (Tape::<f32>::new(), Param::new(Tensor::ones([2])));
    let x = tape.ones([2]);
    assert_refused("no gradient", || custom_gradient([x], |[x]| x * &w, |_, _, up| [up]));
    let reporting = |[x]: [_; 1]| {
        tape.output(x);
        x
    };
    assert_refused("only one of the rows", || vmap([x], reporting));
}
