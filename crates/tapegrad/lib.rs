//! A tensor engine with tape-based reverse-mode autodiff.

pub use tapegrad_autodiff::*;
pub use tapegrad_data as data;
pub use tapegrad_derive::Module;
pub use tapegrad_gradcheck as gradcheck;
pub use tapegrad_nn::*;

/// Everything that most programs need: `use tapegrad::prelude::*;`.
pub mod prelude {
    pub use crate::{
        Activation, Adagrad, Adam, AdamW, Init, Layer, Lbfgs, Linear, Mlp, Module, OneVsRest,
        RmsProp, Schedule, Sgd, TrainError, Trainer,
    };
    pub use crate::{
        AvgPool1d, AvgPool2d, AvgPool3d, BatchNorm, Conv1d, Conv2d, Conv3d, ConvTranspose1d,
        ConvTranspose2d, ConvTranspose3d, Dropout, Embedding, Flatten, GlobalAvgPool, GroupNorm,
        Gru, Lambda, LayerNorm, Lstm, LstmState, MaxPool1d, MaxPool2d, MaxPool3d,
        MultiHeadAttention, Residual, RmsNorm, Sequential, TransformerBlock,
    };
    pub use tapegrad_autodiff::{Attention, Conv, CrossEntropy, Order, Pool};
    pub use tapegrad_autodiff::{CustomOp, Elementwise, Math, custom_gradient, surrogate_gradient};
    pub use tapegrad_autodiff::{
        Float, Operand, Param, Rng, Runner, Tape, Tensor, Var, seeded, tensor,
    };
    pub use tapegrad_autodiff::{
        checkpoint, grad, hessian, hvp, jacobian, jvp, per_sample_grads, value_and_grad, vjp, vmap,
    };
    pub use tapegrad_gradcheck::{GradCheck, Objective};
    pub use tapegrad_data::{
        ClassificationReport, ConfusionMatrix, Dataset, StandardScaler, accuracy, datasets,
    };
    #[cfg(feature = "files")]
    pub use crate::{MlpClassifier, MlpRegressor, MlpSettings};
    #[cfg(feature = "files")]
    pub use tapegrad_data::{Table, TableEncoding};
}
