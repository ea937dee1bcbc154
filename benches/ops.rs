//! Times each op's value and gradients through a `Runner`, at about a hundred and about a million
//! elements, contiguous and strided. Words on the command line pick ops by name.
//!
//! It prints a JSON object a line, which `benches/peers/python/ops.py` reads to time PyTorch on
//! the same numbers.

use std::hint::black_box;
use std::time::{Duration, Instant};

use tapegrad::prelude::*;

/// A slow spell of the machine outlasts one timing, so each side's best of this many counts.
const ROUNDS: usize = 3;

type Op = for<'t> fn(&[Var<'t>], &[usize]) -> Var<'t>;

/// The shapes of an op's operands, small and large.
type Shapes = [&'static [&'static [usize]]; 2];

const ONE: Shapes = [&[&[10, 10]], &[&[1000, 1000]]];
const TWO: Shapes = [&[&[10, 10], &[10, 10]], &[&[1000, 1000], &[1000, 1000]]];
const ROW: Shapes = [&[&[10, 10], &[10]], &[&[1000, 1000], &[1000]]];
const IMAGES: Shapes = [&[&[1, 3, 6, 6]], &[&[64, 16, 32, 32]]];
const FILTERS: Shapes = [&[&[1, 3, 6, 6], &[3, 3, 3, 3]], &[&[64, 16, 32, 32], &[16, 16, 3, 3]]];
const SIGNALS: Shapes = [&[&[2, 3, 16], &[3, 3, 3]], &[&[64, 16, 1024], &[16, 16, 3]]];
const HEADS: Shapes =
    [&[&[2, 6, 8], &[2, 6, 8], &[2, 6, 8]], &[&[128, 128, 64], &[128, 128, 64], &[128, 128, 64]]];

/// `x` has the operands, and `labels` a position for each row.
macro_rules! ops {
    (|$x:ident, $labels:ident| $($shapes:ident { $($name:literal $value:expr,)* })*) => {
        #[allow(unused_variables)]
        const OPS: &[(&str, Shapes, Op)] = &[$($(($name, $shapes, |$x, $labels| $value),)*)*];
    };
}

// A view costs nothing until it is read, so each is negated.
ops! { |x, labels|
    ONE {
        "abs" x[0].abs(), "acos" x[0].acos(), "asin" x[0].asin(), "atan" x[0].atan(),
        "ceil" x[0].ceil(), "floor" x[0].floor(), "round" x[0].round(), "sign" x[0].sign(),
        "cos" x[0].cos(), "sin" x[0].sin(), "tan" x[0].tan(), "erf" x[0].erf(),
        "cosh" x[0].cosh(), "sinh" x[0].sinh(), "tanh" x[0].tanh(),
        "exp" x[0].exp(), "expm1" x[0].exp_m1(), "log" x[0].ln(), "log1p" x[0].ln_1p(),
        "neg" -x[0], "reciprocal" x[0].recip(), "rsqrt" x[0].rsqrt(), "sqrt" x[0].sqrt(),
        "square" x[0].square(), "relu" x[0].relu(), "sigmoid" x[0].sigmoid(), "silu" x[0].silu(),
        "gelu" x[0].gelu(), "gelu_tanh" x[0].gelu_tanh(), "softplus" x[0].softplus(),
        "elu" x[0].elu(1.0), "leaky_relu" x[0].leaky_relu(0.01), "logsigmoid" x[0].log_sigmoid(),
        "clamp" x[0].clamp(-0.5, 0.5), "masked_fill" x[0].masked_fill(x[0].gt(0.0), 2.0),
        "tril" x[0].tril(0), "triu" x[0].triu(0),
        "sum" x[0].sum(), "sum_rows" x[0].sum_over(1), "sum_columns" x[0].sum_over(0),
        "mean" x[0].mean_over(1), "prod" x[0].prod_over(1),
        "amax" x[0].max_over(1), "amin" x[0].min_over(1),
        "var" x[0].var_over(1, 1.0), "std" x[0].std_over(1, 1.0), "norm" x[0].norm_over(1, 2.0),
        "logsumexp" x[0].logsumexp_over(1), "softmax" x[0].softmax(1),
        "log_softmax" x[0].log_softmax(1),
        "layer_norm" x[0].layer_norm(1, 1e-5), "rms_norm" x[0].rms_norm(1, 1e-5),
        "cumsum" x[0].cumsum(1), "cumprod" x[0].cumprod(1), "argmax" x[0].argmax(1),
        "sort" x[0].sort(1, Order::Ascending), "topk" x[0].topk(1, 5).0,
        "cross_entropy" x[0].cross_entropy(labels),
        "index_select" x[0].index_select(0, labels),
        "gather" x[0].gather(1, spread(labels, x[0])),
        "flip" x[0].flip(1), "repeat" x[0].repeat([2, 1]), "pad" x[0].pad([(1, 1), (1, 1)]),
        "reshape" -x[0].flatten(), "transpose" -x[0].t(), "unsqueeze" -x[0].unsqueeze(1),
        "narrow" -x[0].slice(1, 1..), "select" -x[0].at(1, 3),
        "broadcast_to" -x[0].broadcast_to([2, labels.len(), labels.len()]),
    }
    TWO {
        "add" x[0] + x[1], "sub" x[0] - x[1], "mul" x[0] * x[1], "div" x[0] / x[1],
        "pow" x[0].pow(x[1]), "atan2" x[0].atan2(x[1]),
        "maximum" x[0].maximum(x[1]), "minimum" x[0].minimum(x[1]),
        "where" x[0].gt(0.0).select(x[0], x[1]),
        "cat" Var::concat(x, 1), "stack" Var::stack(x, 0),
        "scatter_add" x[0].scatter_add(1, spread(labels, x[0]), x[1]),
        "matmul" x[0].matmul(x[1]), "linear" x[0].linear(x[1]), "einsum" Var::einsum("ij,ik->jk", x),
        "mse_loss" x[0].mse(x[1].detach()), "l1_loss" x[0].l1_loss(x[1].detach()),
        "huber_loss" x[0].huber_loss(x[1].detach(), 0.5),
        "bce_with_logits" x[0].bce_with_logits(x[1].detach()),
    }
    ROW { "add_row" x[0] + x[1], "matvec" x[0].matmul(x[1]), }
    IMAGES { "max_pool2d" x[0].max_pool2d(2), "avg_pool2d" x[0].avg_pool2d(2), }
    SIGNALS { "conv1d" x[0].conv1d(x[1], Conv::new().padding(1)), }
    FILTERS {
        "conv2d" x[0].conv2d(x[1], Conv::new().padding(1)),
        "conv_transpose2d" x[0].conv_transpose2d(x[1], Conv::new().padding(1)),
    }
    HEADS { "attention" x[0].attention(x[1], x[2], Attention::new().causal(true)), }
}

const LINALG: &[(&str, Shapes, Op)] = &[
    #[cfg(feature = "linalg")]
    ("solve", ROW, |x, _| x[0].solve(x[1])),
    #[cfg(feature = "linalg")]
    ("inv", ONE, |x, _| x[0].inverse()),
    #[cfg(feature = "linalg")]
    ("det", ONE, |x, _| x[0].det()),
];

/// The labels as every row of an index of the shape of `like`.
fn spread<'t>(labels: &[usize], like: Var<'t>) -> Var<'t> {
    like.tape().indices(labels, [labels.len()]).broadcast_to(like.shape())
}

/// Numbers that any language can make again, inside the domain of the op `name`.
fn operand(name: &str, number: usize, shape: &[usize]) -> Tensor {
    let wave = Tensor::<f32>::from_fn(shape, |i| {
        let step = (i + 977 * number) as u64 * 7919 % 1_000_003;
        ((step * step % 1_000_003) as f32 + 0.25) / 555_557.5 - 0.9
    });
    match name {
        "log" | "sqrt" | "rsqrt" | "reciprocal" | "pow" | "div" => wave.map(|x| x + 1.0),
        "prod" | "cumprod" => wave.map(|x| 1.0 + 0.01 * x),
        "solve" | "inv" | "det" if number == 0 => {
            wave.zip_map(&Tensor::eye(shape[0]), |x, one| one + 0.01 * x)
        }
        _ => wave,
    }
}

/// The median seconds of one call, over five blocks of at least 5 ms.
fn seconds(mut call: impl FnMut()) -> f64 {
    let mut block = || {
        let (start, mut calls) = (Instant::now(), 0);
        while start.elapsed() < Duration::from_millis(5) {
            call();
            calls += 1;
        }
        start.elapsed().as_secs_f64() / f64::from(calls)
    };
    block();
    let mut times: [f64; 5] = std::array::from_fn(|_| block());
    times.sort_by(f64::total_cmp);
    times[2]
}

fn report(name: &str, shapes: &[&[usize]], op: Op, large: bool, strided: bool) {
    // A strided operand is the transpose of its last two axes.
    let operands: Vec<Tensor> = shapes
        .iter()
        .enumerate()
        .map(|(i, shape)| {
            let mut stored = shape.to_vec();
            if strided && shape.len() > 1 {
                stored.swap(shape.len() - 2, shape.len() - 1);
            }
            operand(name, i, &stored)
        })
        .collect();
    let labels: Vec<usize> = (0..shapes[0][0]).map(|row| row * 7 % shapes[0][0]).collect();
    let mut upstream = None;
    let (mut runner, mut run) = (Runner::new(), |runner: &mut Runner| {
        black_box(runner.run(|tape| {
            let leaves: Vec<Var> = operands.iter().map(|operand| tape.input(operand)).collect();
            let seen: Vec<Var> =
                leaves.iter().map(|&x| if strided && x.rank() > 1 { x.t() } else { x }).collect();
            let value = op(&seen, &labels);
            let upstream = upstream.get_or_insert_with(|| operand("", 9, &value.shape()));
            let constants = if name.ends_with("loss") || name.starts_with("bce") || name == "argmax"
            {
                1
            } else {
                0
            };
            for gradient in value.vjp(&*upstream, &leaves[..leaves.len() - constants]) {
                tape.output(gradient);
            }
            value
        }));
    });
    let microseconds = 1e6 * seconds(|| run(&mut runner));
    let results = runner.results().outputs().iter().chain([runner.results().value()]);
    let check: f64 =
        results.map(|result| result.values().iter().map(|x| f64::from(x.abs())).sum::<f64>()).sum();
    let line = serde_json::json!({
        "op": name, "large": large, "strided": strided, "shapes": shapes, "us": microseconds, "check": check,
    });
    println!("{line}");
    if std::env::args().any(|word| word == "--plans") {
        eprintln!("{}", runner.plan_text().expect("it has run"));
    }
}

fn main() {
    let words: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for &(name, shapes, op) in (0..ROUNDS).flat_map(|_| OPS.iter().chain(LINALG)) {
        if words.is_empty() || words.iter().any(|word| word == name) {
            for (large, strided) in [(false, false), (false, true), (true, false), (true, true)] {
                report(name, shapes[usize::from(large)], op, large, strided);
            }
        }
    }
}
