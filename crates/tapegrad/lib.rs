//! A tensor engine with tape-based reverse-mode autodiff.
//!
//! ```
//! use tapegrad::prelude::*;
//!
//! let tape = Tape::<f64>::new();
//! let (x, y) = (tape.scalar(2.0), tape.scalar(3.0));
//! let z = x * x * y + x.sin();
//! let [dx, dy] = z.grads([x, y]);
//! assert_eq!(dy.item(), 4.0);
//! assert_eq!(dx.grad(y).item(), 4.0);
//! ```
//!
//! Start at [`Tape`] and [`Var`] for derivatives, [`Trainer`] for training, and
//! [`GradCheck`](gradcheck::GradCheck) to verify a gradient. The manual is in `docs/`.

pub use tapegrad_autodiff::inspect::OpSite;
pub use tapegrad_autodiff::{
    Attention, Axes, Axis, Conv, Cost, CrossEntropy, CustomOp, Elementwise, Fault, Float, Indices,
    Math, Nested, Operand, Order, Param, ParamId, PerAxis, Pool, Results, Rng, Runner, Shape, Span,
    Tape, Tensor, Timing, Var, Variable, checkpoint, custom_gradient, grad, hessian, hvp, jacobian,
    jvp, per_sample_grads, seeded, surrogate_gradient, tensor, value_and_grad, vjp, vmap,
    with_threads,
};
pub use tapegrad_data as data;
pub use tapegrad_derive::Module;
pub use tapegrad_gradcheck as gradcheck;
pub use tapegrad_nn::*;

/// Everything that most programs need: `use tapegrad::prelude::*;`.
pub mod prelude {
    #[cfg(feature = "mpi")]
    pub use crate::World;
    pub use crate::{
        Activation, Adagrad, Adam, AdamW, History, Init, Layer, Lbfgs, Linear, Mlp, Module,
        OneVsRest, RmsProp, Schedule, Sgd, TrainError, Trainer,
    };
    pub use crate::{
        AvgPool1d, AvgPool2d, AvgPool3d, BatchNorm, Conv1d, Conv2d, Conv3d, ConvTranspose1d,
        ConvTranspose2d, ConvTranspose3d, Dropout, Embedding, Flatten, GlobalAvgPool, GroupNorm,
        Gru, Lambda, LayerNorm, Lstm, LstmState, MaxPool1d, MaxPool2d, MaxPool3d,
        MultiHeadAttention, Residual, RmsNorm, Sequential, TransformerBlock,
    };
    #[cfg(feature = "files")]
    pub use crate::{MlpClassifier, MlpRegressor, MlpSettings};
    pub use tapegrad_autodiff::{Attention, Conv, CrossEntropy, Order, Pool};
    pub use tapegrad_autodiff::{CustomOp, Elementwise, Math, custom_gradient, surrogate_gradient};
    pub use tapegrad_autodiff::{
        Float, Operand, Param, Rng, Runner, Tape, Tensor, Var, seeded, tensor,
    };
    pub use tapegrad_autodiff::{
        checkpoint, grad, hessian, hvp, jacobian, jvp, per_sample_grads, value_and_grad, vjp, vmap,
    };
    pub use tapegrad_data::{
        ClassificationReport, ConfusionMatrix, Dataset, StandardScaler, accuracy, datasets,
    };
    #[cfg(feature = "files")]
    pub use tapegrad_data::{Table, TableEncoding};
    pub use tapegrad_gradcheck::{GradCheck, Objective};
}

/// Compiles and runs the code in the README and the manual.
#[cfg(all(doctest, feature = "files"))]
mod manual {
    macro_rules! pages {
        ($($page:ident)*) => {$(
            #[doc = include_str!(concat!("../../docs/", stringify!($page), ".md"))]
            mod $page {}
        )*};
    }

    #[doc = include_str!("../../README.md")]
    mod readme {}

    pages!(backpropagation benchmarking checking data derivatives guide layers ops tables training);
    #[cfg(feature = "mpi")]
    pages!(distributed);
}
