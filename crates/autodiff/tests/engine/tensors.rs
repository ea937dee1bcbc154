//! Tensors on their own.

use tapegrad_autodiff::{Tensor, seeded, tensor};

use crate::support::assert_refused;

fn counting(shape: &[usize]) -> Tensor<f64> {
    Tensor::from_fn(shape, |i| i as f64)
}

#[test]
fn constructors() {
    assert_eq!(Tensor::<f32>::eye(2), tensor![[1.0, 0.0], [0.0, 1.0]]);
    assert_eq!(Tensor::<f32>::linspace(1.0, 2.0, 3), tensor![1.0, 1.5, 2.0]);
    assert_eq!(Tensor::<f32>::linspace(1.0, 2.0, 1), tensor![1.0]);
    assert_eq!(Tensor::full([100], 2.0).into_vec(), [2.0; 100]);
    let scalar = Tensor::scalar(3.0);
    assert_eq!((scalar.rank(), scalar.len(), scalar.item()), (0, 1, 3.0));
    assert!(Tensor::<f32>::zeros([2, 0]).is_empty());
}

#[test]
fn a_seed_gives_the_same_numbers_in_either_type() {
    let wide = Tensor::<f64>::normal([10_000], 3.0, 2.0, &mut seeded(1));
    assert_eq!(Tensor::<f32>::normal([10_000], 3.0, 2.0, &mut seeded(1)), wide.cast());
    let mean = |values: Tensor<f64>| values.values().iter().sum::<f64>() / 1e4;
    assert!((mean(wide.map(|x| (x - 3.0).powi(2))) - 4.0).abs() < 0.3);
    assert!((mean(wide) - 3.0).abs() < 0.1);
    let even = Tensor::<f64>::uniform([1000], -2.0, -1.0, &mut seeded(1));
    assert!(even.values().iter().all(|x| (-2.0..-1.0).contains(x)));
}

#[test]
fn arithmetic_broadcasts() {
    let (column, row): (Tensor, Tensor) = (tensor![[10.0], [20.0]], tensor![1.0, 2.0]);
    assert_eq!(&column + &row, tensor![[11.0, 12.0], [21.0, 22.0]]);
    assert_eq!(&row - &column, tensor![[-9.0, -8.0], [-19.0, -18.0]]);
    assert_eq!(&(&row * &Tensor::scalar(3.0)) / 2.0, tensor![1.5, 3.0]);
    assert_eq!((&column * &Tensor::zeros([0])).shape(), [2, 0]);
}

#[test]
fn views_compose() {
    let view = counting(&[2, 3, 4]).permute([2, 0, 1]).narrow(0, 1, 2).narrow(2, 1, 2);
    assert_eq!(view, tensor![[[5.0, 9.0], [17.0, 21.0]], [[6.0, 10.0], [18.0, 22.0]]]);
    assert_eq!((view[[1, 0, 1]], view.as_slice()), (10.0, None));
    assert_eq!(view.reshape([2, 4]).select_rows(&[1]), tensor![[6.0, 10.0, 18.0, 22.0]]);
    assert_eq!(view.select_rows(&[1, 1, 0]).narrow(0, 1, 1), view.narrow(0, 1, 1));
    assert_eq!(view.contiguous().as_slice(), Some(&view.to_vec()[..]));
    assert_eq!(view.narrow(1, 2, 0).to_vec(), []);
}

#[test]
fn views_share_their_numbers_until_one_is_written_to() {
    let original = counting(&[2, 2]);
    let mut row = original.narrow(0, 1, 1).reshape([2]);
    assert!(std::ptr::eq(&row[[0]], &original[[1, 0]]));
    row.values_mut()[0] = -1.0;
    let mut repeated = row.broadcast_to([2, 2]);
    repeated.values_mut()[1] = 9.0;
    assert_eq!(repeated, tensor![[-1.0, 9.0], [-1.0, 3.0]]);
    assert_eq!((original, row), (counting(&[2, 2]), tensor![-1.0, 3.0]));
}

#[test]
fn conversions() {
    let values = vec![1.0, 2.0, 3.0, 4.0];
    let address = values.as_ptr();
    let back = Tensor::from(values).into_vec();
    assert_eq!(back.as_ptr(), address);
    let square = Tensor::from_vec(back, [2, 2]);
    assert_ne!(square, square.reshape([4]));
    assert_eq!(square.transpose(0, 1).cast::<f32>().into_vec(), [1.0, 3.0, 2.0, 4.0]);
    assert_eq!(square.narrow(0, 1, 1).into_vec(), [3.0, 4.0]);
    assert!(square.is_finite() && !(&square / 0.0).is_finite());
    let scores: Tensor = tensor![[1.0, 5.0, 5.0], [2.0, 0.0, 1.0]];
    assert_eq!(scores.argmax_rows(), [1, 0]);
    assert_eq!(Tensor::from(vec![1.0, f64::NAN, 2.0, f64::NAN]).argmax_rows(), [1]);
}

#[test]
fn printing() {
    let matrix: Tensor = tensor![[1.0, -20.5], [0.0, 3.0]];
    assert_eq!(format!("{matrix:.1}"), "[[  1.0, -20.5],\n [  0.0,   3.0]]");
    assert_eq!(format!("{:?}", Tensor::scalar(1e-7_f64)), "Tensor<f64>[] 1.0000e-7");
    assert_eq!(format!("{:.0}", counting(&[1000])), "[  0,   1,   2, ..., 997, 998, 999]");
    assert_eq!(counting(&[0, 3]).to_string(), "[]");
}

#[test]
fn mistakes_are_refused_on_their_line() {
    let a = counting(&[2, 3]);
    assert_refused("2 values cannot fill the shape [3]", || Tensor::from_vec(vec![1.0; 2], [3]));
    assert_refused("add: the shapes [2, 3] and [2]", || &a + &counting(&[2]));
    assert_refused("[2, 0] is outside the shape [2, 3]", || a[[2, 0]]);
    assert_refused("[2, 3] and [4] differ in size", || a.reshape([4]));
    assert_refused("2..4 is outside axis 1", || a.narrow(1, 2, 2));
    assert_refused("not an order", || a.permute([0, 0]));
    assert_refused("does not stretch", || a.broadcast_to([3]));
    assert_refused("row 2 is outside", || a.select_rows(&[2]));
}
