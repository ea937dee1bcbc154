//! Ready-made layers, with PyTorch's parameter names, layouts and starting values.

mod attention;
mod batch_norm;
mod compose;
mod conv;
mod embedding;
mod norm;
mod pool;
mod recurrent;
mod stateless;
mod transformer;

pub use attention::MultiHeadAttention;
pub use batch_norm::BatchNorm;
pub use compose::{Residual, Sequential};
pub use conv::{Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d};
pub use embedding::Embedding;
pub use norm::{GroupNorm, LayerNorm, RmsNorm};
pub use pool::{AvgPool1d, AvgPool2d, AvgPool3d, GlobalAvgPool, MaxPool1d, MaxPool2d, MaxPool3d};
pub use recurrent::{Gru, Lstm, LstmState};
pub use stateless::{Dropout, Flatten, Lambda};
pub use transformer::TransformerBlock;
