//! Convolutions large enough to take the special routes, against plain loops.

use tapegrad_autodiff::{Conv, Runner, Tape, Tensor, vmap};

use crate::support::{V, assert_close, evaluated, random};

/// Every index into `shape`, in order.
fn indices(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![vec![]], |outer, &len| {
        outer.iter().flat_map(|start| (0..len).map(|i| [&start[..], &[i]].concat())).collect()
    })
}

/// The gradients by each of `[x, weight, upstream]` of the sum of `upstream · conv(x, weight)`.
/// The last is the convolution itself, and the first is its transpose.
fn by_loops<const N: usize>(conv: Conv<N>, tensors: [&Tensor<f64>; 3]) -> [Tensor<f64>; 3] {
    let [image, weight, features] = tensors.map(Tensor::shape);
    let [x, w, upstream] = tensors.map(Tensor::to_vec);
    let mut sums = tensors.map(|it| vec![0.0; it.len()]);
    let (places, taps) = (indices(&features[2..]), indices(&weight[2..]));
    let pixels: usize = image[2..].iter().product();
    let maps = indices(&[features[0], features[1], weight[1]]);
    for (p, t) in (0..places.len()).flat_map(|p| (0..taps.len()).map(move |t| (p, t))) {
        let pixel = (0..N).try_fold(0, |flat, i| {
            let padded = places[p][i] * conv.stride[i] + taps[t][i] * conv.dilation[i];
            let along = padded.checked_sub(conv.padding[i]).filter(|&it| it < image[2 + i])?;
            Some(flat * image[2 + i] + along)
        });
        let Some(pixel) = pixel else { continue };
        for map in &maps {
            let (row, feature, colour) = (map[0], map[1], map[2]);
            let channel = feature / (features[1] / conv.groups) * weight[1] + colour;
            let i = (row * image[1] + channel) * pixels + pixel;
            let j = (feature * weight[1] + colour) * taps.len() + t;
            let k = (row * features[1] + feature) * places.len() + p;
            sums[0][i] += w[j] * upstream[k];
            sums[1][j] += x[i] * upstream[k];
            sums[2][k] += x[i] * w[j];
        }
    }
    std::array::from_fn(|i| Tensor::from_fn(tensors[i].shape(), |at| sums[i][at]))
}

type Op<const N: usize> = for<'t> fn(V<'t>, V<'t>, Conv<N>) -> V<'t>;

/// `turns` is whether the gradient by the input should be spared a product for every window.
fn check<const N: usize>(
    [forward, transposed]: [Op<N>; 2],
    conv: Conv<N>,
    [image, weight]: [&[usize]; 2],
    turns: bool,
) {
    let (x, w, tape) = (random(image, 1), random(weight, 2), Tape::new());
    let upstream = random(&forward(tape.input(&x), tape.input(&w), conv).shape(), 3);
    let [by_x, by_w, y] = by_loops(conv, [&x, &w, &upstream]);
    assert_close(&evaluated(|tape| forward(tape.input(&x), tape.input(&w), conv)), &y);
    assert_close(&evaluated(|tape| transposed(tape.input(&upstream), tape.input(&w), conv)), &by_x);

    // The gradient by the input is linear in the other two, so its own gradients are known too.
    let mut runner = Runner::new();
    for (which, expected) in [&by_x, &by_w, &y].into_iter().enumerate() {
        let found = runner.eval(|tape| {
            let [x, w, upstream] = [&x, &w, &upstream].map(|it| tape.input(it));
            let by_x = (forward(x, w, conv) * upstream).sum().grad(x);
            if which == 0 { by_x } else { (by_x * x).sum().grad([w, upstream][which - 1]) }
        });
        assert_close(&found, expected);
        if which == 0 {
            let plan = runner.plan_text().expect("it has run");
            assert_eq!(plan.contains("gather"), turns, "{plan}");
        }
    }
}

const SIGNALS: [Op<1>; 2] = [|x, w, it| x.conv1d(w, it), |x, w, it| x.conv_transpose1d(w, it)];
const IMAGES: [Op<2>; 2] = [|x, w, it| x.conv2d(w, it), |x, w, it| x.conv_transpose2d(w, it)];
const VOLUMES: [Op<3>; 2] = [|x, w, it| x.conv3d(w, it), |x, w, it| x.conv_transpose3d(w, it)];

#[test]
fn gradients_by_a_turned_weight_equal_plain_loops() {
    check(SIGNALS, Conv::new().padding(4).dilation(2), [&[2, 7, 2000], &[3, 7, 5]], true);
    check(IMAGES, Conv::new().padding(1), [&[2, 9, 30, 31], &[4, 9, 3, 3]], true);
    check(IMAGES, Conv::new().padding([2, 0]).groups(3), [&[1, 6, 40, 50], &[9, 2, 4, 2]], true);
    check(IMAGES, Conv::new().padding(1).groups(8), [&[5, 8, 32, 32], &[8, 1, 3, 3]], true);
    let conv = Conv::new().padding([1, 2, 1]).dilation([1, 2, 1]);
    check(VOLUMES, conv, [&[1, 4, 9, 10, 11], &[2, 4, 3, 3, 2]], true);
}

#[test]
fn a_stride_or_padding_past_the_window_is_not_turned() {
    check(IMAGES, Conv::new().padding(1).stride([1, 2]), [&[1, 9, 40, 41], &[2, 9, 3, 3]], false);
    check(IMAGES, Conv::new().padding([1, 3]), [&[1, 9, 30, 31], &[2, 9, 3, 3]], false);
}

/// Each channel of the padded image then starts in the same set of the cache.
#[test]
fn channels_a_page_apart_equal_plain_loops() {
    check(IMAGES, Conv::new().padding(1), [&[1, 10, 14, 30], &[17, 10, 3, 3]], false);
}

#[test]
fn mapped_convolutions_have_the_gradient_of_one_batch() {
    let (x, w) = (random(&[2, 1, 9, 30, 31], 1), random(&[2, 9, 3, 3], 2));
    fn loss<'t>(x: V<'t>, w: &Tensor<f64>) -> V<'t> {
        x.conv2d(w, Conv::new().padding(1)).sin().sum()
    }
    let tape = Tape::new();
    let x = tape.input(&x);
    let expected = loss(x.squeeze(1), &w).grad(x).value();
    assert_close(&vmap([x], |[x]| loss(x, &w)).sum().grad(x).value(), &expected);
    assert_close(&vmap([x], |[x]| loss(x, &w).grad(x)).value(), &expected);
}

#[test]
fn a_gradient_that_could_be_turned_still_serves_as_a_variable() {
    let tape = Tape::new();
    let (x, widths) = (tape.input(&random(&[1, 9, 30, 31], 1)), [(1, 1); 2]);
    let padded = x.pad(widths);
    let upstream = padded.conv2d(&random(&[2, 9, 3, 3], 2), Conv::new()).sin().sum().grad(padded);
    let cropped = padded.vjp(upstream, &[x])[0];
    assert_close(&(cropped * x).sum().grad(upstream).value(), &padded.value());
}
