use tapegrad_autodiff::{Float, Param, Tape, Tensor, Var, seeded, tensor};
use tapegrad_nn::{Activation, Init, Layer, Linear, Mlp, Module};

fn names<T: Float>(model: &impl Module<T>) -> Vec<String> {
    model.named_params().into_iter().map(|(name, _)| name).collect()
}

fn one<T: Float>() -> Param<T> {
    Param::new(Tensor::ones([1]))
}

#[derive(Module)]
struct Pair<A, B>(A, B);

#[derive(Module)]
enum Tree {
    Empty,
    Leaf(Param<f64>),
    Fork { children: Vec<Tree>, extra: Option<Box<Self>> },
}

#[derive(Module)]
struct Everything<'a, T, L, const N: usize>
where
    T: Float,
{
    array: [Param<T>; N],
    absent: Option<Param<T>>,
    tuple: (Activation, Param<T>),
    #[module(flatten)]
    generic: Vec<L>,
    #[module(rename = "out_proj")]
    boxed: Box<dyn Layer<T>>,
    r#type: Pair<usize, Param<T>>,
    #[module(skip)]
    _label: &'a str,
}

#[test]
fn the_derive_names_every_kind_of_field() {
    let mut model = Everything::<f32, _, 2> {
        array: [one(), one()],
        absent: None,
        tuple: (Activation::Relu, one()),
        generic: vec![one()],
        boxed: Box::new(Linear::new(1, 1, &mut seeded(0)).without_bias()),
        r#type: Pair(3, one()),
        _label: "",
    };
    let expected = ["array.0", "array.1", "tuple.1", "0", "out_proj.weight", "type.1"];
    assert_eq!(names(&model), expected);
    assert!(model.named_params_mut().iter().map(|(name, _)| name).eq(expected));

    let extra = Some(Box::new(Tree::Leaf(one())));
    let tree = Tree::Fork { children: vec![Tree::Empty, Tree::Leaf(one())], extra };
    assert_eq!(names(&tree), ["children.1.0", "extra.0"]);
}

#[test]
fn the_summary_lists_shapes_and_totals() {
    let mut model = Mlp::<f32>::new([3, 20, 1], Activation::Relu, &mut seeded(0));
    model.layers[0].freeze();
    let expected = "\
name             shape        values
layers.0.weight  [20, 3]          60  frozen
layers.0.bias    [20]             20  frozen
layers.1.weight  [1, 20]          20
layers.1.bias    [1]               1
21 trainable, 80 frozen, 0 in buffers (f32)";
    assert_eq!(model.summary().to_string(), expected);
    assert_eq!(model.param_count(), 101);
}

#[test]
fn initialisers_have_their_variances() {
    let (fan_in, fan_out) = (100.0 * 9.0, 50.0 * 9.0);
    for (init, variance) in [
        (Init::Xavier, 2.0 / (fan_in + fan_out)),
        (Init::He, 2.0 / fan_in),
        (Init::FanIn, 1.0 / (3.0 * fan_in)),
        (Init::Uniform(0.3), 0.03),
        (Init::Normal(0.5), 0.25),
    ] {
        let values = init.param::<f64>([50, 100, 3, 3], &mut seeded(0)).value().to_vec();
        let measured = values.iter().map(|x| x * x).sum::<f64>() / values.len() as f64;
        assert!((measured / variance - 1.0).abs() < 0.03, "{init:?}: {measured}");
    }
}

#[test]
fn the_penalty_leaves_biases_out() {
    let weight = Param::<f64>::new(tensor![[3.0, 4.0]]);
    let layer = Linear { weight, bias: Some(one()) };
    assert_eq!(layer.l2_penalty(&Tape::new(), 0.5).item(), 6.25);
    assert_eq!(layer.predict(&tensor![[1.0, 2.0]]), tensor![[12.0]]);
}

#[test]
fn a_mistake_inside_predict_belongs_to_the_callers_line() {
    #[derive(Module)]
    struct Spy(Mlp, #[module(skip)] std::cell::Cell<u32>);

    impl Layer for Spy {
        #[track_caller]
        fn forward<'t>(&self, x: Var<'t>) -> Var<'t> {
            let y = self.0.forward(x);
            self.1.set(y.find_fault().unwrap().location.line());
            y
        }
    }

    let mut spy = Spy(Mlp::new([2, 3, 1], Activation::Relu, &mut seeded(0)), 0.into());
    // The first product overflows, and a fault has the location that a panic would have.
    spy.0.layers[0].weight.set(&Tensor::full([3, 2], f32::MAX));
    spy.predict(&tensor![[2.0, 2.0]]);
    assert_eq!(spy.1.get(), line!() - 1);
}

#[test]
fn repeated_predictions_keep_no_more_memory() {
    let model = Mlp::<f32>::new([2, 3, 1], Activation::Relu, &mut seeded(0));
    let inputs = Tensor::ones([4, 2]);
    let calls = |count| (0..count).for_each(|_| drop(model.predict(&inputs)));
    calls(2);
    assert_eq!(allocation_counter::measure(|| calls(10_000)).bytes_current, 0);
}
