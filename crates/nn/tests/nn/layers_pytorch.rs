//! Every layer, loaded with PyTorch's state, against what `fixtures/layers/make.py` recorded.

use tapegrad_autodiff::{Pool, Runner, Tape, Tensor, Var, seeded};
use tapegrad_nn::*;

fn fixture() -> Checkpoint {
    let root = env!("CARGO_MANIFEST_DIR");
    Checkpoint::open(format!("{root}/tests/fixtures/layers/pytorch.safetensors")).unwrap()
}

/// Compares the output, every gradient and the next value of every buffer, direct and planned.
#[track_caller]
fn check<M: Module<f64>>(
    case: &str,
    mut model: M,
    forward: impl for<'t> Fn(&M, Var<'t, f64>) -> Var<'t, f64>,
) {
    let (file, state) = (fixture(), format!("{case}/state."));
    let own = fixture().renamed(|name| name.strip_prefix(&state).map(str::to_owned));
    own.restore(&mut model).unwrap();
    let read = |name: &str| file.tensor::<f64>(&format!("{case}/{name}")).unwrap();
    let input = Param::new(read("input"));
    for (route, mut runner) in [("direct", Runner::direct()), ("planned", Runner::new())] {
        let results = runner.differentiate(|tape| {
            tape.set_training(true);
            let output = forward(&model, tape.param(&input));
            tape.output(output);
            (output * &read("upstream")).sum()
        });
        let compare = |name: &str, actual: &Tensor<f64>| {
            let expected = read(name);
            assert_eq!(actual.shape(), expected.shape(), "{case}/{name}, {route}");
            let close = (actual - &expected).values().iter().all(|gap| gap.abs() < 1e-9);
            assert!(close, "{case}/{name}, {route}:\n{actual:?}\n{expected:?}");
        };
        compare("output", &results.outputs()[0]);
        compare("grad.input", results.gradient(input.id()).unwrap());
        for (name, param) in model.named_params() {
            if param.is_buffer() {
                let after = results.assigned(param.id()).unwrap_or(param.value());
                compare(&format!("after.{name}"), after);
            } else {
                compare(&format!("grad.{name}"), results.gradient(param.id()).unwrap());
            }
        }
    }
}

#[track_caller]
fn layer(case: &str, layer: impl Layer<f64>) {
    check(case, layer, |layer, x| layer.forward(x));
}

fn padding(tape: &Tape<f64>) -> Option<Var<'_, f64>> {
    Some(tape.mask(&[false, false, false, true, false, true, false, true], [2, 4]))
}

#[test]
fn convolutions() {
    let rng = &mut seeded(0);
    layer("conv1d", Conv1d::new(2, 3, 3, rng).stride(2).padding(1));
    layer("conv2d", Conv2d::grouped(2, 4, [2, 3], 2, rng).padding([1, 2]).dilation(2));
    layer("conv3d", Conv3d::new(1, 2, 2, rng).without_bias());
    layer("transpose1d", ConvTranspose1d::new(2, 3, 3, rng).stride(2));
    let doubling = ConvTranspose2d::grouped(4, 2, 3, 2, rng).stride(2).padding(1).output_padding(1);
    layer("transpose2d", doubling);
    layer("transpose3d", ConvTranspose3d::new(2, 1, 2, rng));
}

#[test]
fn pooling() {
    layer("pool1d", (MaxPool1d::new(Pool::new(3).stride(2).padding(1)), AvgPool1d::new(2)));
    layer("pool2d", (MaxPool2d::new(2), AvgPool2d::new(Pool::new(2).stride(1).padding(1))));
    layer("pool3d", (MaxPool3d::new([1, 2, 1]), AvgPool3d::new([2, 1, 2])));
    layer("global_pool", GlobalAvgPool);
}

#[test]
fn batch_norm() {
    layer("batch_norm1d", BatchNorm::new(3));
    layer("batch_norm2d", BatchNorm::new(2));
    check("batch_norm_eval", BatchNorm::new(2), |norm, x| {
        x.tape().set_training(false);
        norm.forward(x)
    });
    check("batch_norm_twice", BatchNorm::new(3), |norm, x| norm.forward(norm.forward(x).tanh()));
    check("batch_norm_second_order", BatchNorm::new(3), |norm, x| {
        norm.forward(x).sin().sum().grad(x)
    });
}

#[test]
fn other_norms() {
    layer("layer_norm", LayerNorm::new(4));
    layer("layer_norm_over", LayerNorm::over([2, 3]).without_bias());
    layer("rms_norm", RmsNorm::new(4));
    layer("group_norm", GroupNorm::new(2, 4));
}

#[test]
fn an_embedding_tied_to_the_output() {
    check("tied", Embedding::new(5, 3, &mut seeded(0)), |table, x| {
        (table.forward(x.tape().indices(&[4, 0, 4, 1, 2, 0], [2, 3])) + x).linear(&table.weight)
    });
}

#[test]
fn composition() {
    let rng = &mut seeded(0);
    layer("residual", Residual((Linear::new(3, 3, rng), Lambda(|x| x.leaky_relu(0.2)))));
    let features = Sequential::new().then(Conv2d::new(1, 2, 3, rng)).then(BatchNorm::new(2));
    let pooled = features.then(Activation::Relu).then(MaxPool2d::new(2));
    layer("sequential", pooled.then(Flatten).then(Linear::new(8, 3, rng)));
}

#[test]
fn attention() {
    let new = |width| MultiHeadAttention::new(width, 2, &mut seeded(0));
    layer("attention", new(4));
    check("masked", new(4).causal(), |it, x| it.attend(x, x, padding(x.tape())));
    check("cross", new(4), |it, x| it.attend(x.slice(1, ..2), x.slice(1, 2..), padding(x.tape())));
    layer("rotary", new(8).causal().rotary(100.0));
}

#[test]
fn transformer_blocks() {
    let rng = &mut seeded(0);
    layer("pre_norm", TransformerBlock::pre_norm(4, 2, 6, Activation::Gelu, rng).causal());
    let block = TransformerBlock::post_norm(4, 2, 6, Activation::Relu, rng);
    check("post_norm", block, |block, x| block.forward_padded(x, padding(x.tape())));
}

#[test]
fn recurrent_layers() {
    let rng = &mut seeded(0);
    layer("lstm", Lstm::new(2, 3, rng));
    layer("lstm_both_ways", Lstm::bidirectional(3, 2, 2, rng));
    check("lstm_from_state", Lstm::new(2, 2, rng), |lstm, x| {
        let first = LstmState { hidden: x.at(1, 0), cell: x.at(1, 1) };
        let (outputs, last) = lstm.run(x, Some(&[first]));
        Var::concat(&[outputs.flatten_from(1), last[0].hidden, last[0].cell], 1)
    });
    layer("gru", Gru::stacked(2, 3, 2, rng));
    check("gru_last", Gru::bidirectional(3, 2, 2, rng), |gru, x| gru.last(x));
}
