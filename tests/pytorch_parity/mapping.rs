//! Each of PyTorch's ops in terms of the public API.

use tapegrad::{Attention, Conv, CrossEntropy, Float, Order, Pool, Var};

use crate::arguments::Arguments;

type Args<'a, 't, T> = Arguments<'a, 't, T>;

pub fn record<'t, T: Float>(op: &str, args: &Args<'_, 't, T>) -> Var<'t, T> {
    match op {
        "einsum" => return Var::einsum(args.text("equation", ""), &args.vars("input")),
        "stack" => return Var::stack(&args.vars("input"), args.int("dim", 0)),
        "cat" => {
            // PyTorch lets a tensor of shape [0] join any other.
            let mut parts = args.vars("input");
            if parts.iter().any(|part| part.rank() > 1) {
                parts.retain(|part| part.shape() != [0]);
            }
            return Var::concat(&parts, args.int("dim", 0));
        }
        _ => {}
    }
    let x = args.var("input");
    let families = [elementwise, reduction, along_an_axis, shaping, layer, loss];
    let mapped = families.iter().find_map(|family| family(op, x, args));
    mapped.unwrap_or_else(|| panic!("the op {op} is not mapped"))
}

fn elementwise<'t, T: Float>(
    op: &str,
    x: Var<'t, T>,
    args: &Args<'_, 't, T>,
) -> Option<Var<'t, T>> {
    let other = || args.var("other");
    Some(match op {
        "abs" => x.abs(),
        "acos" => x.acos(),
        "asin" => x.asin(),
        "atan" => x.atan(),
        "ceil" => x.ceil(),
        "cos" => x.cos(),
        "cosh" => x.cosh(),
        "erf" => x.erf(),
        "exp" => x.exp(),
        "expm1" => x.exp_m1(),
        "floor" => x.floor(),
        "log" => x.ln(),
        "log1p" => x.ln_1p(),
        "logsigmoid" => x.log_sigmoid(),
        "neg" => -x,
        "reciprocal" => x.recip(),
        "relu" => x.relu(),
        "round" => x.round(),
        "rsqrt" => x.rsqrt(),
        "sigmoid" => x.sigmoid(),
        "sign" => x.sign(),
        "silu" => x.silu(),
        "sin" => x.sin(),
        "sinh" => x.sinh(),
        "sqrt" => x.sqrt(),
        "square" => x.square(),
        "tan" => x.tan(),
        "tanh" => x.tanh(),
        "elu" => x.elu(args.float("alpha", 1.0)),
        "leaky_relu" => x.leaky_relu(args.float("negative_slope", 0.01)),
        "gelu" => match args.text("approximate", "none") {
            "none" => x.gelu(),
            "tanh" => x.gelu_tanh(),
            other => panic!("the approximation {other} is not mapped"),
        },
        "add" => x + other() * args.float("alpha", 1.0),
        "sub" => x - other() * args.float("alpha", 1.0),
        "mul" => x * other(),
        "div" => x / other(),
        "pow" => x.pow(other()),
        "atan2" => x.atan2(other()),
        "maximum" => x.maximum(other()),
        "minimum" => x.minimum(other()),
        "clamp" => {
            let x = args.optional("min").map_or(x, |low| x.clamp_min(low));
            args.optional("max").map_or(x, |high| x.clamp_max(high))
        }
        "where" => args.var("condition").select(x, other()),
        "masked_fill" => x.masked_fill(args.var("mask"), args.var("value")),
        "tril" => x.tril(args.int("diagonal", 0)),
        "triu" => x.triu(args.int("diagonal", 0)),
        _ => return None,
    })
}

fn reduction<'t, T: Float>(op: &str, x: Var<'t, T>, args: &Args<'_, 't, T>) -> Option<Var<'t, T>> {
    macro_rules! by {
        ($over:ident, $keep:ident $(, $extra:expr)?) => {{
            // No axis means all. PyTorch also lets a scalar be reduced over axis 0.
            let mut axes = args.ints("dim");
            if axes.is_empty() || x.rank() == 0 {
                axes = (0..x.rank() as isize).collect();
            }
            match args.flag("keepdim") {
                true => x.$keep(&axes[..] $(, $extra)?),
                false => x.$over(&axes[..] $(, $extra)?),
            }
        }};
    }
    Some(match op {
        "sum" => by!(sum_over, sum_keep),
        "mean" => by!(mean_over, mean_keep),
        "prod" => by!(prod_over, prod_keep),
        "amax" => by!(max_over, max_keep),
        "amin" => by!(min_over, min_keep),
        "logsumexp" => by!(logsumexp_over, logsumexp_keep),
        "var" => by!(var_over, var_keep, args.float("correction", 1.0)),
        "std" => by!(std_over, std_keep, args.float("correction", 1.0)),
        _ => return None,
    })
}

/// The ops for which PyTorch takes a scalar as a vector of one.
fn along_an_axis<'t, T: Float>(
    op: &str,
    x: Var<'t, T>,
    args: &Args<'_, 't, T>,
) -> Option<Var<'t, T>> {
    let lifted = |x: Var<'t, T>| if x.rank() == 0 { x.unsqueeze(0) } else { x };
    let (own, dim, index) = (lifted(x), || args.int("dim", -1), || lifted(args.var("index")));
    // An index may be smaller than what it indexes, and then uses the corner.
    let others = || (0..own.rank()).filter(move |&axis| axis != from_front(dim(), own.rank()));
    let result = match op {
        "softmax" => own.softmax(dim()),
        "log_softmax" => own.log_softmax(dim()),
        "cumsum" => own.cumsum(dim()),
        "cumprod" => own.cumprod(dim()),
        "sort" => own.sort(
            dim(),
            if args.flag("descending") { Order::Descending } else { Order::Ascending },
        ),
        "flip" => own.flip(&args.ints("dims")[..]),
        "transpose" => own.transpose(args.int("dim0", 0), args.int("dim1", 0)),
        "index_select" => own.index_select(dim(), index()),
        "gather" => {
            let corner = others().fold(own, |x, axis| x.slice(axis, ..index().shape()[axis]));
            return Some(corner.gather(dim(), index()).reshape(args.var("index").shape()));
        }
        "scatter_add" => {
            let (used, mut widths) = (index().shape(), vec![(0, 0); own.rank()]);
            others().for_each(|axis| widths[axis].1 = own.shape()[axis] - used[axis]);
            let values = (0..own.rank())
                .fold(lifted(args.var("src")), |x, axis| x.slice(axis, ..used[axis]));
            own.scatter_add(dim(), index().pad(&widths), values.pad(&widths))
        }
        _ => return None,
    };
    Some(if x.rank() == 0 { result.squeeze(0) } else { result })
}

fn from_front(position: isize, len: usize) -> usize {
    (if position < 0 { position + len as isize } else { position }) as usize
}

fn shaping<'t, T: Float>(op: &str, x: Var<'t, T>, args: &Args<'_, 't, T>) -> Option<Var<'t, T>> {
    let (own, dim) = (x.shape(), || args.int("dim", 0));
    // A length of -1 is to be worked out.
    let shape = |name, missing: &dyn Fn(usize, &[isize]) -> usize| -> Vec<usize> {
        let lens = args.ints(name);
        (0..lens.len()).map(|i| lens[i].try_into().unwrap_or_else(|_| missing(i, &lens))).collect()
    };
    Some(match op {
        "reshape" => x.reshape(shape("shape", &|_, lens| {
            x.len() / lens.iter().product::<isize>().unsigned_abs()
        })),
        "broadcast_to" => {
            x.broadcast_to(shape("shape", &|i, lens| own[i + own.len() - lens.len()]))
        }
        "repeat" => x.repeat(shape("dims", &|_, _| panic!("a negative count"))),
        "permute" => x.permute(&args.ints("dims")[..]),
        "unsqueeze" => x.unsqueeze(dim()),
        "select" => x.at(dim(), args.int("index", 0)),
        "narrow" => {
            let start = from_front(args.int("start", 0), own[from_front(dim(), own.len())]);
            x.narrow(dim(), start, args.int("length", 0) as usize)
        }
        "constant_pad_nd" => {
            // The pairs start at the last axis, and a negative width crops.
            let (pad, mut cropped, mut widths) = (args.ints("pad"), x, Vec::new());
            for (axis, pair) in (0..own.len()).rev().zip(pad.chunks(2)) {
                let [before, after] = [pair[0], pair[1]].map(|width| width.min(0).unsigned_abs());
                cropped = cropped.slice(axis, before..own[axis] - after);
                widths.insert(0, (pair[0].max(0) as usize, pair[1].max(0) as usize));
            }
            cropped.pad_with(widths, args.float("value", 0.0))
        }
        _ => return None,
    })
}

fn layer<'t, T: Float>(op: &str, x: Var<'t, T>, args: &Args<'_, 't, T>) -> Option<Var<'t, T>> {
    let biased = |y: Var<'t, T>| args.optional("bias").map_or(y, |bias| y + bias);
    let pool = || {
        let size = args.sizes("kernel_size", [0; 2]);
        let pool = Pool::new(size).stride(args.sizes("stride", size));
        pool.padding(args.sizes("padding", [0; 2])).dilation(args.sizes("dilation", [1; 2]))
    };
    Some(match op {
        "matmul" => x.matmul(args.var("other")),
        "linear" if args.var("weight").rank() == 1 => biased(x.matmul(args.var("weight"))),
        "linear" => biased(x.linear(args.var("weight"))),
        "conv1d" => convolution(x, args, Var::conv1d),
        "conv2d" => convolution(x, args, Var::conv2d),
        "conv3d" => convolution(x, args, Var::conv3d),
        "conv_transpose1d" => convolution(x, args, Var::conv_transpose1d),
        "conv_transpose2d" => convolution(x, args, Var::conv_transpose2d),
        "max_pool2d" => x.max_pool2d(pool()),
        "avg_pool2d" => x.avg_pool2d(pool()),
        "layer_norm" => {
            let axes: Vec<usize> =
                (x.rank() - args.ints("normalized_shape").len()..x.rank()).collect();
            let y = x.layer_norm(&axes[..], args.float("eps", 1e-5));
            biased(args.optional("weight").map_or(y, |weight| y * weight))
        }
        "scaled_dot_product_attention" => {
            let mut settings = Attention::new().causal(args.flag("is_causal"));
            if let Some(mask) = args.optional("attn_mask") {
                let boolean = args.has_type("attn_mask", "bool");
                settings = if boolean { settings.mask(mask) } else { settings.bias(mask) };
            }
            if args.given("scale").is_some() {
                settings = settings.scale(args.float("scale", 1.0));
            }
            x.attention(args.var("key"), args.var("value"), settings)
        }
        "linalg.det" => x.det(),
        "linalg.inv" => x.inverse(),
        "linalg.solve" => match args.var("other") {
            vectors if *vectors.shape() == x.shape()[..x.rank() - 1] => {
                x.solve(vectors.unsqueeze(-1)).squeeze(-1)
            }
            other => x.solve(other),
        },
        _ => return None,
    })
}

fn convolution<'t, T: Float, const N: usize>(
    x: Var<'t, T>,
    args: &Args<'_, 't, T>,
    convolve: fn(Var<'t, T>, Var<'t, T>, Conv<N>) -> Var<'t, T>,
) -> Var<'t, T> {
    if x.rank() == N + 1 {
        return convolution(x.unsqueeze(0), args, convolve).squeeze(0);
    }
    let (weight, dilation) = (args.var("weight"), args.sizes("dilation", [1; N]));
    let conv = Conv::new()
        .stride(args.sizes("stride", [1; N]))
        .dilation(dilation)
        .groups(args.int("groups", 1) as usize)
        .output_padding(args.sizes("output_padding", [0; N]));
    let y = match args.given("padding").and_then(|padding| padding.as_str()) {
        None => convolve(x, weight, conv.padding(args.sizes("padding", [0; N]))),
        Some("valid") => convolve(x, weight, conv),
        Some("same") => {
            let totals: [usize; N] =
                std::array::from_fn(|i| dilation[i] * (weight.shape()[2 + i] - 1));
            convolve(x.pad(totals.map(|total| (total / 2, total.div_ceil(2)))), weight, conv)
        }
        Some(other) => panic!("the padding {other} is not mapped"),
    };
    args.optional("bias").map_or(y, |bias| y.add_channel_bias(bias))
}

fn loss<'t, T: Float>(op: &str, x: Var<'t, T>, args: &Args<'_, 't, T>) -> Option<Var<'t, T>> {
    let (target, reduction) = (args.optional("target")?, args.text("reduction", "mean"));
    let each = match op {
        "mse_loss" => x.mse_each(target),
        "l1_loss" => x.l1_loss_each(target),
        "huber_loss" => x.huber_loss_each(target, args.float("delta", 1.0)),
        "binary_cross_entropy_with_logits" => {
            let each = match args.optional("pos_weight") {
                Some(weight) => x.weighted_bce_with_logits_each(target, weight),
                None => x.bce_with_logits_each(target),
            };
            args.optional("weight").map_or(each, |weight| each * weight)
        }
        "cross_entropy" => {
            // PyTorch has the classes on axis 1.
            let order: Vec<usize> = [0].into_iter().chain(2..x.rank()).chain([1]).collect();
            let classes_last = |x: Var<'t, T>| if x.rank() > 2 { x.permute(&order[..]) } else { x };
            let settings = CrossEntropy::new().smoothing(args.float("label_smoothing", 0.0));
            let settings =
                args.optional("weight").map_or(settings, |weights| settings.weights(weights));
            let ignored = args.int("ignore_index", -100) as usize;
            if args.has_type("target", "float") {
                classes_last(x).soft_cross_entropy_each(classes_last(target), settings)
            } else {
                let labels: Vec<usize> =
                    target.to_vec().iter().map(|label| label.as_f64() as isize as usize).collect();
                if reduction == "mean" {
                    return Some(
                        classes_last(x).cross_entropy_with(&labels, settings.ignore(ignored)),
                    );
                }
                classes_last(x).cross_entropy_each(&labels, settings.ignore(ignored))
            }
        }
        _ => return None,
    };
    Some(match reduction {
        "none" => each,
        "sum" => each.sum(),
        "mean" => each.mean(),
        other => panic!("the reduction {other} is not mapped"),
    })
}
