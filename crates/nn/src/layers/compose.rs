//! Layers made of layers. A tuple, an array or a `Vec` of layers applies them in order.

use tapegrad_autodiff::{Float, Var};

use crate::{Layer, Module};

/// Layers of any types, one after another, under the names `0`, `1` and so on.
///
/// A tuple of layers does the same and can be cloned, but its type lists them all.
///
/// ```
/// use tapegrad_autodiff::{Tensor, seeded};
/// use tapegrad_nn::{Activation, Conv2d, Flatten, Layer, Linear, MaxPool2d, Sequential};
///
/// let rng = &mut seeded(0);
/// let model: Sequential = Sequential::new()
///     .then(Conv2d::new(1, 4, 3, rng).padding(1))
///     .then(Activation::Relu)
///     .then(MaxPool2d::new(2))
///     .then(Flatten)
///     .then(Linear::new(4 * 4 * 4, 10, rng));
/// assert_eq!(model.predict(&Tensor::zeros([5, 1, 8, 8])).shape(), [5, 10]);
/// ```
#[derive(Default, Module)]
pub struct Sequential<T: Float = f32> {
    #[module(flatten)]
    layers: Vec<Box<dyn Stage<T>>>,
}

/// A boxed layer that still reports mistakes at the user's line, which `dyn Layer` would lose.
trait Stage<T: Float>: Module<T> + Send + Sync {
    #[track_caller]
    fn apply<'t>(&self, x: Var<'t, T>) -> Var<'t, T>;
}

impl<T: Float, L: Layer<T> + Send + Sync> Stage<T> for L {
    fn apply<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        self.forward(x)
    }
}

impl<T: Float> Sequential<T> {
    /// No layers yet, which passes its input on.
    pub fn new() -> Self {
        Self { layers: Vec::new() }
    }

    /// Adds a layer at the end.
    pub fn then(mut self, layer: impl Layer<T> + Send + Sync + 'static) -> Self {
        self.layers.push(Box::new(layer));
        self
    }
}

impl<T: Float> Layer<T> for Sequential<T> {
    #[track_caller]
    fn forward<'t>(&self, mut x: Var<'t, T>) -> Var<'t, T> {
        for layer in &self.layers {
            x = Stage::apply(&**layer, x);
        }
        x
    }
}

/// `x + layer(x)`. It adds no name to the layer's parameters.
#[derive(Clone, Debug, Module)]
pub struct Residual<L>(#[module(flatten)] pub L);

impl<T: Float, L: Layer<T>> Layer<T> for Residual<L> {
    #[track_caller]
    fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        let change = self.0.forward(x);
        let (before, after) = (x.shape(), change.shape());
        assert!(before == after, "Residual: the layer turns the shape {before:?} into {after:?}");
        x + change
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $List:ty;)*) => {$(
        impl<T: Float, L: Layer<T>, $($generics)*> Layer<T> for $List {
            #[track_caller]
            fn forward<'t>(&self, mut x: Var<'t, T>) -> Var<'t, T> {
                for layer in self.as_slice() {
                    x = layer.forward(x);
                }
                x
            }
        }
    )*};
}

lists!([] Vec<L>; [const N: usize] [L; N]; [] Option<L>;);

macro_rules! tuples {
    () => {};
    ($First:ident $first:ident $($L:ident $layer:ident)*) => {
        impl<T: Float, $First: Layer<T>, $($L: Layer<T>),*> Layer<T> for ($First, $($L,)*) {
            #[track_caller]
            fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
                let ($first, $($layer,)*) = self;
                let x = $first.forward(x);
                $(let x = $layer.forward(x);)*
                x
            }
        }
        tuples!($($L $layer)*);
    };
}

tuples!(A a B b C c D d E e F f G g H h I i J j K k L l M m N n O o P p);
