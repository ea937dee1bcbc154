//! Derivatives of any order, in either mode.

use tapegrad_autodiff::{
    Param, Runner, Tape, Tensor, grad, hessian, hvp, jacobian, jvp, tensor, value_and_grad, vjp,
};

use crate::support::{V, assert_close, assert_within, differences, evaluated, random};

/// From `[2, 3]` to `[2, outputs]`.
fn layer(x: V<'_>, outputs: usize) -> V<'_> {
    x.sin().linear(&random(&[outputs, 3], 1)).tanh() * x.sum_keep(1)
}

fn energy(x: V<'_>) -> V<'_> {
    layer(x, 4).cross_entropy(&[1, 3])
}

#[test]
fn nested_gradients_keep_their_variables_apart() {
    let value = evaluated(|tape| grad(|x| x * grad(|y| x + y)(x))(tape.scalar(3.0)));
    assert_eq!(value.item(), 1.0);
    let forward = evaluated(|tape| jvp(|x| x * jvp(|y| x + y, x, 1.0).1, tape.scalar(3.0), 1.0).1);
    assert_eq!(forward.item(), 1.0);
}

#[test]
fn grad_nests_to_the_fourth_order() {
    let fourth = evaluated(|tape| grad(grad(grad(grad(|x| (x * 2.0).sin()))))(tape.scalar(0.3)));
    assert_close(&fourth, &Tensor::scalar(16.0 * 0.6_f64.sin()));
}

#[test]
fn value_and_grad_gives_both() {
    let tape = Tape::<f64>::new();
    let (value, gradient) = value_and_grad(|x| x.square().sum())(tape.input(&tensor![1.0, 2.0]));
    assert_eq!((value.item(), gradient.to_vec()), (5.0, vec![2.0, 4.0]));
}

#[test]
fn derivatives_survive_an_upstream_gradient_of_zero() {
    let second = evaluated(|tape| grad(grad(|x| (x.exp() - 1.0).square()))(tape.scalar(0.0)));
    assert_eq!(second.item(), 2.0);
    assert_eq!(evaluated(|tape| jvp(|x| x.exp(), tape.scalar(0.0), 1.0).1).item(), 1.0);
}

#[test]
fn a_joint_hessian_is_that_of_the_parameters_end_to_end() {
    let all = random(&[9], 0);
    let parts = [all.narrow(0, 0, 6).reshape([2, 3]), all.narrow(0, 6, 1).reshape([])];
    let [x, scale] = parts.map(Param::new);
    let unused = Param::new(all.narrow(0, 7, 2));
    let joint = evaluated(|tape| {
        energy(tape.param(&scale).exp() * &x).joint_hessian(&[&x, &scale, &unused])
    });
    let whole = evaluated(|tape| {
        let all = tape.input(&all);
        energy(all.slice(0, ..6).reshape([2, 3]) * all.at(0, 6).exp()).hessian(all)
    });
    assert_close(&joint, &whole);
}

#[test]
fn the_hessian_of_cross_entropy_at_equal_logits() {
    let matrix = evaluated(|tape| hessian(|x| x.cross_entropy(&[0]))(tape.zeros([2])));
    assert_eq!(matrix, tensor![[0.25, -0.25], [-0.25, 0.25]]);
}

#[test]
fn jacobians_equal_finite_differences_in_either_mode() {
    let x = random(&[2, 3], 2);
    for outputs in [1, 3, 20] {
        let matrix = evaluated(|tape| jacobian(|x| layer(x, outputs))(tape.input(&x)));
        assert_within(1e-8, &matrix, &differences(|x| layer(x, outputs), &x));
    }
}

#[test]
fn hessians_and_their_jacobians_equal_finite_differences() {
    let x = random(&[2, 3], 3);
    let second = evaluated(|tape| hessian(energy)(tape.input(&x)));
    assert_within(1e-8, &second, &differences(|x| grad(energy)(x), &x));
    let third = evaluated(|tape| jacobian(hessian(energy))(tape.input(&x)));
    assert_within(1e-7, &third, &differences(|x| hessian(energy)(x), &x));
}

#[test]
fn products_equal_those_with_the_whole_matrix() {
    let (x, tangent, upstream) = (random(&[2, 3], 4), random(&[2, 3], 5), random(&[2, 4], 6));
    let tape = Tape::new();
    let matrix = jacobian(|x| layer(x, 4))(tape.input(&x));

    let forward = evaluated(|tape| jvp(|x| layer(x, 4), tape.input(&x), &tangent).1);
    assert_close(&forward, &(matrix * &tangent).sum_over([2, 3]).value());
    let reverse = evaluated(|tape| vjp(|x| layer(x, 4), tape.input(&x)).1(tape.input(&upstream)));
    assert_close(&reverse, &(matrix * &upstream.reshape([2, 4, 1, 1])).sum_over([0, 1]).value());
    let curved = evaluated(|tape| hvp(energy, tape.input(&x), &tangent));
    assert_close(&curved, &(hessian(energy)(tape.input(&x)) * &tangent).sum_over([2, 3]).value());
}

#[test]
fn products_run_over_several_parameters() {
    let (tape, a, b) = (Tape::<f64>::new(), Param::new(tensor![2.0]), Param::new(tensor![3.0]));
    let y = (tape.param(&a).square() * &b).sum();
    let along = [(&a, &tensor![1.0]), (&b, &tensor![10.0])];
    assert_eq!(y.jvp(&along).item(), 12.0 + 40.0);
    let products: Vec<_> = y.hvp(&along).into_iter().map(V::item).collect();
    assert_eq!(products, [6.0 + 40.0, 4.0]);
    assert_eq!(y.hessian(&a).value(), tensor![[6.0]]);
}

#[test]
fn a_tangent_that_depends_on_the_variable_is_held_fixed() {
    let tape = Tape::<f64>::new();
    let x = tape.scalar(2.0);
    assert_eq!((x * x * x).hvp(&[(x, x)])[0].item(), 24.0);
    assert_eq!((x * x * x).jvp(&[(x, x)]).item(), 24.0);
}

#[test]
fn derivatives_are_taken_by_intermediates() {
    let tape = Tape::<f64>::new();
    let x = tape.input(&tensor![1.0, 2.0]);
    let hidden = x * 3.0;
    let y = hidden.square().sum();
    assert_eq!(y.grads([x, hidden]).map(V::to_vec), [[18.0, 36.0], [6.0, 12.0]]);
    assert_eq!(y.hessian(hidden).value(), tensor![[2.0, 0.0], [0.0, 2.0]]);
}

#[test]
fn what_is_not_reached_or_is_empty_gives_zeros_of_the_right_shape() {
    let tape = Tape::<f64>::new();
    let (x, none) = (tape.input(&tensor![1.0, 2.0]), tape.input(&Tensor::zeros([0])));
    for len in [1, 9] {
        assert_eq!(tape.ones([len]).jacobian(x).value(), Tensor::zeros([len, 2]));
    }
    assert_eq!(tape.ones([3]).jvp(&[(x, x)]).value(), Tensor::zeros([3]));
    assert_eq!((none * x.sum()).jacobian(x).value(), Tensor::zeros([0, 2]));
    assert_eq!((x + none.sum()).jacobian(none).value(), Tensor::zeros([2, 0]));
}

#[test]
fn a_loss_on_a_jacobian_trains_its_parameters() {
    fn penalty(w: V<'_>) -> V<'_> {
        jacobian(|x| x.linear(w).tanh())(w.tape().input(&random(&[3], 7))).square().sum()
    }
    let w = Param::new(random(&[2, 3], 8));
    let mut runner = Runner::new();
    let gradient = runner.differentiate(|tape| penalty(tape.param(&w))).gradient(w.id()).unwrap();
    assert_within(1e-8, gradient, &differences(penalty, w.value()));
}

#[test]
fn the_gradient_by_a_parameter_sums_over_every_value_that_it_has_had() {
    let (tape, mut w) = (Tape::<f64>::new(), Param::new(tensor![2.0]));
    let old = tape.param(&w);
    let before = old.square().sum();
    w.set(&tensor![5.0]);
    assert_eq!(before.grad(&w).item(), 4.0);
    let both = before + tape.param(&w).square().sum();
    w.set(&tensor![7.0]);
    assert_eq!((both.item(), both.grad(&w).item(), both.grad(old).item()), (29.0, 14.0, 4.0));
    assert_eq!(both.hessian(&w).item(), 4.0);
    assert_eq!(both.jvp(&[(&w, &tensor![1.0])]).item(), 14.0);
}
