//! `vmap` against a loop over the rows.

use tapegrad_autodiff::{
    Conv, CustomOp, Elementwise, Param, Tape, Tensor, Var, checkpoint, custom_gradient, grad,
    jacobian, per_sample_grads, tensor, vmap,
};

use crate::custom_ops::{Huber, Hypot};
use crate::support::{V, assert_close, evaluated, random};

type Function = for<'t> fn(V<'t>, V<'t>) -> V<'t>;

/// Functions of two `[3, 4]` values that between them use every primitive.
const FUNCTIONS: &[Function] = &[
    |a, _| a,
    |a, b| (a * b).tanh() / (b.square() + 1.0) - a.detach(),
    |a, b| a.sum() * b + a.sum_over(0).maximum(b.sum_keep(1)),
    |a, b| a.max_over(1) * b.min() + b.softmax(0).mean_over(1),
    |a, b| a.matmul(b.t()).matmul(a).sin(),
    |a, b| a.reshape([2, 2, 3]).matmul(b).permute([2, 0, 1]).sigmoid(),
    |a, b| a.at(0, 1).matmul(b.at(0, 2)).exp(),
    |a, b| a.slice_by(1, 1.., 2).sin() * b.diagonal(0, 1).unsqueeze(1).broadcast_to([3, 2]),
    |a, b| Var::concat(&[a.sin(), b, a.narrow(1, 1, 2)], 1).pad([(1, 0), (0, 2)]).square(),
    |a, b| a.index_select(1, &[3, 3, 0]).sin() * b.flip(0).slice(1, 1..),
    |a, b| a.sin().gather(1, b.gt(0.0) * 2.0),
    |a, b| a.scatter_add(0, b.gt(0.0), a.cos()).square(),
    |a, b| b.scatter_add(0, a.gt(0.0), b.cos()).square(),
    |a, b| a.cross_entropy(&[0, 3, 1]) * b.layer_norm(1, 1e-5),
    |a, b| a.cumprod(1) * b.cumsum(0) + a.prod_over(0),
    |a, b| {
        a.reshape([1, 1, 3, 4])
            .conv2d(b.slice(0, 1..).slice(1, 2..).reshape([1, 1, 2, 2]), Conv::new())
            .max_pool2d(2)
            .sin()
    },
    |a, b| Hypot.apply([a, b]).sin(),
    |a, b| Huber { delta: 0.7 }.apply([a * b]),
    |a, b| custom_gradient([a, b], |[a, b]| a * b, |[a, b], _, up| [up * b, up * a]).sin(),
    |a, b| checkpoint(a, |a| (a * b).sin().matmul(b.t()).tanh()),
    |a, b| vmap([a], |[row]| b.matmul(row).sin()),
    |a, b| vmap([a, b], |[a, b]| Hypot.apply([a, b])),
    |a, b| jacobian(|a| (a * b).sin().sum_over(0))(a),
];

fn looped<'t>(batch: V<'t>, f: impl Fn(V<'t>) -> V<'t>) -> V<'t> {
    Var::stack(&(0..batch.shape()[0]).map(|row| f(batch.at(0, row))).collect::<Vec<_>>(), 0)
}

/// The gradient of an unevenly weighted sum of `y`.
fn pulled<'t>(y: V<'t>, by: V<'t>) -> V<'t> {
    y.vjp(&random(&y.shape(), 9), &[by])[0]
}

/// `f` of a row, a shared value or both, then its gradients inside and outside of `map`.
fn variations<'t>(
    tape: &'t Tape<f64>,
    f: Function,
    rows: usize,
    map: impl Fn(V<'t>, &dyn Fn(V<'t>) -> V<'t>) -> V<'t>,
) -> V<'t> {
    let (batch, shared) = (tape.input(&random(&[rows, 3, 4], 1)), tape.input(&random(&[3, 4], 2)));
    let uses: [&dyn Fn(V<'t>) -> V<'t>; 3] =
        [&|x| f(x, shared), &|x| f(shared, x), &|x| f(x, x.cos() - 0.5)];
    let all = uses.into_iter().flat_map(|g| {
        let (values, inside) = (map(batch, g), map(batch, &|x| pulled(g(x), x)));
        let by_shared = map(batch, &|x| pulled(g(x), shared));
        let outside = [values, inside].map(|y| [pulled(y, batch), pulled(y, shared)]);
        [values, inside, by_shared].into_iter().chain(outside.into_iter().flatten())
    });
    Var::concat(&all.map(V::flatten).collect::<Vec<_>>(), 0)
}

#[test]
fn every_primitive_batches_as_a_loop_would() {
    for (number, &f) in FUNCTIONS.iter().enumerate() {
        // Three rows would hide a mix-up with an axis of that length, were it the only case.
        for rows in [1, 3, 5] {
            println!("function {number} on {rows} rows");
            let batched =
                evaluated(|tape| variations(tape, f, rows, |xs, g| vmap([xs], |[x]| g(x))));
            assert_close(
                &batched,
                &variations(&Tape::new(), f, rows, |xs, g| looped(xs, g)).value(),
            );
        }
    }
}

#[test]
fn an_empty_batch_gives_an_empty_result() {
    for f in FUNCTIONS {
        let tape = Tape::new();
        let shared = tape.input(&random(&[3, 4], 2));
        let none = vmap([tape.zeros([0, 3, 4])], |[x]| f(x, shared)).value();
        assert_eq!(none.shape(), [&[0], &*f(shared, shared).shape()].concat());
    }
}

#[test]
fn per_sample_gradients_are_those_of_each_row_alone() {
    let (hidden, out) = (Param::new(random(&[8, 6], 1)), Param::new(random(&[3, 8], 2)));
    let (xs, labels) = (random(&[300, 6], 3), Vec::from_iter((0..300).map(|row| row % 3)));
    for param in [&hidden, &out] {
        let all = evaluated(|tape| {
            per_sample_grads([tape.input(&xs), tape.indices(&labels, [300])], &[param], |[x, y]| {
                -x.linear(&hidden).relu().linear(&out).log_softmax(0).index_select(0, y)
            })[0]
        });
        for row in [0, 1, 150, 299] {
            let tape = Tape::new();
            let logits = tape.input(&xs.narrow(0, row, 1)).linear(&hidden).relu().linear(&out);
            let alone = logits.cross_entropy(&labels[row..=row]).grad(param).value();
            assert_close(&all.narrow(0, row, 1).reshape(param.shape()), &alone);
        }
    }
}

#[test]
fn a_gradient_flows_on_through_the_batch_to_what_made_it() {
    let w = Param::new(tensor![2.0]);
    let gradients = evaluated(|tape| {
        let hidden = tape.input(&tensor![1.0, 2.0, 3.0]) * &w;
        per_sample_grads([hidden], &[&w], |[h]| h.square())[0]
    });
    assert_eq!(gradients, tensor![[4.0], [16.0], [36.0]]);
}

#[test]
fn the_number_of_nodes_does_not_grow_with_the_rows() {
    let nodes = |rows: usize| {
        let tape = Tape::<f64>::new();
        let xs = tape.input(&Tensor::ones([rows, 4]));
        vmap([xs], |[x]| grad(|x| Hypot.apply([x, x]).softmax(0).max())(x));
        xs.sin().sum_over(1).jacobian(xs);
        tape.len()
    };
    assert_eq!(nodes(5), nodes(500));
}

#[test]
fn each_row_draws_its_own_numbers_and_its_gradient_sees_the_same() {
    let gradients = evaluated(|tape| {
        let noisy = |x| checkpoint(x, |x| (x * tape.rand([50])).square());
        vmap([tape.ones([2, 50])], |[x]| {
            let y = noisy(x);
            Var::stack(&[y * 2.0, y.sum().grad(x)], 0)
        })
    });
    assert_close(&gradients.narrow(1, 0, 1), &gradients.narrow(1, 1, 1));
    assert_ne!(gradients.narrow(0, 0, 1), gradients.narrow(0, 1, 1));
}

#[test]
fn the_rows_of_a_jacobian_share_the_numbers_that_were_drawn() {
    let gap = evaluated(|tape| {
        let x = tape.ones([6]);
        let y = checkpoint(x, |x| (x * tape.rand([6])).square());
        y.jacobian(x).diagonal(0, 1) - y * 2.0
    });
    assert_close(&gap, &Tensor::zeros([6]));
}

#[test]
fn a_branch_on_a_value_is_taken_row_by_row() {
    let ys = evaluated(|tape| {
        vmap([tape.input(&tensor![-2.0, 3.0])], |[x]| if x.item() > 0.0 { x * 10.0 } else { -x })
    });
    assert_eq!(ys, tensor![2.0, 30.0]);
}

#[test]
fn a_fault_is_traced_to_the_line_inside_the_function() {
    let tape = Tape::<f64>::new();
    let line = line!() + 1;
    let root = |[x]: [_; 1]| V::sqrt(x);
    let fault = vmap([tape.input(&tensor![1.0, -1.0])], root).find_fault().unwrap();
    assert_eq!((&*fault.op, fault.location.line(), fault.backward), ("sqrt", line, false));
}

#[test]
fn each_row_branches_on_a_random_number_of_its_own() {
    let tape = Tape::<f64>::new();
    let signs = vmap([tape.ones([64])], |[x]| if tape.rand([]).item() < 0.5 { x } else { -x });
    assert!(signs.to_vec().contains(&1.0) && signs.to_vec().contains(&-1.0), "{signs}");
}
